"""The kinds of noise, with numba's loops in place of the core's NumPy."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import cache, partial
from itertools import accumulate, pairwise
from typing import Any

import numpy as np

from seedswarm.core.arithmetic.moves import Move
from seedswarm.core.arithmetic.noise import directions, philox, rank_one
from seedswarm.core.arithmetic.noise.directions import Directions, Tensor, Writer, table_size
from seedswarm.core.arrays import Codes, Floats, Integers
from seedswarm.core.limits import CACHED_CODES
from seedswarm.kernels import loops, rank_one_loops, threads
from seedswarm.util import machine

# What writing a candidate costs, in steps. One that fits a core's cache is best written by the core that reads it.
WRITING_PASSES = 0.25

_NO_CODES = np.empty((0, 0), np.uint8)


class Compiled(Directions):
    """What all kinds share: threads, and the loops that take a finished sum of directions."""

    _sum_squares = staticmethod(loops.sum_squares)
    hadamard = staticmethod(loops.hadamard)

    def __init__(self, seed: int, count: int, tensors: Sequence[Tensor] = ()) -> None:
        super().__init__(seed, count, tensors)
        self.threads = machine.cores()
        self._key = (seed & philox.WORD, seed >> 32)

    def spread(self, kernel: Callable[..., None], passes: float = 1) -> Callable[..., None]:
        return threads.spread(kernel, self.count, self.threads, passes)

    def place(self, x: Floats, origin: Floats, sums: Integers, gain: float) -> None:
        self.spread(loops.place)(x, origin, sums, gain)

    def descend(self, state: Floats, moves: Sequence[Move], gains: Sequence[float], rates: Floats) -> None:
        for move, gain, step_rates in zip(moves, gains, rates, strict=True):
            for block, g in self._scaled_sums(move, gain, state.dtype):
                loops.update(state, block.start, g, len(g), step_rates)


class CompiledCoordinate(Compiled, directions.Coordinate):
    """A direction touches one parameter, so only the shared loops are worth compiling."""


class CompiledWalsh(Compiled, directions.Walsh):
    _cached: tuple[int, loops.Halves] | None = None

    def add(self, sums: Integers, basis: int, first: int, coefficients: Integers) -> None:
        self.spread(loops.add_walsh)(sums, self.table(first, coefficients), basis, self._key)

    def descend(self, state: Floats, moves: Sequence[Move], gains: Sequence[float], rates: Floats) -> None:
        ends = [0, *accumulate(table_size(move.first + len(move.coefficients)) for move in moves)]
        tables, bases = np.empty(ends[-1], state.dtype), np.array([move.basis for move in moves], np.int64)
        for move, gain, (begin, end) in zip(moves, gains, pairwise(ends), strict=True):
            loops.walsh_table(tables[begin:end], move.first, move.coefficients, gain)
        arguments = state, tables, np.array(ends, np.int64), bases, self._key, rates
        self.spread(loops.descend_walsh, len(moves))(*arguments)

    def writer(self, x: Floats, basis: int) -> Writer:
        # A large candidate pushes the interpreter out of the cache, so all that candidates share is bound once.
        kept = self._kept(basis) if self.count <= CACHED_CODES else _NO_CODES
        return partial(self.spread(loops.write_walsh, WRITING_PASSES), x, kept, basis, self._key)

    def _bucket(self, buckets: Floats, gradient: Floats, basis: int) -> None:
        loops.bucket(buckets, gradient, basis, self._key)

    def _kept(self, basis: int) -> loops.Halves:
        """The codes of a basis, cached because all candidates of a generation share them."""
        cached = self._cached
        if cached is None or cached[0] != basis:
            halves = np.empty((2, self.count), np.uint8)
            self.spread(loops.fill_halves, WRITING_PASSES)(halves, basis, self._key)
            cached = self._cached = basis, halves
        return cached[1]


class CompiledGaussian(Compiled, directions.Gaussian):
    def add(self, sums: Integers, basis: int, first: int, coefficients: Integers) -> None:
        self.spread(loops.add_gaussian)(sums, philox.gaussian_table(), coefficients, first, basis, self._key)

    def writer(self, x: Floats, basis: int) -> Writer:
        return partial(loops.write_gaussian, x, _quantiles(x.dtype), basis, self._key)

    def project(self, gradient: Floats, basis: int, first: int, width: int) -> Floats:
        slopes = np.zeros(width)
        loops.project_gaussian(slopes, gradient, _quantiles(gradient.dtype), first, basis, self._key)
        return slopes


@cache
def _quantiles(dtype: np.dtype[Any]) -> Floats:
    return (philox.gaussian_table() * philox.GAUSSIAN_UNIT).astype(dtype)


class CompiledRankOne(Compiled, rank_one.RankOne):
    @property
    def _plan(self) -> rank_one_loops.Plan:
        return self.starts, self._row_starts, self._column_starts

    def add(self, sums: Integers, basis: int, first: int, coefficients: Integers) -> None:
        self.spread(rank_one_loops.add)(sums, self._plan, self._drawn(basis), self.table(first, coefficients))

    def place(self, x: Floats, origin: Floats, sums: Integers, gain: float) -> None:
        self.spread(rank_one_loops.place_tensors)(x, origin, sums, self.starts, gain * self.scales)

    def descend(self, state: Floats, moves: Sequence[Move], gains: Sequence[float], rates: Floats) -> None:
        for move, gain, step_rates in zip(moves, gains, rates, strict=True):
            table = np.empty(table_size(move.first + len(move.coefficients)), state.dtype)
            loops.walsh_table(table, move.first, move.coefficients, gain)
            own_rates = step_rates[None].repeat(len(self.scales), axis=0)
            own_rates[:, 0] *= self.scales.astype(state.dtype)
            entries = rank_one_loops.entries_of(self._drawn(move.basis), len(table))
            self.spread(rank_one_loops.descend)(state, self._plan, entries, table, own_rates)

    def writer(self, x: Floats, basis: int) -> Writer:
        write = self.spread(rank_one_loops.write, WRITING_PASSES)
        return partial(write, x, self._plan, self._drawn(basis), self.scales.astype(x.dtype))

    def _bucket(self, buckets: Floats, gradient: Floats, basis: int) -> None:
        rank_one_loops.bucket(buckets, gradient, self._plan, self._drawn(basis), self.scales)

    def signed(self, codes: Codes, indices: Integers, lengths: Floats) -> Floats:
        out = np.empty((len(indices), len(codes)), lengths.dtype)
        rank_one_loops.signs(out, codes, indices, lengths)
        return out

    def _draw(self, basis: int, count: int) -> Codes:
        words = np.empty((count + loops.TILE) // 4, np.uint64)
        return loops.fill_codes(words, 0, count, (0, basis, philox.RANK_ONE), self._key)


COMPILED: dict[type[Directions], type[Directions]] = {
    directions.Walsh: CompiledWalsh,
    directions.Gaussian: CompiledGaussian,
    directions.Coordinate: CompiledCoordinate,
    rank_one.RankOne: CompiledRankOne,
}
