"""The half of a strategy that asks for rounds and makes the next record. It may improve in any release."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Generator
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Generic, TypeVar

import numpy as np

from seedswarm.chain.records import Record
from seedswarm.errors import ObjectiveError
from seedswarm.limits import (
    MAX_DIRECTIONS,
    MAX_FAILED_ROUNDS,
    MAX_UNITS,
)
from seedswarm.parameters.moves import Move
from seedswarm.search.rounds import FLOAT32_MAX, Kind, Round, single
from seedswarm.search.strategies.decoder import Decoder
from seedswarm.search.strategies.settings import Settings, bounded
from seedswarm.util.arrays import Floats

# Two samples of a loss that differ by no more than this share of it show no noise.
ROUNDING = {"float64": 1e-9, "float32": 1e-5}

_T = TypeVar("_T")
Asking = Generator[Round, list[Floats], _T]
"""Yields rounds, is sent each one's answers in the order of its units, and returns a result."""


@dataclass(frozen=True)
class Budget:
    """What the swarm can do in a generation. With a fixed population, it changes no answer."""

    evaluations: int = 0
    directions: int = MAX_DIRECTIONS
    """How many one-byte coefficients the links carry in good time."""
    workers: int = 1
    """How many evaluations are worth asking for at once."""
    slow_workers: int = 0
    """How many workers there are, if evaluations are slow. A unit is no batch while some of those would be idle."""
    repeats: bool = False
    """Whether the loss has shown that it does not depend on the sample."""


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

    @abstractmethod
    def find(self) -> Asking[Record]:
        """Find the next record, within `budget`."""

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
        """Build a first round. Its units are small enough to share out evenly, and large enough to batch."""
        # Unless they share one, units have samples of their own.
        same_answers = self.budget.repeats or changes.get("shared", True)
        if kind in (Kind.GRADIENT, Kind.BALLOT):
            unit = width
        elif self.decoder.description.batched:
            unit = max(4, -(-width // 256))
            if self.budget.slow_workers and same_answers:
                unit = min(unit, -(-width * samples // self.budget.slow_workers))
        else:
            unit = -(-width // 512)
        unit = max(self.settings.unit or unit, -(-width // max(1, MAX_UNITS // samples)))
        usual = {"number": 0, "first": 0, "parents": self.settings.parent_samples, "shared": True}
        shape = {"kind": kind, "basis": basis, "sigma": single(bounded(sigma)), "width": width, "unit": unit}
        fields: dict[str, Any] = {
            **usual,
            **shape,
            "samples": samples,
            "reference": self._reference,
            **changes,
        }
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
            # One-sided probes may all point into the region that fails, however long they are.
            kind = Kind.PAIRS if round.kind is Kind.SIDES else round.kind
            sigma = single(bounded(round.sigma * factor))
            round = replace(round, number=attempt, kind=kind, sigma=sigma, points=points)
        raise ObjectiveError(f"every evaluation failed, {MAX_FAILED_ROUNDS} rounds in a row")


def all_failed(round: Round, answers: list[Floats]) -> bool:
    """Whether no probe of a round succeeded."""
    table = round.table(answers)
    if round.kind is Kind.SLOPES:
        return bool(np.isnan(table).all())
    return not np.isfinite(table[:, 1::2] if round.kind is Kind.BALLOT else table).any()


def parent_loss_and_gap(round: Round, answers: list[Floats]) -> tuple[float, float]:
    """The `loss` and `gap` of a record."""
    losses = [float(answer[0]) for answer in answers[: round.parents] if math.isfinite(answer[0])]
    if not losses:
        return math.inf, 0.0
    gap = min(abs(losses[0] - losses[-1]), FLOAT32_MAX)
    # Adding zero turns −0.0 into 0.0, as SQLite would.
    return losses[0] + sum((loss - losses[0]) / len(losses) for loss in losses) + 0.0, single(gap)
