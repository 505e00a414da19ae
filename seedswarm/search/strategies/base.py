"""What every strategy is: settings, a reader of steps, and a search that makes the next record."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Generator
from dataclasses import dataclass, replace
from functools import partial
from typing import Annotated, Any, ClassVar, Generic, Literal, Self, TypeVar

import numpy as np
from pydantic import Field, field_validator

from seedswarm.chain.genesis import Description
from seedswarm.chain.records import Record
from seedswarm.errors import ObjectiveError
from seedswarm.limits import (
    MAX_DIRECTIONS,
    MAX_FAILED_ROUNDS,
    MAX_SAMPLES,
    MAX_STEP_SIZE,
    MAX_UNITS,
    MIN_STEP_SIZE,
)
from seedswarm.parameters.noise.reference import Noise
from seedswarm.parameters.updates import Move, Rule
from seedswarm.search.rounds import FLOAT32_MAX, Kind, Round, single
from seedswarm.util.arrays import Floats
from seedswarm.util.settings import Table

Size = Annotated[float, Field(ge=MIN_STEP_SIZE, le=MAX_STEP_SIZE)]
Samples = Annotated[int, Field(ge=1, le=MAX_SAMPLES)]

_T = TypeVar("_T")
Asking = Generator[Round, list[Floats], _T]
"""Yields rounds, is sent each one's answers in the order of its units, and returns a result."""


class Settings(Table):
    """A `[strategy]` table. The defaults here are placeholders wherever `defaults` has a value."""

    use: str
    population: int | Literal["auto"] = 32
    noise: Noise = "walsh"
    sigma: Size = 0.01
    unit: int | None = Field(default=None, ge=1, le=MAX_DIRECTIONS)
    parent_samples: Samples = 2

    populations: ClassVar[range] = range(2, 2 * MAX_DIRECTIONS + 1)

    @field_validator("population", mode="before")
    @classmethod
    def _check_population(cls, value: object) -> object:
        if value != "auto" and (type(value) is not int or value not in cls.populations):
            raise ValueError(
                f'{value!r:.40} should be {cls.populations[0]} to {cls.populations[-1]:,}, or "auto"'
            )
        return value

    def defaults(self, description: Description) -> dict[str, Any]:
        """Values that depend on the problem or on other settings."""
        return {}

    def check(self, description: Description) -> None:
        """Raise UserError for settings that do not go together."""

    def given(self, key: str, otherwise: _T) -> _T:
        return getattr(self, key) if key in self.model_fields_set else otherwise

    def resolved(self, description: Description) -> Self:
        """These settings with every default filled in."""
        settings = self.read(self.defaults(description) | self.model_dump(exclude_unset=True), "strategy")
        settings.check(description)
        return settings


@dataclass(frozen=True)
class Budget:
    """What the swarm can do in a generation. Only `population = "auto"` looks at it."""

    evaluations: int = 0
    directions: int = MAX_DIRECTIONS
    """How many one-byte coefficients the links carry in good time."""
    workers: int = 1
    """How many units it can evaluate at once."""


def first_size(description: Description) -> float:
    """The default step of one parameter. In a large model, this makes the whole step one unit long."""
    return min(0.02, float(f"{1 / math.sqrt(description.count):.2g}"))


def bounded(size: float) -> float:
    return min(max(size, MIN_STEP_SIZE), MAX_STEP_SIZE)


S = TypeVar("S", bound=Settings)


class Strategy(ABC, Generic[S]):
    """`advance` must be exact: nodes and model files use it. `learn` and `search` run on the coordinator.

    All state follows from the records. `search` may be dropped at any point, so it changes nothing.
    """

    settings_type: ClassVar[type[Settings]]
    rule: Rule
    max_step_bytes: int

    def __init__(self, settings: S, description: Description, seed: int) -> None:
        self.settings, self.description, self.seed = settings, description, seed
        self.generation = 0
        self._reference = 0.0

    @abstractmethod
    def step_bytes(self, data: memoryview) -> int:
        """The length of the step with which `data` begins."""

    @abstractmethod
    def _read(self, step: bytes) -> Move | None:
        """Decode the next step, or raise ValueError before changing anything."""

    @abstractmethod
    def search(self, budget: Budget) -> Asking[Record]:
        """Find the next record."""

    def advance(self, step: bytes) -> Move | None:
        """Pass the next step and return its move, if it moves. Raises ValueError for a malformed one."""
        if not 0 < len(step) <= self.max_step_bytes or len(step) != self.step_bytes(memoryview(step)):
            raise ValueError(f"the step of generation {self.generation + 1} has the wrong length")
        move = self._read(step)
        self.generation += 1
        return move

    def learn(self, record: Record) -> Move | None:
        """`advance`, and take in the record's notes."""
        move = self.advance(record.step)
        if math.isfinite(record.loss):
            self._reference = record.loss
        return move

    def _round(self, kind: Kind, basis: int, sigma: float, width: int, samples: int, **changes: Any) -> Round:
        """A first round. Its units are small enough to share out evenly, and large enough to batch."""
        if kind in (Kind.GRADIENT, Kind.BALLOT):
            unit = width
        elif "losses" in self.description.offers:
            unit = max(4, -(-width // 256))
        else:
            unit = -(-width // 512)
        unit = max(self.settings.unit or unit, -(-width // max(1, MAX_UNITS // samples)))
        start = partial(Round, self.seed, self.generation, 0, kind, basis, single(bounded(sigma)), 0, width)
        return replace(start(unit, samples, self.settings.parent_samples, True, self._reference), **changes)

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
            factor = (0.125 if math.isfinite(parent_notes(round, answers)[0]) else 4.0) if resize else 1.0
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


def parent_notes(round: Round, answers: list[Floats]) -> tuple[float, float]:
    """The `loss` and `gap` of a record."""
    losses = [float(answer[0]) for answer in answers[: round.parents] if math.isfinite(answer[0])]
    if not losses:
        return math.inf, 0.0
    gap = min(abs(losses[0] - losses[-1]), FLOAT32_MAX)
    # Adding zero turns −0.0 into 0.0, as SQLite would.
    return losses[0] + sum((loss - losses[0]) / len(losses) for loss in losses) + 0.0, single(gap)
