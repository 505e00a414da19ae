"""Looks for a better point near one that a search has converged to. Only a point that has none is a success."""

from __future__ import annotations

from collections.abc import Callable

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
# With more parameters than the first, the second number of random directions stands in for them.
MOST_AXES, DIRECTIONS = 1000, 32
# A gain is rounding if it is below this share of the loss, or the second share of the usual change at that distance.
ROUNDING, USUAL_SHARE = 1e-12, 1e-6

Evaluate = Callable[[Writer, Integers, Floats], Floats]


def look_around(point: Point, loss: float, tolerance: float, evaluate: Evaluate) -> tuple[Point, float, bool]:
    """The best of a point and its neighbours, that one's loss, and whether it is clearly better than the point."""
    space = point.space
    noise: Noise = "coordinate" if space.count <= MOST_AXES else "walsh"
    write = Candidates(space, Walk(noise), point.genesis.contents.seed, point.position[None]).writer(0)
    scales, start = space.scales(), np.abs(space.start)
    least = SMALLEST * np.minimum(np.where(start > 0, np.minimum(start, 1), 1), scales)
    sizes = np.maximum(np.abs(point.x), least) / scales
    sizes = sizes if noise == "coordinate" else np.full(DIRECTIONS, np.sqrt(np.mean(sizes**2) / space.count))
    rounding = max(tolerance, ROUNDING, 8 * float(np.finfo(space.dtype).eps)) * abs(loss)
    best, lowest, everything = point, loss, np.arange(len(sizes))
    tries = [(share, everything) for share in SHARES if share >= min(tolerance, SHARES[0])]
    for share, axes in tries:
        lengths, indices = share * sizes[axes], axes.repeat(2)
        if space.integers is not None and noise == "coordinate":
            lengths = np.where(space.integers[axes], np.maximum(lengths, 1 / scales[axes]), lengths)
        lengths = (np.minimum(lengths, MAX_COORDINATE)[:, None] * [1, -1]).ravel().astype(space.dtype)
        losses = evaluate(write, indices, lengths)
        losses[~np.isfinite(losses)] = np.inf
        if losses[place := int(losses.argmin())] < lowest:
            best, lowest = (
                point.then(Probe(noise, 0, int(indices[place]), float(lengths[place]))),
                float(losses[place]),
            )
        changes = np.abs(losses - loss)
        if loss - losses[place] > max(
            rounding, USUAL_SHARE * float(np.median(np.where(changes < np.inf, changes, 0)))
        ):
            return best, lowest, True
        unfelt = axes[(changes.reshape(-1, 2) <= rounding).all(axis=1)]
        if SHARES[0] <= share < FURTHEST and len(unfelt):
            tries.append((share * FURTHER, unfelt))
    return best, lowest, False
