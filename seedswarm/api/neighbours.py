"""Looks for a better point near one that a search has converged to. Only a point that has none is a success."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from statistics import median_low

import numpy as np

from seedswarm.api.result import Point
from seedswarm.limits import MAX_COORDINATE
from seedswarm.parameters.moves import Walk
from seedswarm.parameters.noise.directions import Writer
from seedswarm.parameters.noise.reference import Noise
from seedswarm.parameters.state import Candidates
from seedswarm.runs.detour import Probe
from seedswarm.util.arrays import Floats, Integers

# Each parameter is changed both ways by these shares of itself, or of the second if it is smaller than that.
SHARES, SMALLEST = (1e-1, 1e-3, 1e-5), 1e-2
# A parameter whose change makes no difference is changed by this many times as much, up to the second share.
FURTHER, FURTHEST = 10.0, 1e15
# The edge of such a plateau is then narrowed down, since a lower step may lie just beyond it.
HALVINGS = 6
# With more parameters than the first, the second number of random directions stands in for them.
MOST_AXES, DIRECTIONS = 1000, 32
# A gain is rounding if it is below this share of the loss, or the second share of the usual change at that distance.
ROUNDING, USUAL_SHARE = 1e-12, 1e-6

Evaluate = Callable[[Writer, Integers, Floats], Floats]


def look_around(point: Point, loss: float, tolerance: float, evaluate: Evaluate) -> tuple[Point, float, bool]:
    """The best of a point and its neighbours, that one's loss, and whether it is clearly better than the point."""
    poll = _Poll(point, loss, tolerance, evaluate)
    beaten = any(poll.finds_better(sides, lengths) for sides, lengths in poll.tries())
    return poll.best, poll.lowest, beaten


class _Poll:
    """Tries both sides of a point along each axis. Side `2a` is forwards along axis `a`, and `2a + 1` backwards."""

    def __init__(self, point: Point, loss: float, tolerance: float, evaluate: Evaluate) -> None:
        self.best, self.lowest = point, loss
        self._point, self._loss, self._tolerance, self._evaluate = point, loss, tolerance, evaluate
        space = point.space
        self._noise: Noise = "coordinate" if space.count <= MOST_AXES else "walsh"
        candidates = Candidates(space, Walk(self._noise), point.genesis.contents.seed, point.position[None])
        self._write = candidates.writer(0)
        scales, start = space.scales(), np.abs(space.start)
        least = SMALLEST * np.minimum(np.where(start > 0, np.minimum(start, 1), 1), scales)
        sizes = np.maximum(np.abs(point.x), least) / scales
        if self._noise == "coordinate":
            low, high, _ = space.extents()
            room = np.abs(np.column_stack([high, low]) - point.position[:, None]).ravel()
            grains = (False if space.integers is None else space.integers) / scales
        else:
            sizes = np.full(DIRECTIONS, np.sqrt(np.mean(sizes**2) / space.count))
            room, grains = np.full(2 * DIRECTIONS, np.inf), np.zeros(DIRECTIONS)
        self._sizes, self._grains = sizes.repeat(2), grains.repeat(2)
        self._furthest = np.minimum(room, FURTHEST * self._sizes)
        self._rounding = max(tolerance, ROUNDING, 8 * float(np.finfo(space.dtype).eps)) * abs(loss)
        self._flat, self._felt = np.zeros(len(room)), np.full(len(room), np.inf)
        """For each side, the longest change that made no difference, and the shortest that made one."""

    def tries(self) -> Iterator[tuple[Integers, Floats]]:
        """The sides to try next, and how far."""
        flat, felt, sizes = self._flat, self._felt, self._sizes
        for share in SHARES:
            if share >= min(self._tolerance, SHARES[0]):
                yield np.arange(len(sizes)), share * sizes
        while len(sides := np.flatnonzero((felt == np.inf) & (flat < self._furthest))):
            yield sides, FURTHER * flat[sides]
        for _ in range(HALVINGS):
            if len(sides := np.flatnonzero((flat >= SHARES[1] * sizes) & (flat < felt) & (felt < np.inf))):
                yield sides, np.sqrt(flat[sides] * felt[sides])

    def finds_better(self, sides: Integers, lengths: Floats) -> bool:
        signed = np.clip(lengths, self._grains[sides], MAX_COORDINATE) * np.where(sides % 2, -1, 1)
        signed = signed.astype(self._point.space.dtype)
        losses = self._evaluate(self._write, sides // 2, signed)
        losses[~np.isfinite(losses)] = np.inf
        if losses[place := int(losses.argmin())] < self.lowest:
            probe = Probe(self._noise, 0, int(sides[place] // 2), float(signed[place]))
            self.best, self.lowest = self._point.then(probe), float(losses[place])
        changes = np.abs(losses - self._loss)
        same = changes <= self._rounding
        self._flat[sides[same]] = np.maximum(self._flat[sides], lengths)[same]
        self._felt[sides[~same]] = np.minimum(self._felt[sides], lengths)[~same]
        # A penalty is one value however often it is met, and so does not set the usual change.
        usual = median_low(np.unique(np.where(changes < np.inf, changes, 0)))
        return bool(self._loss - losses[place] > max(self._rounding, USUAL_SHARE * usual))
