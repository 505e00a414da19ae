"""The two kinds of `cma` step, and their bytes. docs/format.md defines them."""

from __future__ import annotations

import math
import struct
from dataclasses import dataclass

import numpy as np

from seedswarm.core.arrays import Floats, Integers
from seedswarm.core.limits import MAX_RANKED, MAX_STEP_SIZE

# The first byte of a step. HOLD and FROM_BEST share a bit, as do WIDEN and RESET.
JUMP = 1
HOLD = FROM_BEST = 2
WIDEN = RESET = 4
REVERT, TAKE_CANDIDATE, TAKE_MEAN = 8, 16, 32
# The two bits from this one up make TAKE_MEAN go only part of the way.
AVERAGING_SHIFT = 6

_RANKING = struct.Struct("<BHfHd")
_JUMP = struct.Struct("<BHf")
MAX_MEMO_BYTES = 64


@dataclass(frozen=True, eq=False, slots=True)
class Ranking:
    """One generation of CMA-ES."""

    flags: int
    sigma: float
    order: Integers
    """The candidates, best first."""
    best: int
    loss: float
    """The candidate with the lowest loss, and that loss. One outside the bounds may rank lower."""

    @property
    def narrows(self) -> bool:
        """Whether all candidates failed, or tied at a loss above the best point's."""
        return self.flags & (HOLD | WIDEN) == HOLD

    def pack(self, flags: int) -> bytes:
        header = _RANKING.pack(self.flags | flags, len(self.order), self.sigma, self.best, self.loss)
        return header + self.order[:-1].astype(_rank_type(len(self.order))).tobytes()


@dataclass(frozen=True, eq=False, slots=True)
class Jump:
    """A move of the mean by `length` times `vector`. With `spreads`, the matrix begins anew."""

    flags: int
    length: float
    vector: Floats
    spreads: Floats | None
    memo: bytes
    """For the search alone."""

    def pack(self, flags: int) -> bytes:
        flags |= self.flags | JUMP | RESET * (self.spreads is not None)
        vectors = [self.vector] if self.spreads is None else [self.vector, self.spreads]
        return _JUMP.pack(flags, len(self.memo), self.length) + np.array(vectors, "<f4").tobytes() + self.memo


def longest(population: int, count: int) -> int:
    """The bytes of the longest step. A memo may hold one vector and a few numbers."""
    return max(_RANKING.size + 2 * population, _JUMP.size + 12 * count + MAX_MEMO_BYTES)


def length(data: memoryview, count: int) -> int:
    """The length of the step with which `data` begins."""
    flags, number = data[0], int.from_bytes(data[1:3], "little")
    if flags & JUMP:
        return _JUMP.size + 4 * count * (2 if flags & RESET else 1) + number
    return _RANKING.size + max(0, number - 1) * np.dtype(_rank_type(number)).itemsize


def unpack(step: bytes, count: int) -> Ranking | Jump:
    """Read a step of the right length. Raises ValueError for a malformed one."""
    return _jump(step, count) if step[0] & JUMP else _ranking(step)


def _ranking(step: bytes) -> Ranking:
    flags, population, sigma, best, loss = _RANKING.unpack_from(step)
    order = np.frombuffer(step, _rank_type(population), offset=_RANKING.size).tolist()
    missing = set(range(population)).difference(order)
    if population % 2 or not 4 <= population <= MAX_RANKED or len(missing) != 1 or best >= population:
        raise ValueError(f"a step does not rank {population} candidates")
    if not 0 < sigma <= MAX_STEP_SIZE or math.isnan(loss):
        raise ValueError(f"a step has size {sigma} and loss {loss}")
    return Ranking(flags, sigma, np.array([*order, *missing], np.int64), best, loss)


def _jump(step: bytes, count: int) -> Jump:
    flags, memo_bytes, size = _JUMP.unpack_from(step)
    end = len(step) - memo_bytes
    vectors = np.frombuffer(step[_JUMP.size : end], "<f4").reshape(-1, count)
    if not (abs(size) <= MAX_STEP_SIZE and (np.abs(vectors) <= MAX_STEP_SIZE).all()):
        raise ValueError("a jump is out of range")
    vector, *spreads = vectors.astype(np.float64)
    return Jump(flags, size, vector, spreads[0] if spreads else None, step[end:])


def _rank_type(population: int) -> str:
    return "u1" if population <= 256 else "<u2"
