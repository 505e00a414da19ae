"""Polls the neighbours of the best point, once the other searches have come to rest there."""

from __future__ import annotations

import math

import numpy as np

from seedswarm.core.decoders.cma.decoder import CmaDecoder
from seedswarm.core.decoders.cma.steps import Shift
from seedswarm.core.rounds.stencils import BEST, FIRST_MOVABLE
from seedswarm.search.convergence import TOLERANCE
from seedswarm.search.neighbours import SMALLEST, Poll
from seedswarm.search.strategies.cma.requests import Finding, Request, Requesting, along_axes, singles

BASE = FIRST_MOVABLE
_IS_MINIMUM, _IS_BEATEN = b"\1", b"\0"


def is_minimum(memo: bytes) -> bool:
    return memo == _IS_MINIMUM


def find(decoder: CmaDecoder, disagreement: float) -> Requesting[Finding]:
    """Look for a clearly better neighbour. Machines differ by `disagreement`, as a share of the loss."""
    best, count = decoder.best, decoder.count
    sizes = np.maximum(np.abs(best), SMALLEST * decoder.sizes)
    room = np.abs(np.column_stack([decoder.high, decoder.low]) - best[:, None]).ravel()
    tolerance = max(decoder.settings.tolerance, TOLERANCE, 2 * disagreement)
    poll = Poll(sizes, decoder.grains, room, tolerance, decoder.description.dtype)
    lowest, vector = math.inf, np.zeros(count)
    for sides, lengths in poll.tries():
        moves = np.zeros((2, count))
        moves[sides % 2, sides // 2] = singles(poll.moves(sides, lengths))
        values, parent = yield Request(along_axes(moves))
        if parent == math.inf:
            return Finding(math.inf, memo=_IS_BEATEN)
        losses = np.full((2, count), parent)
        losses[moves != 0] = values
        if losses.min() < lowest:
            lowest, vector = float(losses.min()), np.zeros(count)
            vector[losses.argmin() % count] = moves.flat[losses.argmin()]
        if poll.finds_better(sides, lengths, losses[sides % 2, sides // 2], parent):
            return Finding(lowest, shift=Shift(BASE, BEST, vector), memo=_IS_BEATEN)
    # A gain that is only rounding is not worth leaving a point whose loss is known.
    return Finding(math.inf, shift=Shift(BASE, BEST, np.zeros(count)), memo=_IS_MINIMUM)
