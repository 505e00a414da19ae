"""Polls the neighbours of the best point, once the other searches have come to rest there."""

from __future__ import annotations

import math

import numpy as np

from seedswarm.core.decoders.cma.decoder import CmaDecoder
from seedswarm.core.decoders.cma.steps import Shift
from seedswarm.core.rounds.stencils import BEST, FIRST_MOVABLE, Stencil
from seedswarm.search.convergence import TOLERANCE
from seedswarm.search.neighbours import ROUNDING, SMALLEST, Poll
from seedswarm.search.strategies.cma.choices import Choices, held
from seedswarm.search.strategies.cma.requests import Finding, Request, Requesting, along_axes, singles

BASE = FIRST_MOVABLE
_IS_MINIMUM, _IS_BEATEN = b"\1", b"\0"


def is_minimum(memo: bytes) -> bool:
    return memo == _IS_MINIMUM


def find(decoder: CmaDecoder, disagreement: float) -> Requesting[Finding]:
    """Look for a clearly better neighbour. Machines differ by `disagreement`, as a share of the loss."""
    best, count, moving = decoder.best, decoder.count, ~held(decoder)
    sizes = np.maximum(np.abs(best), SMALLEST * decoder.sizes)
    room = np.abs(np.column_stack([decoder.high, decoder.low]) - best[:, None]).ravel() * moving.repeat(2)
    tolerance = max(decoder.settings.tolerance, TOLERANCE, 2 * disagreement)
    poll = Poll(sizes, decoder.grains, room, tolerance, decoder.description.dtype)
    # Where nothing can change, that still evaluates the point, as a generation must.
    asks_choices = decoder.unordered.any() or not moving.any()
    if asks_choices and (finding := (yield from _other_choices(decoder, 2 * disagreement))):
        return finding
    lowest, vector = math.inf, np.zeros(count)
    for sides, lengths in poll.tries() if moving.any() else ():
        moves = np.zeros((2, count))
        moves[sides % 2, sides // 2] = singles(poll.moves(sides, lengths)) * moving[sides // 2]
        values, parent, _ = yield Request(along_axes(moves))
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


def _other_choices(decoder: CmaDecoder, tolerance: float) -> Requesting[Finding | None]:
    """Try every other value of each choice. None if the best point is as low as any, within a share of its loss."""
    moves = singles(Choices(decoder).moves(decoder.best, np.random.default_rng([decoder.seed, BASE])))
    losses, parent, _ = yield Request(along_axes(moves) or (Stencil(BEST),))
    if parent == math.inf:
        return Finding(math.inf, memo=_IS_BEATEN)
    if not moves.any() or parent - losses.min() <= max(tolerance, ROUNDING) * abs(parent):
        return None
    place, vector = np.flatnonzero(moves)[losses.argmin()], np.zeros(decoder.count)
    vector[place % decoder.count] = moves.flat[place]
    return Finding(float(losses.min()), shift=Shift(BASE, BEST, vector), memo=_IS_BEATEN)
