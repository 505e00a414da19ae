"""Divides a lease's units into the pieces that a node's workers take, one at a time."""

from __future__ import annotations

from typing import NamedTuple

from seedswarm.core.rounds.round import Round


class Piece(NamedTuple):
    """The results from `start` to `stop` of one unit."""

    unit: int
    start: int
    stop: int


def pieces(round: Round, units: list[int], workers: int, batched: bool) -> list[Piece]:
    """Divide units so that so many workers end together. With one worker, units stay whole.

    An objective that takes batches may be no quicker over a smaller one, so its units are cut only for workers that
    would otherwise have none.
    """
    probes = [unit for unit in units if unit >= round.parents]
    left_over, found = len(probes) % workers, []
    for place, unit in enumerate(probes):
        rows = count = round.results(unit)
        if workers > 1 and round.cost(unit) == count and not (batched and place < len(probes) - left_over):
            rows = -(-count // (workers // left_over)) if batched else 1
        found += [Piece(unit, start, min(start + rows, count)) for start in range(0, count, rows)]
    return found + [Piece(unit, 0, 1) for unit in units if unit < round.parents]
