"""What `gradient` and `subspace` share: measuring the slope of the loss along many directions."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any, TypeVar

import numpy as np

from seedswarm.core.arithmetic.moves import Move
from seedswarm.core.arrays import Floats
from seedswarm.core.chain.records import Record
from seedswarm.core.decoders.coefficients import shape
from seedswarm.core.decoders.decoder import Decoder
from seedswarm.core.decoders.slopes import SlopeSettings
from seedswarm.core.limits import MAX_SAMPLES, MAX_UNITS
from seedswarm.core.rounds.kinds import Kind
from seedswarm.core.rounds.round import Round
from seedswarm.search.rounds import Asking, Budget, parent_loss_and_gap
from seedswarm.search.strategies.search import Search
from seedswarm.search.strategies.stepsize import StepSize

_KINDS = {"mirrored": Kind.PAIRS, "one-sided": Kind.SIDES, "slopes": Kind.SLOPES, "backprop": Kind.GRADIENT}
FEWEST_AUTO_DIRECTIONS = 16
# With fewer units for each worker, leases cannot end together.
UNITS_A_WORKER = 16


@dataclass(frozen=True)
class Measurement:
    """What one round of probes found: a way downhill, and the measurements for its record."""

    descent: Floats
    """For each direction, how much to go along it; only the proportions mean anything."""
    loss: float
    gap: float
    evaluations: int

    def record(self, step: bytes) -> Record:
        return Record(step, self.loss, self.gap, self.evaluations)


S = TypeVar("S", bound=SlopeSettings)
D = TypeVar("D", bound=Decoder[Any])


class SlopeSearch(Search[S, D]):
    """A search that measures slopes along many directions, and adapts its step size."""

    def __init__(self, settings: S, decoder: D, seed: int) -> None:
        super().__init__(settings, decoder, seed)
        self._size = StepSize(settings)
        # One sample cannot show noise, so it is assumed.
        self.noisy |= settings.parent_samples < 2

    def learn(self, record: Record) -> Move | None:
        move = super().learn(record)
        self._size.learn(record, moved=move is not None)
        return move

    def succeed(self, before: Search[Any, Any]) -> None:
        super().succeed(before)
        if isinstance(before, SlopeSearch) and self.settings.adapt:
            self._size.adapted = before._size.adapted

    def _factor(self) -> float:
        return self._size.factor(self.first + self.generation)

    def _rate(self) -> float:
        return self.settings.learning_rate * self._factor()

    def _plan(self, budget: Budget, most: int) -> tuple[int, int]:
        """Choose how many directions and samples to ask for.

        "auto" adds useful directions while they fit the links, and then samples.
        """
        settings = self.settings
        if width := settings.fixed_width(most):
            return width, settings.samples
        carried = min(most, max(FEWEST_AUTO_DIRECTIONS, budget.directions * 8 // settings.bits))
        # Without noise, a second sample would only evaluate the same points again.
        most_samples = MAX_SAMPLES if self.noisy or not self.generation else settings.samples
        if settings.probes == "backprop":
            return carried, min(most_samples, max(settings.samples, budget.evaluations))
        affordable = budget.evaluations // settings.sides
        # Where the links are the limit, a narrower step on one more sample leaves no node idle.
        repeats = min(most_samples, max(settings.samples, -(-affordable // carried) if carried < most else 1))
        width = min(carried, max(FEWEST_AUTO_DIRECTIONS, affordable // repeats))
        return width, min(most_samples, max(settings.samples, affordable // width))

    def _measure(self, basis: int, first: int, most: int) -> Asking[Measurement]:
        width, samples = self._plan(self.budget, most)
        kind = _KINDS[self.settings.probes]
        sigma = self.settings.sigma * self._factor() * self._size.reach
        round = self._round(kind, basis, sigma, width, samples, first=first, shared=kind is Kind.SIDES)
        if kind is Kind.SIDES:
            round = replace(round, parents=max(round.parents, samples))
        if self.settings.population == "auto" and not self.settings.unit and kind is not Kind.GRADIENT:
            units = min(UNITS_A_WORKER * self.budget.workers, MAX_UNITS // 2)
            round = replace(round, unit=min(round.unit, -(-width * samples // units)))
        round, answers, evaluations = yield from self._ask(round)
        slopes = _mean_slopes(_differences(round, answers))
        if self.settings.elite < 1:
            # As in Mania, Guy and Recht, "Simple random search provides a competitive approach to RL", 2018.
            lowest = round.table(answers).mean(axis=0).reshape(-1, 2).min(axis=1)
            slopes[lowest.argsort(kind="stable")[max(1, int(self.settings.elite * width)) :]] = 0
        descent = -shape(slopes, self.settings.shaping)
        return Measurement(descent, *parent_loss_and_gap(round, answers), evaluations)


def _differences(round: Round, answers: list[Floats]) -> Floats:
    """The difference in loss along each direction, one row a sample.

    An infinity says which side failed, and NaN that nothing is known.
    """
    table = round.table(answers)
    with np.errstate(invalid="ignore", over="ignore"):
        if round.kind is Kind.PAIRS:
            return table[:, 0::2] - table[:, 1::2]
        if round.kind is Kind.SIDES:
            parents = np.concatenate(answers[: round.samples]) - round.reference
            # Rounded like the probes, so that equal losses give no slope.
            return table - parents.astype(np.float32)[:, None]
    return np.where(np.isinf(table), np.nan, table) if round.kind is Kind.GRADIENT else table


def _mean_slopes(differences: Floats) -> Floats:
    """Average the slopes over the samples.

    A failed side counts as the steepest sound slope, so that the search turns away from it.
    """
    sound = np.isfinite(differences)
    if not sound.all():
        steepest = float(np.abs(differences[sound]).max(initial=0)) or 1.0
        differences = np.nan_to_num(differences, nan=0.0, posinf=steepest, neginf=-steepest)
    return differences.mean(axis=0)
