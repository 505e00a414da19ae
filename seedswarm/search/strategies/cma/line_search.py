"""Searches along a descent's path, where workers are too few to take finite differences at every trial point."""

from __future__ import annotations

import math
from collections.abc import Callable

from seedswarm.core.rounds.stencils import Stencil
from seedswarm.search.strategies.cma.requests import Request, Requesting

# The most rounds of one search. With one, a smooth problem takes eight times the evaluations.
ROUNDS = 6
# The most points that are tried at once. Each pair doubles the range of their lengths.
MOST_BREADTH = 7
# A further point must promise this share of what has been gained.
# Without it, a smooth problem takes 21% more evaluations.
WORTH_A_POINT = 0.1


def search_line(
    point: Callable[[float], Stencil], loss: float, slope: float, workers: int, least: float = 0.0
) -> Requesting[tuple[float, float]]:
    """The best share of the step that was found, which is zero if none was better, and its loss."""
    losses, guess, breadth = {0.0: loss}, 1.0, min(workers, MOST_BREADTH)
    for _ in range(ROUNDS):
        shares = {guess * 2.0 ** ((place + 1) // 2 * (-1) ** place) for place in range(breadth)}
        if not (new := sorted(share for share in shares - losses.keys() if share > least)):
            break
        reply = yield Request(tuple(map(point, new)))
        losses |= dict(zip(new, reply.values.tolist(), strict=True))
        changes = {share: each - loss for share, each in losses.items()}
        if not (guess := _next_length(changes, slope)):
            break
    best = min(losses, key=lambda share: (losses[share], share))
    return best, losses[best]


def _next_length(tried: dict[float, float], slope: float) -> float:
    """The lowest point of a parabola through what is known, or zero if that promises too little."""
    lengths = sorted(tried)
    place = min(range(len(lengths)), key=lambda place: tried[lengths[place]])
    best, gain = lengths[place], -tried[lengths[place]]
    if 0 < place < len(lengths) - 1 and math.isfinite(tried[lengths[place + 1]] + tried[lengths[place - 1]]):
        before, after = lengths[place - 1], lengths[place + 1]
        left, right = (-gain - tried[before]) / (best - before), (tried[after] + gain) / (after - best)
        bend = (right - left) / (after - before)
        lowest = (before + best) / 2 - left / (2 * bend) if bend > 0 else best
    elif place and place < len(lengths) - 1:
        return 0.0
    else:
        known = lengths[max(place, 1)]
        bend = (tried[known] - slope * known) / (known * known)
        lowest = -slope / (2 * bend) if bend > 0 else math.inf
        if not place:
            return min(max(lowest, known * (1e-3 if math.isfinite(bend) else 0.03)), known / 2)
        if lowest > 2 * best:
            return min(lowest, 16 * best)
    return lowest if bend * (lowest - best) ** 2 > WORTH_A_POINT * gain else 0.0
