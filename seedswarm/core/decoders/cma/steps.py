"""The three kinds of `cma` step, and their bytes. docs/reference/format.md defines them."""

from __future__ import annotations

import math
import struct
from dataclasses import dataclass

import numpy as np

from seedswarm.core.arrays import Floats, Integers
from seedswarm.core.limits import MAX_BASES, MAX_RANKED, MAX_STEP_SIZE
from seedswarm.core.rounds.stencils import FIRST_MOVABLE

# The first byte of a step. HOLD and FROM_BEST share a bit, as do WIDEN and RESET.
JUMP = 1
HOLD = FROM_BEST = 2
WIDEN = RESET = 4
REVERT, TAKE_CANDIDATE, TAKE_MEAN = 8, 16, 32
# The two bits from this one up make TAKE_MEAN go only part of the way.
AVERAGING_SHIFT = 6

_RANKING = struct.Struct("<BHfHd")
_JUMP = struct.Struct("<BHf")
_COMPOSITE = struct.Struct("<BHIHBB")
_MEMO_BYTES = 64
# A composite step may be this many times as long as the longest of the other kinds.
COMPOSITE_ROOM = 4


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


@dataclass(frozen=True, eq=False, slots=True)
class Shift:
    """A move of the base `target` to the base `source` plus `vector`."""

    target: int
    source: int
    vector: Floats


@dataclass(frozen=True, eq=False, slots=True)
class Composite:
    """The step of several searches at once: shifts of their bases, and at most one ranking or jump."""

    flags: int = 0
    """The four that move the parameters."""
    sampling: Ranking | Jump | None = None
    shifts: tuple[Shift, ...] = ()
    taken: int = 0
    """The base that is the step's candidate. With 0, that is the ranking's or the jump's."""
    memo: bytes = b""
    """For the search alone."""

    def pack(self) -> bytes:
        if self.sampling and not (self.shifts or self.taken or self.memo):
            return self.sampling.pack(self.flags)
        inner = self.sampling.pack(0) if self.sampling else b""
        header = _COMPOSITE.pack(self.flags, 0, len(self.memo), len(inner), len(self.shifts), self.taken)
        shifts = (
            bytes([each.target, each.source]) + each.vector.astype("<f4").tobytes() for each in self.shifts
        )
        return b"".join((header, *shifts, inner, self.memo))


def longest(population: int, count: int) -> int:
    """The bytes of the longest ranking or jump. A memo may hold one vector and a few numbers."""
    return max(_RANKING.size + 2 * population, _JUMP.size + 12 * count + _MEMO_BYTES)


def length(data: memoryview, count: int) -> int:
    """The length of the step with which `data` begins."""
    flags, number = data[0], int.from_bytes(data[1:3], "little")
    if flags & JUMP:
        return _JUMP.size + 4 * count * (2 if flags & RESET else 1) + number
    if not number:
        _, _, memo, inner, shifts, _ = _COMPOSITE.unpack(
            bytes(data[: _COMPOSITE.size]).ljust(_COMPOSITE.size, b"\0")
        )
        return int(_COMPOSITE.size + shifts * (2 + 4 * count) + inner + memo)
    return _RANKING.size + (number - 1) * np.dtype(_rank_type(number)).itemsize


def unpack(step: bytes, count: int) -> Composite:
    """Read a step of the right length, as the composite that does the same. Raises ValueError for a malformed one."""
    if step[0] & JUMP or any(step[1:3]):
        return Composite(step[0], _plain(step, count))
    flags, _, _, inner_bytes, number, taken = _COMPOSITE.unpack_from(step)
    shifts, start = [], _COMPOSITE.size
    for _ in range(number):
        vector = np.frombuffer(step, "<f4", count, start + 2)
        if not (
            FIRST_MOVABLE <= step[start] < MAX_BASES > step[start + 1]
            and (np.abs(vector) <= MAX_STEP_SIZE).all()
        ):
            raise ValueError("a shift is out of range")
        shifts.append(Shift(step[start], step[start + 1], vector.astype(np.float64)))
        start += 2 + 4 * count
    inner, memo = step[start : start + inner_bytes], step[start + inner_bytes :]
    if inner and (len(inner) != length(memoryview(inner), count) or not (inner[0] & JUMP or any(inner[1:3]))):
        raise ValueError("a composite step holds neither a ranking nor a jump")
    if taken >= MAX_BASES or (flags & TAKE_CANDIDATE and not (taken or inner)):
        raise ValueError("a composite step takes a candidate that it does not have")
    return Composite(flags, _plain(inner, count) if inner else None, tuple(shifts), taken, memo)


def _plain(step: bytes, count: int) -> Ranking | Jump:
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
