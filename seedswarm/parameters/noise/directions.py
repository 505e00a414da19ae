"""The interface of every kind of noise, and the three kinds that treat the parameters as one vector."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from functools import partial
from itertools import accumulate, pairwise

import numpy as np

from seedswarm.parameters.moves import Move
from seedswarm.parameters.noise import kernels, reference, threads
from seedswarm.parameters.noise.reference import WORD
from seedswarm.parameters.space import blocks
from seedswarm.util.arrays import Floats, Integers

# The most parameters whose codes are kept between candidates, at two bytes each. A larger model's loss
# takes far longer than making them again.
CACHED_CODES = 1 << 24

# What writing a candidate costs, in steps. One that fits a core's cache is best written by the core that reads it.
WRITING_PASSES = 0.25

_NO_CODES = np.empty((0, 0), np.uint8)

Writer = Callable[[Floats, Integers, Floats], None]
"""Takes `out`, directions' indices and lengths of the type of `out`, and fills a row of `out` for each."""


class Directions(ABC):
    """The directions of one run: `count` parameters each, named by a basis and an index."""

    def __init__(self, seed: int, count: int, thread_count: int | None = None) -> None:
        self.count = count
        self.threads = thread_count or threads.available()
        self._key = (seed & WORD, seed >> 32)

    @abstractmethod
    def add(self, sums: Integers, basis: int, first: int, coefficients: Integers) -> None:
        """Add Σ coefficients[i] × direction(basis, first + i) to `sums`."""

    @abstractmethod
    def writer(self, x: Floats, basis: int) -> Writer:
        """Return a function that writes the candidates x + length × direction.

        A large candidate pushes the interpreter out of the cache, so that every line of Python between two
        of them is slow. All that they share is therefore bound once, here.
        """

    @abstractmethod
    def project(self, gradient: Floats, basis: int, first: int, width: int) -> Floats:
        """The dot products of `gradient` with `width` directions. Like losses, these are not exact."""

    def spread(self, kernel: Callable[..., None], passes: float = 1) -> Callable[..., None]:
        return threads.spread(kernel, self.count, self.threads, passes)

    def place(self, x: Floats, origin: Floats, sums: Integers, gain: float) -> None:
        """Write the origin plus `gain` times a sum of directions into `x`."""
        self.spread(kernels.place)(x, origin, sums, gain)

    def descend(self, state: Floats, moves: Sequence[Move], gains: Sequence[float], rates: Floats) -> None:
        """Update the optimiser's `state` along each move's sum of directions, times its gain."""
        for move, gain, step_rates in zip(moves, gains, rates, strict=True):
            sums = np.zeros(self.count, np.int64)
            self.add(sums, move.basis, move.first, move.coefficients)
            for block in blocks(self.count):
                g = (sums[block] * gain).astype(state.dtype)
                kernels.update(state, block.start, g, len(g), step_rates)


class Walsh(Directions):
    """±1 directions whose sum costs one pass over the parameters, however many there are."""

    def __init__(self, seed: int, count: int, thread_count: int | None = None) -> None:
        super().__init__(seed, count, thread_count)
        self._cached: tuple[int, kernels.Halves] | None = None

    def add(self, sums: Integers, basis: int, first: int, coefficients: Integers) -> None:
        self.spread(kernels.add_walsh)(sums, walsh_sums(first, coefficients), basis, self._key)

    def descend(self, state: Floats, moves: Sequence[Move], gains: Sequence[float], rates: Floats) -> None:
        ends = [0, *accumulate(table_size(move.first + len(move.coefficients)) for move in moves)]
        tables, bases = np.empty(ends[-1], state.dtype), np.array([move.basis for move in moves], np.int64)
        for move, gain, (begin, end) in zip(moves, gains, pairwise(ends), strict=True):
            kernels.walsh_table(tables[begin:end], move.first, move.coefficients, gain)
        arguments = state, tables, np.array(ends, np.int64), bases, self._key, rates
        self.spread(kernels.descend_walsh, len(moves))(*arguments)

    def writer(self, x: Floats, basis: int) -> Writer:
        kept = self._kept(basis) if self.count <= CACHED_CODES else _NO_CODES
        return partial(self.spread(kernels.write_walsh, WRITING_PASSES), x, kept, basis, self._key)

    def project(self, gradient: Floats, basis: int, first: int, width: int) -> Floats:
        buckets = np.zeros(2 * table_size(first + width))
        kernels.bucket(buckets, gradient, basis, self._key)
        return walsh_slopes(buckets)[first : first + width]

    def _kept(self, basis: int) -> kernels.Halves:
        """The codes of a basis, cached because all candidates of a generation share them."""
        cached = self._cached
        if cached is None or cached[0] != basis:
            halves = np.empty((2, self.count), np.uint8)
            self.spread(kernels.fill_halves, WRITING_PASSES)(halves, basis, self._key)
            cached = self._cached = basis, halves
        return cached[1]


def walsh_sums(first: int, coefficients: Integers) -> Integers:
    """Tabulate a move's sum of directions. A parameter's entry is at its code, modulo the table's length."""
    even = np.empty(table_size(first + len(coefficients)), np.int64)
    kernels.walsh_table(even, first, coefficients, 1)
    return np.stack((even, -even), axis=1).ravel()


def walsh_slopes(buckets: Floats) -> Floats:
    """The dot product of a vector with each direction, from the sum of its entries at each code."""
    slopes = buckets[0::2] - buckets[1::2]
    kernels.hadamard(slopes)
    return slopes


def table_size(width: int) -> int:
    return 1 << (width - 1).bit_length()


class Gaussian(Directions):
    """Independent normal directions: one pass over the parameters for each."""

    def __init__(self, seed: int, count: int, thread_count: int | None = None) -> None:
        super().__init__(seed, count, thread_count)
        self._table = reference.gaussian_table()
        self._reals: dict[object, Floats] = {
            np.dtype(real): (self._table * reference.GAUSSIAN_UNIT).astype(real)
            for real in (np.float32, np.float64)
        }

    def add(self, sums: Integers, basis: int, first: int, coefficients: Integers) -> None:
        self.spread(kernels.add_gaussian)(sums, self._table, coefficients, first, basis, self._key)

    def writer(self, x: Floats, basis: int) -> Writer:
        return partial(kernels.write_gaussian, x, self._reals[x.dtype], basis, self._key)

    def project(self, gradient: Floats, basis: int, first: int, width: int) -> Floats:
        slopes = np.zeros(width)
        kernels.project_gaussian(slopes, gradient, self._reals[gradient.dtype], first, basis, self._key)
        return slopes


class Coordinate(Directions):
    """Directions that each change one parameter: plain finite differences."""

    def add(self, sums: Integers, basis: int, first: int, coefficients: Integers) -> None:
        np.add.at(sums, self._places(basis, first + np.arange(len(coefficients))), coefficients)

    def writer(self, x: Floats, basis: int) -> Writer:
        def write(out: Floats, indices: Integers, lengths: Floats) -> None:
            out[:] = x
            out[np.arange(len(out)), self._places(basis, indices)] += lengths

        return write

    def project(self, gradient: Floats, basis: int, first: int, width: int) -> Floats:
        return gradient[self._places(basis, first + np.arange(width))].astype(np.float64)

    def _places(self, basis: int, indices: Integers) -> Integers:
        return (basis + indices) % self.count
