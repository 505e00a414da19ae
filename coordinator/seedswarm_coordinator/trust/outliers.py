"""Finds the losses of a stencil that lie far from its others, so that they are checked before a search uses them.

A stencil's points are so close together that almost any lie stands out, and one false difference spoils a gradient.
"""

from __future__ import annotations

from collections import defaultdict, deque
from statistics import median_low

import numpy as np

from seedswarm.core.arrays import Floats
from seedswarm.core.rounds.round import Round

# A loss stands out if it is this many times as far from its stencil's median as half of them are.
# Without it, one run in five takes about three times as long after a single lie.
STANDS_OUT = 1000.0
# It must also be this many times further, by that measure, than any lately.
# Without it, a problem with a whole number takes 60% longer.
BEYOND_LATEST = 10.0
# "Lately" is in so many rounds.
LATEST_ROUNDS = 8

_Shape = tuple[int, int]
"""A stencil's `first` and `count`, which tell a gradient from a survey or a poll."""


class Outliers:
    """Learns how uneven honest stencils are, and picks out the units that are more so."""

    def __init__(self) -> None:
        self._latest: defaultdict[_Shape, deque[float]] = defaultdict(lambda: deque(maxlen=LATEST_ROUNDS))

    def find(self, round: Round, answers: list[Floats]) -> list[int]:
        """The units that hold a loss which stands out."""
        units = []
        for shape, start, ratios in _ratios(round, answers):
            limit = max(STANDS_OUT, BEYOND_LATEST * max(self._latest[shape], default=0.0))
            places = start + np.flatnonzero(ratios > limit)
            units += (round.parents + places // round.unit).tolist()
        return list(dict.fromkeys(units))

    def committed(self, round: Round, answers: list[Floats]) -> None:
        largest: dict[_Shape, float] = {}
        for shape, _, ratios in _ratios(round, answers):
            largest[shape] = max(largest.get(shape, 0.0), float(ratios.max()))
        for shape, ratio in largest.items():
            self._latest[shape].append(ratio)


def _ratios(round: Round, answers: list[Floats]) -> list[tuple[_Shape, int, Floats]]:
    """For each stencil: its shape, its first place, and each loss's distance from the median over the usual one."""
    if not (round.kind.is_precise and round.stencils):
        return []
    found: list[tuple[_Shape, int, Floats]] = []
    start, losses = round.sampled - round.first, round.table(answers)[0]
    for stencil in round.stencils:
        own = losses[start : start + stencil.count]
        if len(sound := own[np.isfinite(own)].tolist()) > 2:
            distances = np.where(np.isfinite(own), np.abs(own - median_low(sound)), 0.0)
            # Rounded losses often tie.
            usual = median_low(distances[distances > 0].tolist() or [1.0])
            with np.errstate(over="ignore"):
                found.append(((stencil.first, stencil.count), start, distances / usual))
        start += stencil.count
    return found
