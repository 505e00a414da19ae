"""What every kind of noise can do, in NumPy, and the three kinds that treat the parameters as one vector."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from seedswarm.core.arithmetic import optimiser
from seedswarm.core.arithmetic.noise import philox
from seedswarm.core.arrays import Codes, Floats, Integers, blocks, flush

if TYPE_CHECKING:
    from seedswarm.core.arithmetic.moves import Move

# Parameters at a time: few enough for the generator's words to stay in a core's cache.
_BLOCK = 1 << 17

Tensor = tuple[int, int, float]
"""The rows, columns and scale of a stretch of the parameters."""
Writer = Callable[[Floats, Integers, Floats], None]
"""Takes `out`, directions' indices and lengths of the type of `out`, and fills a row of `out` for each."""


class Directions(ABC):
    """The directions of one run: `count` integers each, named by a basis and an index."""

    unit: ClassVar[float] = 1.0
    """What one integer of a direction is worth."""
    is_continuous: ClassVar[bool] = False
    """Whether the integers stand for real numbers, so that two directions never coincide."""
    is_axis: ClassVar[bool] = False
    """Whether each direction changes one parameter. The parameters then take turns."""
    sums_in_one_pass: ClassVar[bool] = False
    """Whether a sum of any number of directions takes one pass over the parameters, and no vector of its own."""
    uses_layout: ClassVar[bool] = False
    """Whether it must know how the parameters divide into tensors."""

    def __init__(self, seed: int, count: int, tensors: Sequence[Tensor] = ()) -> None:
        self.seed, self.count = seed, count

    @abstractmethod
    def direction(self, basis: int, index: int, block: slice) -> NDArray[np.signedinteger[Any]]:
        """A block of one direction."""

    def scales_in(self, block: slice) -> Floats | None:
        """The factor by which each parameter of a block moves further than its integer says, if there is one."""
        return None

    def unit_gain(self, coefficients: Integers) -> float:
        """The factor that gives a sum of directions an RMS of about 1 on each parameter that it touches."""
        if (squares := self._sum_squares(coefficients)) < 0:
            squares = sum(c * c for c in coefficients.tolist())
        return self.unit / math.sqrt(float(squares) / (len(coefficients) if self.is_axis else 1))

    @staticmethod
    def _sum_squares(coefficients: Integers) -> int:
        """The sum of the coefficients' squares, or −1 where that might overflow 64 bits."""
        return int(coefficients @ coefficients) if np.abs(coefficients).max() < 1 << 23 else -1

    def add(self, sums: Integers, basis: int, first: int, coefficients: Integers) -> None:
        """Add Σ coefficients[i] × direction(basis, first + i) to `sums`."""
        for block in blocks(self.count, _BLOCK):
            for offset in np.flatnonzero(coefficients).tolist():
                sums[block] += self.direction(basis, first + offset, block) * coefficients[offset]

    def place(self, x: Floats, origin: Floats, sums: Integers, gain: float) -> None:
        """Write the origin plus `gain` times a sum of directions into `x`."""
        for block in blocks(self.count, _BLOCK):
            scales = self.scales_in(block)
            change = sums[block] * (gain if scales is None else gain * scales)
            x[block] = flush((origin[block] + change).astype(x.dtype))

    def descend(self, state: Floats, moves: Sequence[Move], gains: Sequence[float], rates: Floats) -> None:
        """Update the optimiser's `state` along each move's sum of directions, times its gain."""
        for move, gain, step_rates in zip(moves, gains, rates, strict=True):
            for block, g in self._scaled_sums(move, gain, state.dtype):
                optimiser.update(state[:, block], g, step_rates, self.scales_in(block))

    def writer(self, x: Floats, basis: int) -> Writer:
        """Return a function that writes the candidates x + length × direction."""

        def write(out: Floats, indices: Integers, lengths: Floats) -> None:
            for block in blocks(self.count, _BLOCK):
                scales = self.scales_in(block)
                for row, index, length in zip(out, indices.tolist(), lengths, strict=True):
                    along = (self.direction(basis, index, block) * self.unit).astype(x.dtype)
                    row[block] = x[block] + along * (
                        length if scales is None else length * scales.astype(x.dtype)
                    )

        return write

    def project(self, gradient: Floats, basis: int, first: int, width: int) -> Floats:
        """The dot products of `gradient` with `width` directions. Like losses, these are not exact."""
        slopes = np.zeros(width)
        for block in blocks(self.count, _BLOCK):
            part = gradient[block].astype(np.float64) * self.unit
            slopes += [part @ self.direction(basis, first + offset, block) for offset in range(width)]
        return slopes

    def _scaled_sums(self, move: Move, gain: float, dtype: np.dtype[Any]) -> Iterator[tuple[slice, Floats]]:
        """A move's sum of directions times `gain`, a block at a time."""
        sums = np.zeros(self.count, np.int64)
        self.add(sums, move.basis, move.first, move.coefficients)
        return ((block, (sums[block] * gain).astype(dtype)) for block in blocks(self.count, _BLOCK))


