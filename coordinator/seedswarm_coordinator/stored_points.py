"""Turns the rounds that a run's folder keeps back into points, for `history --points` and for the page."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Any

from seedswarm.core.arithmetic.space import Space
from seedswarm.core.arrays import Floats
from seedswarm.core.history.replay import Replay
from seedswarm.core.rounds.evaluator import Evaluator
from seedswarm.storage.stored_chain import StoredChain
from seedswarm_coordinator.closed_rounds import ClosedRound

UNKNOWN_ERROR = "it failed, and the cause was not kept"

Place = tuple[int, ...]
"""An evaluation's generation, round, unit and row."""


@dataclass(frozen=True)
class Point:
    """One evaluation that a step has used."""

    place: Place
    loss: float
    """Infinite if it failed, and NaN if its answer did not say."""
    node: str
    sides: tuple[Floats, ...]
    """Its parameters, or the two sets that were compared. It is empty without a space."""

    def error(self, errors: dict[Place, str]) -> str:
        """Why it failed, from the `errors` that the folder keeps. Empty if it did not."""
        error = errors.get(self.place)
        return error or (UNKNOWN_ERROR if math.isinf(self.loss) or error == "" else "")


class _Recorder:
    """Stands in for an objective, and writes down the candidates that it is asked about."""

    def __init__(self, grains: Any) -> None:
        self.grains = grains
        self.seen: list[tuple[Floats, ...]] = []

    def loss(self, params: Floats, sample: int) -> float:
        self.seen.append((params.copy(),))
        return 0.0

    def rescale(self, values: Floats) -> None:
        pass

    def compare(self, a: Floats, b: Floats, sample: int) -> float:
        self.seen.append((a.copy(), b.copy()))
        return 0.0


class PointReader:
    """Replays a chain, and gives the points of its rounds, which must come in order. `space` is the last stage's."""

    def __init__(self, chain: StoredChain, space: Space | None) -> None:
        self._chain, last = chain, chain.amendment_at(chain.generation)
        self.replay = Replay(chain.genesis, space, last=last) if space else None

    def advance(self, generation: int) -> None:
        if self.replay:
            self.replay.apply(self._chain.steps(self.replay.generation, generation))

    def points(self, closed: ClosedRound, units: Iterable[int], grains: Any = None) -> Iterator[Point]:
        """The points of some units. `grains` is the objective's own method, which the sides of a match depend on."""
        round, recorder, replay = replace(closed.round, projections=0), _Recorder(grains), self.replay
        self.advance(round.generation)
        evaluator = Evaluator(recorder, replay.parameters) if replay else None
        for unit in units:
            recorder.seen.clear()
            if replay and evaluator:
                evaluator.results(round, unit, replay.decoder.locate(closed.round, unit))
            for row, loss in enumerate(closed.losses(unit).tolist()):
                place = round.generation, round.number, unit, row
                yield Point(place, loss, closed.nodes[unit], recorder.seen[row] if replay else ())


def evaluated_units(closed: ClosedRound) -> list[int]:
    """The units that have points of their own: a gradient's do not, nor those whose points were known already."""
    round = closed.round
    units = range(round.parents if round.kind.method == "gradient" else round.units)
    return [unit for unit in units if closed.nodes[unit]]
