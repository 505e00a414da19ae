"""The chain's hash-linked records, which follow its genesis. docs/reference/format.md defines the bytes."""

from __future__ import annotations

import hashlib
import math
import struct
from dataclasses import dataclass

# No measurement has this gap, which marks an amendment.
AMENDING = -1.0


@dataclass(frozen=True)
class Record:
    """One generation's step and measurements, or an amendment in their place.

    `loss` is that of the parameters that the step starts from, or +infinity if evaluating them failed.
    """

    step: bytes
    loss: float
    gap: float
    """How far the parent's losses on two samples were apart, as a float32."""
    evaluations: int

    @classmethod
    def amending(cls, amendment: bytes) -> Record:
        return cls(amendment, math.inf, AMENDING, 0)

    @property
    def amends(self) -> bool:
        return self.gap == AMENDING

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
