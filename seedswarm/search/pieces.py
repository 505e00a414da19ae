"""Divides a lease's units into the pieces that a node's workers take, one at a time."""

from __future__ import annotations

from typing import NamedTuple

from seedswarm.search.rounds import Kind, Round


class Piece(NamedTuple):
    """The results from `start` to `stop` of one unit."""

    unit: int
    start: int
    stop: int


def pieces(round: Round, units: list[int], workers: int, batched: bool) -> list[Piece]:
    """Divide units so that so many workers end together. With one worker, units stay whole.

    An objective that takes batches is given whole units for as long as every worker can have one.
    """
    whole = (
        len(units)
        if workers == 1 or round.kind is Kind.GRADIENT
        else batched * (len(units) // workers * workers)
    )
    found = [Piece(unit, 0, round.results(unit)) for unit in units[:whole]]
    for unit in units[whole:]:
        count = round.results(unit)
        rows = -(-count // workers) if batched else 1
        found += [Piece(unit, start, min(start + rows, count)) for start in range(0, count, rows)]
    return found
