"""Looks for a better point beside one that a search has come to rest on. Only a point that has none has converged."""

from __future__ import annotations

from collections.abc import Iterator
from statistics import median_low

import numpy as np

from seedswarm.core.arrays import Floats, Integers
from seedswarm.core.limits import MAX_STEP_SIZE

# Each parameter is changed both ways by these shares of its size.
SHARES = 1e-1, 1e-3, 1e-5
# A parameter's size is its own value, but at least this share of a large change.
SMALLEST = 1e-2
# A parameter whose change makes no difference is changed by this many times as much,
FURTHER = 10.0
# up to this many times its size.
FURTHEST = 1e15
# The edge of such a plateau is then narrowed down, since a lower step may lie just beyond it.
HALVINGS = 6
# A gain is rounding if it is below this share of the loss,
ROUNDING = 1e-12
# or this share of the usual change at that distance.
USUAL_SHARE = 1e-6


class Poll:
    """Tries both sides of a point along each axis. Side `2a` is forwards along axis `a`, and `2a + 1` backwards.

    `sizes` and `grains` have a value for each axis, and `room`, the distance to the bound, one for each side.
    """

    def __init__(self, sizes: Floats, grains: Floats, room: Floats, tolerance: float, dtype: str) -> None:
        self._sizes, self._grains, self._tolerance = sizes.repeat(2), grains.repeat(2), tolerance
        self._furthest = np.minimum(room, FURTHEST * self._sizes)
        self._rounding = max(tolerance, ROUNDING, 8 * float(np.finfo(dtype).eps))
        self._flat, self._felt = np.zeros(len(room)), np.full(len(room), np.inf)
        """For each side, the longest change that made no difference, and the shortest that made one."""

    def tries(self) -> Iterator[tuple[Integers, Floats]]:
        """The sides to try next, and how far. Pass each try's losses to `finds_better` before taking the next."""
        flat, felt, sizes = self._flat, self._felt, self._sizes
        for share in SHARES:
            if share >= min(self._tolerance, SHARES[0]):
                yield np.arange(len(sizes)), share * sizes
        while len(sides := np.flatnonzero((felt == np.inf) & (flat < self._furthest))):
            yield sides, FURTHER * flat[sides]
        for _ in range(HALVINGS):
            if len(sides := np.flatnonzero((flat >= SHARES[1] * sizes) & (flat < felt) & (felt < np.inf))):
                yield sides, np.sqrt(flat[sides] * felt[sides])

    def moves(self, sides: Integers, lengths: Floats) -> Floats:
        """The signed change along each side's axis. A whole number changes by at least one."""
        return np.clip(lengths, self._grains[sides], MAX_STEP_SIZE) * np.where(sides % 2, -1, 1)

    def finds_better(self, sides: Integers, lengths: Floats, losses: Floats, loss: float) -> bool:
        """Take in a try's losses, and say whether one is clearly below the point's own `loss`."""
        changes, rounding = np.abs(losses - loss), self._rounding * abs(loss)
        same = changes <= rounding
        self._flat[sides[same]] = np.maximum(self._flat[sides], lengths)[same]
        self._felt[sides[~same]] = np.minimum(self._felt[sides], lengths)[~same]
        # A penalty is one value however often it is met, and so does not set the usual change.
        usual = median_low(np.unique(np.where(changes < np.inf, changes, 0)))
        return bool(loss - losses.min() > max(rounding, USUAL_SHARE * usual))
