"""Polls the neighbours of `minimize`'s best point, for a search that cannot move single parameters by itself."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from seedswarm.api.result import Point
from seedswarm.core.arithmetic.moves import Walk
from seedswarm.core.arithmetic.noise import Noise
from seedswarm.core.arithmetic.noise.directions import Writer
from seedswarm.core.arithmetic.parameters import Candidates
from seedswarm.core.arrays import Floats, Integers
from seedswarm.search.neighbours import SMALLEST, Poll
from seedswarm.storage.candidate_path import Probe

# With more parameters than this,
MOST_AXES = 1000
# so many random directions stand in for them.
DIRECTIONS = 32

Evaluate = Callable[[Writer, Integers, Floats], Floats]


def look_around(point: Point, loss: float, tolerance: float, evaluate: Evaluate) -> tuple[Point, float, bool]:
    """The best of a point and its neighbours, that one's loss, and whether it is clearly better than the point."""
    space, best, lowest = point.space, point, loss
    noise: Noise = "coordinate" if space.count <= MOST_AXES else "walsh"
    write = Candidates(space, Walk(noise), point.genesis.contents.seed, point.position[None]).writer(0)
    poll = _poll_of(point, noise, tolerance)
    for sides, lengths in poll.tries():
        moves = poll.moves(sides, lengths).astype(space.dtype)
        losses = evaluate(write, sides // 2, moves)
        losses[~np.isfinite(losses)] = np.inf
        if losses[place := int(losses.argmin())] < lowest:
            best = point.then(Probe(noise, 0, int(sides[place] // 2), float(moves[place])))
            lowest = float(losses[place])
        if poll.finds_better(sides, lengths, losses, loss):
            return best, lowest, True
    return best, lowest, False


def _poll_of(point: Point, noise: Noise, tolerance: float) -> Poll:
    space = point.space
    scales, start = space.scales(), np.abs(space.start)
    least = SMALLEST * np.minimum(np.where(start > 0, np.minimum(start, 1), 1), scales)
    sizes = np.maximum(np.abs(point.x), least) / scales
    if noise == "coordinate":
        low, high, _ = space.extents()
        room = np.abs(np.column_stack([high, low]) - point.position[:, None]).ravel()
        grains = (False if space.integers is None else space.integers) / scales
    else:
        sizes = np.full(DIRECTIONS, np.sqrt(np.mean(sizes**2) / space.count))
        room, grains = np.full(2 * DIRECTIONS, np.inf), np.zeros(DIRECTIONS)
    return Poll(sizes, grains, room, tolerance, space.dtype.name)
