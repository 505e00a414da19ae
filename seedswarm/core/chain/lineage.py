"""Lists a run's restores, which determine the epoch in which each generation is signed.

A restore may leave steps behind that only an absent node holds. Their signatures are of an earlier epoch
than the lineage now gives their generations, so nobody takes them.
"""

from __future__ import annotations

import math
import struct
from dataclasses import dataclass
from functools import cached_property

from seedswarm.core.chain import signing
from seedswarm.core.chain.signing import SIGNATURE_BYTES
from seedswarm.core.errors import ProtocolError

_RESTORE = struct.Struct("<II")


@dataclass(frozen=True)
class Lineage:
    """The signed list of a run's restores. It is empty if the run was never restored."""

    data: bytes = b""
    """For each restore its epoch and the generation that it went on from, then the run's signature."""

    @classmethod
    def read(cls, data: bytes, signed_by_run: signing.SignatureCheck) -> Lineage:
        restores, signature = data[:-SIGNATURE_BYTES], data[-SIGNATURE_BYTES:]
        if data and (
            len(restores) % _RESTORE.size or not signed_by_run(signature, signing.lineage_statement(restores))
        ):
            raise ProtocolError("the list of restores is not signed by the run's key")
        return cls(data)

    @cached_property
    def restores(self) -> list[tuple[int, int]]:
        return list(_RESTORE.iter_unpack(self.data[:-SIGNATURE_BYTES]))

    @property
    def epoch(self) -> int:
        return self.restores[-1][0] if self.restores else 0

    def epoch_at(self, generation: int) -> int:
        return next((epoch for epoch, after in reversed(self.restores) if after < generation), 0)

    def shared(self, other: Lineage) -> float:
        """The last generation up to which this lineage and `other` name the same history."""
        starts = sorted(after for _, after in self.restores + other.restores)
        return next((g for g in starts if self.epoch_at(g + 1) != other.epoch_at(g + 1)), math.inf)

    def restored(self, key: signing.Signer, epoch: int, generation: int) -> Lineage:
        kept = [restore for restore in self.restores if restore[1] < generation]
        restores = b"".join(_RESTORE.pack(*restore) for restore in (*kept, (epoch, generation)))
        return Lineage(restores + key.sign(signing.lineage_statement(restores)))

    def head_statement(self, generation: int, head: bytes) -> bytes:
        return signing.head_statement(self.epoch_at(generation), generation, head)

    def checkpoint_statement(self, generation: int, head: bytes, totals: bytes) -> bytes:
        return signing.checkpoint_statement(self.epoch_at(generation), generation, head, totals)
