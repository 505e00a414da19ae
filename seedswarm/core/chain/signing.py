"""Each statement that is signed, and the interface through which the core signs and verifies.

Signatures are Ed25519. Each statement begins with a label, which keeps the purposes apart.
"""

from __future__ import annotations

import hashlib
import struct
from collections.abc import Callable
from typing import Protocol

SIGNATURE_BYTES = 64


SignatureCheck = Callable[[bytes, bytes], bool]
"""Takes a signature and a statement, and says whether one particular key made that signature."""


class Signer(Protocol):
    """A private key, which can also verify the signatures of others."""

    public: bytes

    def sign(self, statement: bytes) -> bytes: ...

    def verifies(self, public: bytes, signature: bytes, statement: bytes) -> bool: ...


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


def kits_statement(digests: bytes) -> bytes:
    return b"seedswarm kits 1\0" + digests


def certificate_statement(public_key: bytes) -> bytes:
    return b"seedswarm certificate 1\0" + public_key


def tab_binding(origin: str) -> bytes:
    """What takes the certificate's place in a tab's join statement, since a browser cannot see that.

    A tab's key is kept by its page's origin, and used with no other. No certificate begins with this label.
    """
    return b"seedswarm tab 1\0" + origin.encode(errors="replace")


def join_statement(run: bytes, certificate: bytes, nonce: bytes) -> bytes:
    return b"seedswarm join 1\0" + run + hashlib.sha256(certificate).digest() + nonce
