"""Ed25519 keys and their files: the signatures that the core asks for."""

from __future__ import annotations

import hmac
import secrets
from functools import lru_cache, partial
from pathlib import Path

from seedswarm.core.chain.signing import SignatureCheck
from seedswarm.core.errors import UserError
from seedswarm.storage import ed25519
from seedswarm.util.files import replacing

_FILE_PREFIX = "seedswarm-key-1:"


class Key:
    """An Ed25519 private key, with its public key in `public`."""

    def __init__(self, secret: bytes) -> None:
        self._secret = secret
        self.public = ed25519.public_key(secret)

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
            file.write(f"{_FILE_PREFIX}{self._secret.hex()}\n".encode())

    def series(self, objective: str) -> Key:
        """The key that links this holder's runs with one objective, for nodes that stay from one to the next."""
        return Key(self.derive(f"series {objective}"))

    def sign(self, statement: bytes) -> bytes:
        return ed25519.sign(self._secret, statement)

    def verifies(self, public: bytes, signature: bytes, statement: bytes) -> bool:
        return verifies(public, signature, statement)

    def derive(self, purpose: str) -> bytes:
        """Derive a secret for `purpose`, which only this key's holder can make again."""
        return hmac.digest(self._secret, purpose.encode(), "sha256")


# The nodes of a simulation share a process, and all check the same signatures.
@lru_cache(maxsize=16)
def verifies(public: bytes, signature: bytes, statement: bytes) -> bool:
    return ed25519.verifies(public, signature, statement)


def signed_by(public: bytes) -> SignatureCheck:
    return partial(verifies, public)
