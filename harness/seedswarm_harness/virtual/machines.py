"""Honest machines that compute a loss differently: by rounding, glitches, true noise or an outage."""

from __future__ import annotations

import math
import random
from collections.abc import Callable
from typing import Any

import numpy as np

from seedswarm.core.arrays import Floats
from seedswarm.core.rounds.projections import sum_of_squares

Flaw = Callable[[float], float]
"""Turns the true loss into the one that a machine gets."""

FLOAT32_EPSILON = 2.0**-23


class FlawedObjective:
    """An objective as one machine computes it."""

    def __init__(self, objective: Any, *flaws: Flaw) -> None:
        self._objective, self._flaws = objective, flaws

    def loss(self, params: Floats, sample: int) -> float:
        return self._flawed(float(self._objective.loss(params, sample)))

    def residuals(self, params: Floats, sample: int) -> Floats:
        """The residuals, each with an error of its own, which together give the flawed loss."""
        residuals = self._objective.residuals(params, sample)
        if (loss := sum_of_squares(residuals)) == (flawed := self._flawed(loss)):
            return residuals
        rng = np.random.default_rng(abs(hash(flawed)))
        residuals = residuals * (1 + (flawed / loss - 1) * rng.normal(size=len(residuals)))
        return residuals * math.sqrt(abs(flawed) / sum_of_squares(residuals))

    def _flawed(self, loss: float) -> float:
        for flaw in self._flaws:
            loss = flaw(loss)
        return loss

    def gradient(self, params: Floats, sample: int) -> Floats:
        return self._objective.gradient(params, sample)


class Recorder(FlawedObjective):
    """An objective that keeps the losses that its machine has found."""

    def __init__(self, objective: Any) -> None:
        super().__init__(objective)
        self._losses: dict[bytes, list[float]] = {}

    def loss(self, params: Floats, sample: int) -> float:
        loss = super().loss(params, sample)
        self._losses.setdefault(params.tobytes(), []).append(loss)
        return loss

    def bears_out(self, params: Floats, loss: float) -> bool:
        """Whether a loss could be the mean of some that were found at these parameters."""
        found = self._losses.get(params.tobytes(), [math.nan])
        return min(found) - math.ulp(loss) <= loss <= max(found) + math.ulp(loss)


def rounding(rng: random.Random) -> Flaw:
    """An error of up to eight float32 roundings."""
    return lambda loss: loss * (1 + rng.uniform(-8, 8) * FLOAT32_EPSILON)


def coarse_rounding(rng: random.Random, share: float = 0.02) -> Flaw:
    """An error of up to `share` that repeats on this machine alone, as half precision gives."""
    phase = rng.uniform(0, math.tau)
    return lambda loss: loss * (1 + share * math.sin(phase + math.frexp(loss)[0] * 1e9))


def glitches(rng: random.Random, rate: float = 0.002) -> Flaw:
    """A large error in a share `rate` of the calls."""
    return lambda loss: loss * (1 + abs(rng.gauss(0, 0.5))) if rng.random() < rate else loss


def true_noise(rng: random.Random, size: float = 0.002) -> Flaw:
    """An error of about a share `size` of the loss, heavy-tailed and independent of the sample."""
    return lambda loss: loss * (1 + rng.gauss(0, size) / rng.uniform(0.05, 1) ** 0.5)


def outages(is_down: Callable[[], bool]) -> Flaw:
    """A failure of every call while `is_down` is true."""

    def flaw(loss: float) -> float:
        if is_down():
            raise OSError("the data's drive is not there")
        return loss

    return flaw