class Walsh(Directions):
    """±1 directions, whose sign at a parameter is the parity of some bits of that parameter's random code.

    So a sum of directions depends on the code alone, and is one look-up in a Walsh-Hadamard transform.
    """

    sums_in_one_pass = True
    _latest: tuple[tuple[int, slice], Codes] | None = None

    def codes_in(self, basis: int, block: slice) -> Codes:
        return philox.codes(self.seed, philox.WALSH, basis, 0, block.start, block.stop)

    def direction(self, basis: int, index: int, block: slice) -> NDArray[np.int8]:
        # All candidates of a generation share these codes.
        if (latest := self._latest) is None or latest[0] != (basis, block):
            latest = self._latest = (basis, block), self.codes_in(basis, block)
        return signs(latest[1], index)

    def table(self, first: int, coefficients: Integers) -> Integers:
        """Tabulate a sum of directions. A parameter's entry is at its code, modulo the table's length."""
        even = np.zeros(table_size(first + len(coefficients)), np.int64)
        even[first : first + len(coefficients)] = coefficients
        self.hadamard(even)
        # The lowest bit counts in every direction's parity, so it negates the whole sum.
        return np.stack((even, -even), axis=1).ravel()

    @staticmethod
    def hadamard(values: NDArray[Any]) -> None:
        for _ in range(len(values).bit_length() - 1):
            values[:] = np.concatenate((values[0::2] + values[1::2], values[0::2] - values[1::2]))

    def add(self, sums: Integers, basis: int, first: int, coefficients: Integers) -> None:
        for block, values in self._looked_up(self.table(first, coefficients), basis):
            sums[block] += values

    def project(self, gradient: Floats, basis: int, first: int, width: int) -> Floats:
        buckets = np.zeros(2 * table_size(first + width))
        self._bucket(buckets, gradient, basis)
        slopes = buckets[0::2] - buckets[1::2]
        self.hadamard(slopes)
        return slopes[first : first + width]

    def _bucket(self, buckets: Floats, gradient: Floats, basis: int) -> None:
        """Add each entry of `gradient`, times its scale, to the bucket of its code: the transpose of a look-up."""
        for block in blocks(self.count, _BLOCK):
            scales = self.scales_in(block)
            weights = gradient[block] if scales is None else gradient[block] * scales
            buckets += np.bincount(self.codes_in(basis, block) & (len(buckets) - 1), weights, len(buckets))

    def _scaled_sums(self, move: Move, gain: float, dtype: np.dtype[Any]) -> Iterator[tuple[slice, Floats]]:
        return self._looked_up((self.table(move.first, move.coefficients) * gain).astype(dtype), move.basis)

    def _looked_up(self, table: NDArray[Any], basis: int) -> Iterator[tuple[slice, NDArray[Any]]]:
        for block in blocks(self.count, _BLOCK):
            # No place is out of range. This mode is only the quickest.
            yield block, table.take(self.codes_in(basis, block) & (len(table) - 1), mode="wrap")


def signs(codes: Codes, index: int | Integers) -> NDArray[np.int8]:
    """The sign of one walsh direction at each code."""
    return 1 - 2 * (np.bitwise_count(codes & (2 * index + 1)) & 1).astype(np.int8)


def table_size(width: int) -> int:
    return 1 << (width - 1).bit_length()


class Gaussian(Directions):
    """Independent normal directions: one pass over the parameters for each."""

    unit = philox.GAUSSIAN_UNIT
    is_continuous = True

    def direction(self, basis: int, index: int, block: slice) -> NDArray[np.int32]:
        drawn = philox.codes(self.seed, philox.GAUSSIAN, basis, index, block.start, block.stop)
        return philox.gaussian_table()[drawn >> 4]


class Coordinate(Directions):
    """Directions that each change one parameter: plain finite differences."""

    is_axis = True

    def direction(self, basis: int, index: int, block: slice) -> NDArray[np.int8]:
        return (np.arange(block.start, block.stop) == (basis + index) % self.count).astype(np.int8)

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
