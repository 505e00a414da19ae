"""Finds a large change of each parameter from a descent's first probes, where its range or its start misleads.

The centre of a narrow peak may be a number in the thousands, and an offset may start at almost nothing.
"""

from __future__ import annotations

import math
from collections.abc import Callable

import numpy as np

from seedswarm.core.arrays import Floats
from seedswarm.search.strategies.cma.gauss_newton.state import Point
from seedswarm.search.strategies.cma.requests import Requesting

# A probe that changes the residuals by this share of their length may have gone too far. If none is shortened, fits of
# peaks far from zero take over eight times the evaluations.
STRONG = 0.5
# It is tried again at this share of its length,
SHORTER = 1 / 8
# and was too long if the two slopes differ by this share.
CROOKED = 0.5
# One that changes them by less than this share, but by something, may be too short. If none is lengthened, fits from a
# tiny start take five times the evaluations.
WEAK = 1e-4
# It is tried again this many times as long, for as long as that leaves it short of too far.
LONGER = 100.0
MOST_ROUNDS = 8

Probe = Callable[[Floats], Requesting[list[Point]]]
"""Probes again along each axis whose factor is not zero, at that many times the first length."""


def rescaled(
    centre: Point, probes: list[Point], most: Floats, probe: Probe
) -> Requesting[tuple[Floats, list[Point]]]:
    """The factor by which each axis's unit should change, and the probes to keep.

    A factor is at `most` so much. Where that is zero, as for a whole number, the unit stays.
    """
    factors, probes, spare = np.ones(len(probes)), list(probes), []
    changes = np.array([_first_change(centre, each) for each in probes]) * (most > 0)
    for _ in range(MOST_ROUNDS):
        changes[factors * changes > most] = 0.0
        if not changes.any():
            break
        for axis, new in zip(np.flatnonzero(changes), (yield from probe(factors * changes)), strict=True):
            change, changes[axis] = changes[axis], 0.0
            if _is_better(centre, probes[axis], new, change):
                factors[axis], probes[axis] = factors[axis] * change, new
                effect = _effect(centre, new)
                goes_on = effect > STRONG if change < 1 else effect * LONGER < STRONG
                changes[axis] = change if goes_on else 0.0
            elif change < 1:
                spare.append(new)
    return factors, probes + spare


def _effect(centre: Point, probe: Point) -> float:
    """The share by which a probe changes the residuals. The loss shows one that is too small for float32."""
    change = float(np.linalg.norm(probe.residuals - centre.residuals)) / math.sqrt(centre.loss)
    return max(change, abs(math.sqrt(probe.loss / centre.loss) - 1))


def _first_change(centre: Point, probe: Point) -> float:
    """The factor on a probe's length that is worth trying, or zero."""
    if probe.loss == math.inf:
        return 0.0
    effect = _effect(centre, probe)
    return SHORTER if effect > STRONG else LONGER if 0 < effect < WEAK else 0.0


def _is_better(centre: Point, old: Point, new: Point, change: float) -> bool:
    """Whether a probe of `change` times the length shows the earlier one to have been too long, or too short."""
    if new.loss == math.inf:
        return False
    if change > 1:
        return math.sqrt(change) * _effect(centre, old) < _effect(centre, new) < STRONG
    short, long = (new.residuals - centre.residuals) / change, old.residuals - centre.residuals
    return bool(0 < CROOKED * np.linalg.norm(short) < np.linalg.norm(short - long))
