"""The half of a strategy that asks for rounds and makes the next record. It may improve in any release."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from dataclasses import replace
from typing import Any, ClassVar, Generic, TypeVar

from seedswarm.core.arithmetic.moves import Move
from seedswarm.core.arrays import Floats
from seedswarm.core.chain.records import Record
from seedswarm.core.decoders.decoder import Decoder
from seedswarm.core.decoders.settings import Settings, bounded
from seedswarm.core.errors import ObjectiveError
from seedswarm.core.limits import MAX_FAILED_ROUNDS, MAX_LEASE_VALUES, MAX_UNITS
from seedswarm.core.rounds.kinds import Kind
from seedswarm.core.rounds.round import Round, single
from seedswarm.search.error_bars import ErrorBars
from seedswarm.search.rounds import Asking, Budget, all_failed, parent_loss_and_gap, unit_width

# Two samples of a loss that differ by no more than this share of it show no noise.
ROUNDING = {"float64": 1e-9, "float32": 1e-5}


S = TypeVar("S", bound=Settings)
D = TypeVar("D", bound=Decoder[Any])


class Search(ABC, Generic[S, D]):
    """Finds each generation's record, by asking for rounds. It runs on the coordinator.

    All its state follows from the records. `find` may be dropped at any point, so it changes nothing.
    """

    judges_convergence: ClassVar[bool] = False

    def __init__(self, settings: S, decoder: D, seed: int) -> None:
        self.converged = ""
        """Why there is nothing more to gain, if the last record showed that. The search can go on all the same."""
        self.retracts = False
        """Whether the last record took back a loss that had been confirmed, and so any convergence on it."""
        geometry = decoder.description.geometry
        self.noisy = bool(geometry and geometry.noisy)
        """Whether the loss depends on the sample: the objective says so, or a record has shown it."""
        self.settings, self.decoder, self.seed = settings, decoder, seed
        self.first = 0
        """The run's generation at which this stage began. `generation` counts from there."""
        self.budget = Budget()
        """That of the open generation."""
        self._reference = 0.0

    @property
    def generation(self) -> int:
        return self.decoder.generation

    @property
    def most_workers(self) -> float:
        """How many workers it can keep busy, if `population` is "auto"."""
        return math.inf

    @property
    def is_provisional(self) -> bool:
        """Whether a step may move the parameters to a point on the word of one node."""
        return False

    @property
    def error_bar_evaluations(self) -> int:
        """What to keep for `error_bars`. It is none unless there are residuals, and a minimum is found."""
        return 0

    @abstractmethod
    def find(self) -> Asking[Record]:
        """Find the next record, within `budget`."""

    def retreat(self, loss: float) -> Record | None:
        """The record that takes back a false claim, if the parameters' true `loss` shows one."""
        return None

    def error_bars(
        self, centre: Floats | None = None, most_evaluations: float = math.inf
    ) -> Asking[ErrorBars | None]:
        """Measure the error bars at some coordinates, or else at the parameters. None if there are none to give."""
        yield from ()
        return None

    def learn(self, record: Record) -> Move | None:
        """Decode a record's step and learn from it. A malformed one raises ValueError, and changes nothing."""
        move = self.decoder.advance(record.step)
        if math.isfinite(record.loss):
            self._reference = record.loss
        self.noisy |= self._shows_noise(record)
        return move

    def succeed(self, before: Search[Any, Any]) -> None:
        """Take over what the search of the stage before has learnt of the same objective."""
        self._reference = before._reference
        self.noisy |= before.noisy

    def _shows_noise(self, record: Record) -> bool:
        return record.gap > ROUNDING[self.decoder.description.dtype] * abs(record.loss)

    def _round(self, kind: Kind, basis: int, sigma: float, width: int, samples: int, **changes: Any) -> Round:
        """Build a generation's first round."""
        # Unless they share one, units have samples of their own.
        same_answers = self.budget.repeats or changes.get("shared", True)
        unit = unit_width(kind, width, self.decoder.description.batched)
        if self.budget.slow_workers and same_answers and not kind.prefers_one_unit:
            unit = min(unit, -(-width * samples // self.budget.slow_workers))
        unit = max(self.settings.unit or unit, -(-width // max(1, MAX_UNITS // samples)))
        if projections := changes.get("projections"):
            unit = min(unit, MAX_LEASE_VALUES // (projections + 2))
        usual = {"number": 0, "first": 0, "parents": self.settings.parent_samples, "shared": True}
        shape = {"kind": kind, "basis": basis, "sigma": single(bounded(sigma)), "width": width, "unit": unit}
        fields: dict[str, Any] = usual | shape | {"samples": samples, "reference": self._reference} | changes
        return Round(self.seed, self.first + self.generation, **fields)

    def _ask(self, round: Round, resize: bool = True) -> Asking[tuple[Round, list[Floats], int]]:
        """Ask until some probe succeeds. Returns the round that did, its answers, and the evaluations spent.

        Each try has fresh samples. It looks closer if the parent is sound, and further away if it is not.
        """
        evaluations = 0
        for attempt in range(1, MAX_FAILED_ROUNDS + 1):
            answers = yield round
            evaluations += round.evaluations
            if not all_failed(round, answers):
                return round, answers, evaluations
            sound = not round.parents or math.isfinite(parent_loss_and_gap(round, answers)[0])
            factor = (0.125 if sound else 4.0) if resize else 1.0
            points = tuple((index, single(length * factor)) for index, length in round.points)
            sigma = single(bounded(round.sigma * factor))
            kind = round.kind.after_failure()
            round = replace(round, number=attempt, kind=kind, sigma=sigma, points=points)
        raise ObjectiveError(f"every evaluation failed, {MAX_FAILED_ROUNDS} rounds in a row")
