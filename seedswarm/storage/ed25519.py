"""Ed25519 itself: from `cryptography` or, in a tab, which lacks that, from JavaScript."""

from __future__ import annotations

from seedswarm.util import tab

if tab.IN_TAB:

    def public_key(secret: bytes) -> bytes:
        return tab.call("publicKey", secret).to_bytes()

    def sign(secret: bytes, statement: bytes) -> bytes:
        return tab.call("sign", secret, statement).to_bytes()

    def verifies(public: bytes, signature: bytes, statement: bytes) -> bool:
        return tab.call("verifies", public, signature, statement)

else:
    from cryptography.exceptions import InvalidSignature
    from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey, Ed25519PublicKey

    def public_key(secret: bytes) -> bytes:
        return Ed25519PrivateKey.from_private_bytes(secret).public_key().public_bytes_raw()

    def sign(secret: bytes, statement: bytes) -> bytes:
        return Ed25519PrivateKey.from_private_bytes(secret).sign(statement)

    def verifies(public: bytes, signature: bytes, statement: bytes) -> bool:
        try:
            Ed25519PublicKey.from_public_bytes(public).verify(signature, statement)
        except (InvalidSignature, ValueError):
            return False
        return True
