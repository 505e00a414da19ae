"""Ed25519 keys, and each statement that is signed with one. A label keeps the purposes apart."""

from __future__ import annotations

import hashlib
import hmac
import secrets
import struct
from functools import lru_cache
from pathlib import Path

from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey, Ed25519PublicKey

from seedswarm.errors import UserError
from seedswarm.util.files import replacing

SIGNATURE_BYTES = 64
_FILE_PREFIX = "seedswarm-key-1:"


class Key:
    """An Ed25519 private key, with its public key in `public`."""

    def __init__(self, secret: bytes) -> None:
        self._private = Ed25519PrivateKey.from_private_bytes(secret)
        self.public = self._private.public_key().public_bytes_raw()

    @classmethod
    def create(cls, path: Path) -> Key:
        key = cls(secrets.token_bytes(32))
        key.write(path)
        return key

    @classmethod
    def read(cls, path: Path) -> Key:
        try:
            return cls(bytes.fromhex(path.read_text(encoding="utf-8-sig").removeprefix(_FILE_PREFIX)))
        except OSError as error:
            raise UserError(f"cannot read the key {path}: {error.strerror}") from None
        except ValueError:
            raise UserError(f"the key {path} is damaged; put back a copy of it") from None

    def write(self, path: Path) -> None:
        with replacing(path, secret=True) as file:
            file.write(f"{_FILE_PREFIX}{self._private.private_bytes_raw().hex()}\n".encode())

    def series(self, objective: str) -> Key:
        """The key that links this holder's runs with one objective, for nodes that stay from one to the next."""
        return Key(self.derive(f"series {objective}"))

    def sign(self, statement: bytes) -> bytes:
        return self._private.sign(statement)

    def derive(self, purpose: str) -> bytes:
        """Derive a secret for `purpose`, which only this key's holder can make again."""
        return hmac.digest(self._private.private_bytes_raw(), purpose.encode(), "sha256")


# The nodes of a simulation share a process, and all check the same signatures.
@lru_cache(maxsize=16)
def verifies(public: bytes, signature: bytes, statement: bytes) -> bool:
    try:
        Ed25519PublicKey.from_public_bytes(public).verify(signature, statement)
    except (InvalidSignature, ValueError):
        return False
    return True


def head_statement(epoch: int, generation: int, head: bytes) -> bytes:
    return b"seedswarm head 1\0" + struct.pack("<II", epoch, generation) + head


def checkpoint_statement(epoch: int, generation: int, head: bytes, totals: bytes) -> bytes:
    return b"seedswarm checkpoint 1\0" + struct.pack("<II32s", epoch, generation, head) + totals


def lineage_statement(restores: bytes) -> bytes:
    return b"seedswarm lineage 1\0" + restores


def ticket_statement(node: bytes) -> bytes:
    return b"seedswarm ticket 1\0" + node


def series_statement(run: bytes) -> bytes:
    return b"seedswarm series 1\0" + run


def certificate_statement(public_key: bytes) -> bytes:
    return b"seedswarm certificate 1\0" + public_key


def join_statement(run: bytes, certificate: bytes, nonce: bytes) -> bytes:
    return b"seedswarm join 1\0" + run + hashlib.sha256(certificate).digest() + nonce
