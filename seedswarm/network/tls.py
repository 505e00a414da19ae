"""TLS without an authority: the run's key vouches for a certificate that can be made again at any time.

A relay's or a peer's own key does the same for theirs.
"""

from __future__ import annotations

import asyncio
import datetime
import socket
import ssl
from dataclasses import dataclass

from cryptography import x509
from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat, PublicFormat

from seedswarm.core.chain.signing import certificate_statement, series_statement
from seedswarm.core.wire.bounds import KEY_BYTES
from seedswarm.core.wire.invites import split_address
from seedswarm.storage.keys import Key, verifies

# Every certificate has this name; what identifies a run is its key.
SERVER_NAME = "seedswarm.invalid"
# Signatures travel as names in the certificate: the run's over the TLS key, and a series' over the run's key.
_VOUCHER, _SERIES = "urn:seedswarm:1:", "urn:seedswarm:series:1:"


@dataclass(frozen=True)
class Identity:
    """A self-signed TLS certificate that its issuer's key vouches for, and its private key."""

    certificate: bytes
    """The certificate, as DER."""
    private_key: bytes
    """The TLS key, as PEM. It is never stored."""

    @classmethod
    def create(cls, issuer: Key, series: Key | None = None, run: bytes = b"") -> Identity:
        key = ec.generate_private_key(ec.SECP256R1())
        public = key.public_key().public_bytes(Encoding.DER, PublicFormat.SubjectPublicKeyInfo)
        claims = [_VOUCHER + issuer.sign(certificate_statement(public)).hex()]
        if series:
            claims.append(_SERIES + (run + series.sign(series_statement(run))).hex())
        names = [x509.DNSName(SERVER_NAME), *map(x509.UniformResourceIdentifier, claims)]
        name = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, SERVER_NAME)])
        # Valid at any date, so that no two clocks need agree.
        dates = datetime.datetime(1970, 1, 1), datetime.datetime(9999, 12, 31)
        certificate = (
            x509.CertificateBuilder(name, name, key.public_key(), x509.random_serial_number(), *dates)
            .add_extension(x509.SubjectAlternativeName(names), critical=False)
            .sign(key, hashes.SHA256())
        )
        secret = key.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption())
        return cls(certificate.public_bytes(Encoding.DER), secret)


def pem(certificate: bytes) -> bytes:
    return ssl.DER_cert_to_PEM_cert(certificate).encode()


def vouched(certificate: bytes, run: bytes) -> bool:
    public, signature = _claim(certificate, _VOUCHER)
    return verifies(run, signature, certificate_statement(public))


def names_another_run(certificate: bytes, run: bytes) -> bool:
    """Whether a certificate says that it belongs to a run other than `run`.

    A relay keeps its key from one run to the next, so its signature alone does not tell.
    """
    return _claim(certificate, _SERIES)[1][:KEY_BYTES] not in (b"", run)


def run_in_series(certificate: bytes, series: bytes) -> bytes | None:
    """The key of the run that a certificate names, if the series has signed for that run."""
    claim = _claim(certificate, _SERIES)[1]
    run, signature = claim[:KEY_BYTES], claim[KEY_BYTES:]
    return run if verifies(series, signature, series_statement(run)) else None


def _claim(certificate: bytes, prefix: str) -> tuple[bytes, bytes]:
    """The TLS key, and what follows the prefix in its one name; nothing, if either is missing."""
    try:
        parsed = x509.load_der_x509_certificate(certificate)
        names = parsed.extensions.get_extension_for_class(x509.SubjectAlternativeName).value
        (name,) = (
            n for n in names.get_values_for_type(x509.UniformResourceIdentifier) if n.startswith(prefix)
        )
        public = parsed.public_key().public_bytes(Encoding.DER, PublicFormat.SubjectPublicKeyInfo)
        return public, bytes.fromhex(name.removeprefix(prefix))
    except (
        ValueError,
        UnsupportedAlgorithm,
        x509.ExtensionNotFound,
        x509.DuplicateExtension,
        x509.InvalidVersion,
    ):
        return b"", b""


async def fetch_certificate(address: str) -> tuple[bytes, str]:
    """The certificate at an address, and the IP address that answered.

    gRPC has no verify callback, so the certificate is fetched and checked first, then made the only root.
    """
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    context.set_alpn_protocols(["h2"])
    _, writer = await asyncio.open_connection(*split_address(address), ssl=context, happy_eyeballs_delay=0.25)
    try:
        certificate = writer.get_extra_info("ssl_object").getpeercert(binary_form=True)
        # Unlike the first field alone, this has the interface of a link-local address.
        host, _ = socket.getnameinfo(
            writer.get_extra_info("peername"), socket.NI_NUMERICHOST | socket.NI_NUMERICSERV
        )
        return certificate, host
    finally:
        writer.close()
