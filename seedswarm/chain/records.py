"""The chain's hash-linked records, which follow its genesis. docs/format.md defines the bytes."""

from __future__ import annotations

import hashlib
import struct
from dataclasses import dataclass


@dataclass(frozen=True)
class Record:
    """One generation's step and measurements.

    `loss` is that of the parameters that the step starts from, or +infinity if evaluating them failed.
    """

    step: bytes
    loss: float
    gap: float
    """How far the parent's losses on two samples were apart, as a float32."""
    evaluations: int

    def link(self, head: bytes) -> bytes:
        measurements = struct.pack("<dfQ", self.loss, self.gap, self.evaluations)
        return hashlib.sha256(head + measurements + self.step).digest()


@dataclass(frozen=True)
class Entry:
    """A record with its place in the chain: after it, `generation` steps are committed and the hash is `head`."""

    generation: int
    record: Record
    head: bytes
    signature: bytes = b""


@dataclass(frozen=True)
class Checkpoint:
    """A `subspace` model's packed totals at one generation, which a joiner takes in place of the history."""

    generation: int
    head: bytes
    totals: bytes
    signature: bytes
