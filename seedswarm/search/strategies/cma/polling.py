"""The generation in which `cma`, having come to rest, polls the neighbours of its best point."""

from __future__ import annotations

import math
import struct
from collections.abc import Callable, Generator

import numpy as np

from seedswarm.core.arrays import Floats
from seedswarm.core.decoders.cma import steps
from seedswarm.core.decoders.cma.decoder import FROM_BEST, CmaDecoder
from seedswarm.core.decoders.cma.steps import Jump
from seedswarm.core.rounds.kinds import FLOAT32_MAX, Kind
from seedswarm.core.rounds.round import Round, single
from seedswarm.search.convergence import TOLERANCE
from seedswarm.search.neighbours import SMALLEST, Poll
from seedswarm.search.strategies.cma.quasi_newton import Ask

_MEMO = struct.Struct("<B?")
"""The poll's mark, and whether the point had no better neighbour."""
MARK = 2


def is_minimum(step: Jump) -> bool:
    return step.memo == _MEMO.pack(MARK, True)


def find(
    decoder: CmaDecoder, ask: Ask, parent: Callable[[], float]
) -> Generator[Round, list[Floats], tuple[Jump, float]]:
    """The step to the best neighbour, and its loss. `parent` gives the point's own loss, after the first round."""
    best, count = decoder.best, decoder.count
    sizes = np.maximum(np.abs(best), SMALLEST * decoder.sizes)
    room = np.abs(np.column_stack([decoder.high, decoder.low]) - best[:, None]).ravel()
    tolerance = max(decoder.settings.tolerance, TOLERANCE)
    poll = Poll(sizes, decoder.grains, room, tolerance, decoder.description.dtype)
    lowest, vector, is_beaten = math.inf, np.zeros(count), False
    for sides, lengths in poll.tries():
        moves, losses = poll.moves(sides, lengths).astype(np.float32), np.empty(len(sides))
        for part in (sides % 2 == 0, sides % 2 == 1):
            if len(axes := sides[part] // 2):
                # A round moves each of a range of axes in turn, by its entry in the vector.
                entries = np.zeros(count)
                entries[axes] = moves[part]
                first, width = int(axes[0]), int(axes[-1] - axes[0]) + 1
                round, changes = yield from ask(
                    Kind.SIDES, FROM_BEST, width, first=first + 1, vector=tuple(entries.tolist())
                )
                if parent() == math.inf:
                    return Jump(steps.FROM_BEST, 0.0, vector, None, _MEMO.pack(MARK, False)), math.inf
                # The parent's difference from the reference is rounded like the others', so that equal losses stay so.
                own = single(min(max(parent() - round.reference, -FLOAT32_MAX), FLOAT32_MAX))
                losses[part] = parent() + (changes[axes - first] - own)
        if losses[place := int(losses.argmin())] < lowest:
            lowest, vector = float(losses[place]), np.zeros(count)
            vector[sides[place] // 2] = moves[place]
        if is_beaten := poll.finds_better(sides, lengths, losses, parent()):
            break
    # A gain that is only rounding is not worth leaving a point whose loss is known.
    memo = _MEMO.pack(MARK, not is_beaten)
    return Jump(steps.FROM_BEST, float(is_beaten), vector, None, memo), lowest if is_beaten else math.inf
