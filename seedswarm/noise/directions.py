"""The three kinds of noise behind one interface, on the kernels."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import TypeVar

import numpy as np

from seedswarm.arrays import Codes, Floats, Integers
from seedswarm.noise import kernels, reference, threads
from seedswarm.noise.reference import WORD, Noise
from seedswarm.space import blocks

# The most parameters whose codes are kept between candidates, at two bytes each. A larger model's loss
# takes far longer than making them again.
CACHED_CODES = 1 << 24

_Table = TypeVar("_Table", Floats, Integers)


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
    def write(self, out: Floats, x: Floats, basis: int, indices: Integers, lengths: Floats) -> None:
        """Fill each row of `out` with x + length × direction."""

    @abstractmethod
    def project(self, gradient: Floats, basis: int, first: int, width: int) -> Floats:
        """The dot products of `gradient` with `width` directions. Like losses, these are not exact."""

    def descend(
        self, state: Floats, basis: int, first: int, coefficients: Integers, gain: float, rates: Floats
    ) -> None:
        """Update the optimiser's `state` along `gain` times the sum of directions."""
        sums = np.zeros(self.count, np.int64)
        self.add(sums, basis, first, coefficients)
        for block in blocks(self.count):
            kernels.update(state, block.start, (sums[block] * gain).astype(state.dtype), rates)


class Walsh(Directions):
    """±1 directions whose sum costs one pass over the parameters, however many there are."""

    _cached: tuple[int, Codes] | None = None

    def add(self, sums: Integers, basis: int, first: int, coefficients: Integers) -> None:
        table = walsh_sums(first, coefficients)
        threads.spread(kernels.add_walsh, self.count, self.threads, sums, table, basis, self._key)

    def descend(
        self, state: Floats, basis: int, first: int, coefficients: Integers, gain: float, rates: Floats
    ) -> None:
        table = _with_signs((_transform(first, coefficients) * gain).astype(state.dtype))
        threads.spread(kernels.descend_walsh, self.count, self.threads, state, table, basis, self._key, rates)

    def write(self, out: Floats, x: Floats, basis: int, indices: Integers, lengths: Floats) -> None:
        for block, codes in self._codes(basis):
            kernels.write_walsh(out, block.start, x[block], codes, indices, lengths.astype(x.dtype))

    def project(self, gradient: Floats, basis: int, first: int, width: int) -> Floats:
        buckets = np.zeros(2 * _table_size(first + width))
        for block, codes in self._codes(basis):
            kernels.bucket(buckets, gradient[block], codes)
        slopes = buckets[0::2] - buckets[1::2]
        kernels.hadamard(slopes)
        return slopes[first : first + width]

    def _codes(self, basis: int) -> Iterator[tuple[slice, Codes]]:
        """All candidates of a generation share these, so the last basis is kept if the model is small."""
        if self.count > CACHED_CODES:
            yield from ((block, self._fill(basis, block)) for block in blocks(self.count))
            return
        whole = slice(0, self.count)
        if self._cached is None or self._cached[0] != basis:
            self._cached = basis, self._fill(basis, whole)
        yield whole, self._cached[1]

    def _fill(self, basis: int, block: slice) -> Codes:
        size = block.stop - block.start
        words = np.empty((size + kernels.TILE) // 4, np.uint64)
        return kernels.fill_codes(words, block.start, size, 0, basis, reference.WALSH, self._key)


def walsh_sums(first: int, coefficients: Integers) -> Integers:
    """A move's sum at a parameter is this table's entry for its code, modulo the table's length."""
    return _with_signs(_transform(first, coefficients))


def _table_size(width: int) -> int:
    return 1 << (width - 1).bit_length()


def _transform(first: int, coefficients: Integers) -> Integers:
    values = np.zeros(_table_size(first + len(coefficients)), np.int64)
    values[first : first + len(coefficients)] = coefficients
    kernels.hadamard(values)
    return values


def _with_signs(values: _Table) -> _Table:
    """A code's lowest bit is in every direction's mask, so it negates the whole sum."""
    table = np.empty(2 * len(values), values.dtype)
    table[0::2] = values
    table[1::2] = 0 - values
    return table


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
        arguments = sums, self._table, coefficients, first, basis, self._key
        threads.spread(kernels.add_gaussian, self.count, self.threads, *arguments)

    def write(self, out: Floats, x: Floats, basis: int, indices: Integers, lengths: Floats) -> None:
        table = self._reals[x.dtype]
        kernels.write_gaussian(out, x, table, indices, lengths.astype(x.dtype), basis, self._key)

    def project(self, gradient: Floats, basis: int, first: int, width: int) -> Floats:
        slopes = np.zeros(width)
        kernels.project_gaussian(slopes, gradient, self._reals[gradient.dtype], first, basis, self._key)
        return slopes


class Coordinate(Directions):
    """One parameter at a time: plain finite differences."""

    def add(self, sums: Integers, basis: int, first: int, coefficients: Integers) -> None:
        np.add.at(sums, self._places(basis, first + np.arange(len(coefficients))), coefficients)

    def write(self, out: Floats, x: Floats, basis: int, indices: Integers, lengths: Floats) -> None:
        out[:] = x
        out[np.arange(len(out)), self._places(basis, indices)] += lengths.astype(x.dtype)

    def project(self, gradient: Floats, basis: int, first: int, width: int) -> Floats:
        return gradient[self._places(basis, first + np.arange(width))].astype(np.float64)

    def _places(self, basis: int, indices: Integers) -> Integers:
        return (basis + indices) % self.count


KINDS: dict[Noise, type[Walsh | Gaussian | Coordinate]] = {
    "walsh": Walsh,
    "gaussian": Gaussian,
    "coordinate": Coordinate,
}
