"""Tries long moves of one coordinate at a time from the best point.

Where parameters hardly interact, that leaves a local minimum far sooner than moving them all at once does.
"""

from __future__ import annotations

import struct

import numpy as np

from seedswarm.core.arrays import Floats
from seedswarm.core.decoders.cma.decoder import CmaDecoder
from seedswarm.core.decoders.cma.steps import Shift
from seedswarm.core.rounds.stencils import BEST, FIRST_MOVABLE, Stencil
from seedswarm.search.strategies.cma import places
from seedswarm.search.strategies.cma.choices import Choices
from seedswarm.search.strategies.cma.requests import Finding, Request, Requesting, along_axes, singles

BASE = FIRST_MOVABLE + 1
# A move is at most this share of a large change.
LONGEST = 0.7
# Its length is drawn evenly on a logarithmic scale, down to this share.
# With only the longest, 256 workers take three times the turns on Rastrigin's function.
SHORTEST = 0.02
# A generation moves each coordinate at most so many times.
MOST_SWEEPS = 16

MEMO = struct.Struct("<Hd")
"""The evaluations, and the lowest loss."""


def find(decoder: CmaDecoder, evaluations: int) -> Requesting[Finding]:
    """Try so many moves, spread evenly over the axes, and offer the lowest. A choice moves to any other."""
    rng, best, grains = (
        np.random.default_rng([decoder.seed, decoder.generation, BASE]),
        decoder.best,
        decoder.grains,
    )
    axes = np.flatnonzero(decoder.high > decoder.low)
    shape = min(-(-evaluations // max(1, len(axes))), MOST_SWEEPS), decoder.count
    moves = places.usual_spreads(decoder) * SHORTEST * (LONGEST / SHORTEST) ** rng.random(shape)
    moves[:, grains > 0] = np.ceil(moves[:, grains > 0] / grains[grains > 0]) * grains[grains > 0]
    moves *= rng.choice([-1, 1], shape)
    moves = singles(np.where(decoder.confined(best + moves) == best + moves, moves, -moves))
    others = Choices(decoder).moves(best, rng)[: len(moves)]
    moves *= ~decoder.unordered
    moves[: len(others)] += singles(others)
    moves[-1, rng.permutation(axes)[: max(0, len(moves) * len(axes) - evaluations)]] = 0
    stencils = along_axes(moves)
    losses, _, _ = yield Request(stencils or (Stencil(BEST),))
    vector = np.zeros(decoder.count)
    if stencils:
        place = np.flatnonzero(moves)[losses.argmin()]
        vector[place % decoder.count] = moves.flat[place]
    return Finding(
        float(losses.min()), shift=Shift(BASE, BEST, vector), memo=MEMO.pack(len(losses), losses.min())
    )


def with_point(findings: list[Finding], decoder: CmaDecoder, loss: float, place: Floats) -> list[Finding]:
    """Offer a point whose loss is known, in the scan's place."""
    others = [each for each in findings if not (each.shift and each.shift.target == BASE)]
    shift = Shift(BASE, BEST, singles(place - decoder.best))
    return [*others, Finding(loss, shift=shift, memo=MEMO.pack(0, loss))]
