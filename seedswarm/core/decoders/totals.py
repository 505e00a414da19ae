"""What `subspace` and `snake` share: the whole model is one integer total for each direction."""

from __future__ import annotations

from abc import abstractmethod
from typing import TypeVar

import numpy as np

from seedswarm.core.arithmetic.moves import Move
from seedswarm.core.arrays import Integers
from seedswarm.core.decoders.decoder import Decoder
from seedswarm.core.decoders.settings import Settings
from seedswarm.core.limits import MAX_TOTAL

# One integer of a total is this share of the first step size. Totals then take four bytes, and steps can
# shrink or grow about a million times.
RESOLUTION = 2.0**-20

S = TypeVar("S", bound=Settings)


class TotalsDecoder(Decoder[S]):
    """A decoder whose whole state is its totals, so that it can be restored from them."""

    totals: Integers

    @abstractmethod
    def _moves(self, totals: Integers) -> list[Move]:
        """The moves from the start to `totals`. Raises ValueError if there are too many or too few."""

    def packed_totals(self) -> bytes:
        return pack_totals(self.totals)

    def restore(self, generation: int, packed_totals: bytes) -> list[Move]:
        check_totals(totals := unpack_totals(packed_totals))
        moves = self._moves(totals)
        self.generation, self.totals = generation, totals
        return moves


def check_totals(totals: Integers) -> None:
    if np.any((totals > MAX_TOTAL) | (totals < -MAX_TOTAL)):
        raise ValueError("a total is out of range")


def pack_totals(totals: Integers) -> bytes:
    """Pack totals: one byte for the width that the largest needs, then each little-endian at that width."""
    width = int(np.abs(totals).max(initial=0)).bit_length() // 8 + 1
    return bytes([width]) + totals.astype("<i8").view(np.uint8).reshape(-1, 8)[:, :width].tobytes()


def unpack_totals(data: bytes) -> Integers:
    if not data or not 1 <= data[0] <= 6 or (len(data) - 1) % data[0]:
        raise ValueError("the totals are malformed")
    width = data[0]
    padded = np.zeros(((len(data) - 1) // width, 8), np.uint8)
    padded[:, 8 - width :] = np.frombuffer(data, np.uint8, offset=1).reshape(-1, width)
    return (padded.view("<i8")[:, 0] >> (64 - 8 * width)).astype(np.int64)
