"""The invite: one word that holds the addresses to try, the run's public key and a secret."""

from __future__ import annotations

import base64
import hashlib
import re
import zlib
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from seedswarm.core.errors import UserError
from seedswarm.core.limits import MAX_ADDRESSES

PREFIX = "ssw1"
# The header in which a node shows the run's page its `kit_pass`.
KIT_HEADER = "Seedswarm-Pass"
_ADDRESS = re.compile(r"(?:\[([0-9A-Fa-f:.]{2,45})\]|([A-Za-z0-9_.-]{1,253})):([0-9]{1,5})")


def secret_hash(secret: bytes) -> bytes:
    return hashlib.sha256(secret).digest()


def kit_pass(hashed_secret: bytes) -> str:
    """What shows that one holds an invite. It travels without TLS, and is good only for fetching the kit."""
    return hashlib.sha256(b"seedswarm kit pass 1\0" + hashed_secret).hexdigest()


def split_address(address: str) -> tuple[str, int]:
    match = _ADDRESS.fullmatch(address)
    if not match or int(match[3]) > 65535:
        raise UserError(f"{address!r:.80} is not HOST:PORT, such as example.org:7447 or [::1]:7447")
    return match[1] or match[2], int(match[3])


def join_address(host: str, port: int) -> str:
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"


def check_addresses(addresses: Sequence[str]) -> None:
    if not 0 < len(addresses) <= MAX_ADDRESSES:
        raise UserError(f"an invite holds 1 to {MAX_ADDRESSES} addresses, not {len(addresses)}")
    for address in addresses:
        split_address(address)


@dataclass(frozen=True)
class Invite:
    """What a node needs to reach a run and join it."""

    addresses: tuple[str, ...]
    run: bytes
    secret: bytes = field(repr=False)
    relay: bytes = b""
    """The key of the relay that issued it, if the run did not."""

    def __post_init__(self) -> None:
        check_addresses(self.addresses)

    @property
    def issuer(self) -> bytes:
        return self.relay or self.run

    def without_secret(self) -> Invite:
        """A copy with the secret zeroed, which is enough for a node that is a member already."""
        return replace(self, secret=bytes(len(self.secret)))

    @property
    def link(self) -> str:
        """The volunteer's page, from the address of the run's. A browser sends no fragment to any server."""
        return f"join#{self.run.hex()}{self.secret.hex()}"

    def encode(self) -> str:
        relay = b"\0" + self.relay if self.relay else b""
        body = self.run + self.secret + relay + " ".join(self.addresses).encode()
        text = base64.b32encode(body + zlib.crc32(body).to_bytes(4, "little")).decode()
        return PREFIX + text.rstrip("=").lower()

    @classmethod
    def decode(cls, text: str) -> Invite:
        # Mail and chat programs wrap long words.
        text = "".join(text.split()).lower()
        if not text.startswith(PREFIX):
            raise UserError(f"that is not an invite for this seedswarm: it should begin with {PREFIX}")
        text = text.removeprefix(PREFIX)
        try:
            data = base64.b32decode(text + "=" * (-len(text) % 8), casefold=True)
            body = data[:-4]
            if len(body) <= 48 or zlib.crc32(body) != int.from_bytes(data[-4:], "little"):
                raise ValueError
            relay, addresses = (body[49:81], body[81:]) if body[48] == 0 else (b"", body[48:])
            return cls(tuple(addresses.decode().split(" ")), body[:32], body[32:48], relay)
        except ValueError:
            raise UserError("the invite is damaged or cut short; copy the whole of it again") from None
