"""Where a problem's choices lie. Each is a coordinate whose bounds are divided equally, a grain for each value."""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray

from seedswarm.core.arrays import Floats, Integers
from seedswarm.core.decoders.cma.decoder import CmaDecoder

# A point on the edge between two values has the upper one, even if rounding has left it this share of a grain short.
EDGE = 1e-5


def held(decoder: CmaDecoder) -> NDArray[np.bool_]:
    """The coordinates along which no small step can be taken: choices, and those that are fixed."""
    return decoder.unordered | (decoder.high == decoder.low)


def continuous(decoder: CmaDecoder) -> NDArray[np.bool_]:
    """The coordinates that can change by any amount."""
    return (decoder.grains == 0) & ~held(decoder)


class Choices:
    """Numbers the values of each choice from zero. A point that it makes lies in the middle of a value's share."""

    def __init__(self, decoder: CmaDecoder) -> None:
        self.axes = axes = np.flatnonzero(decoder.unordered)
        self._low, self._grains = decoder.low[axes], decoder.grains[axes]
        self.counts: Integers = np.rint((decoder.high[axes] - self._low) / self._grains).astype(np.int64)
        """How many values each has."""

    def of(self, points: Floats) -> Integers:
        """The values at a point, or at each row of several."""
        numbers = np.floor((points[..., self.axes] - self._low) / self._grains + EDGE)
        return np.clip(numbers, 0, self.counts - 1).astype(np.int64)

    def key(self, point: Floats) -> tuple[int, ...]:
        return tuple(self.of(point).tolist())

    def placed(self, point: Floats, values: Integers) -> Floats:
        """The point with these values in place of its own."""
        moved = point.copy()
        moved[self.axes] = self._low + (values + 0.5) * self._grains
        return moved

    def drawn(self, point: Floats, rng: np.random.Generator) -> Floats:
        """The point with values that are drawn evenly."""
        return self.placed(point, rng.integers(self.counts))

    def changed(self, point: Floats, rng: np.random.Generator) -> Floats:
        """The point with any other value of one choice."""
        values, place = self.of(point), rng.integers(len(self.axes))
        values[place] = (values[place] + rng.integers(1, self.counts[place])) % self.counts[place]
        return self.placed(point, values)

    def moves(self, point: Floats, rng: np.random.Generator) -> Floats:
        """In each choice's column, the moves to all its other values in a random order. All else is zero."""
        moves = np.zeros((self.counts.max(initial=1) - 1, len(point)))
        for place, (axis, own) in enumerate(zip(self.axes, self.of(point), strict=True)):
            others = rng.permutation(np.delete(np.arange(self.counts[place]), own))
            moves[: len(others), axis] = self._low[place] + (others + 0.5) * self._grains[place] - point[axis]
        return moves

    def others(self, point: Floats, rng: np.random.Generator) -> list[Floats]:
        """The points that differ in one choice, in a random order."""
        moves, axes = self.moves(point, rng), np.arange(len(point))
        return [
            point + moves[row, axis] * (axes == axis) for row, axis in rng.permutation(np.argwhere(moves))
        ]
