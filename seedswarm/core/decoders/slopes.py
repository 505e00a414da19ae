"""The settings that `gradient` and `subspace` share."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import Any, Literal

from pydantic import Field

from seedswarm.core.chain.genesis import Description
from seedswarm.core.decoders.coefficients import Bits, Shaping
from seedswarm.core.decoders.settings import FunctionTraits, Samples, Settings, Size, bounded, first_size
from seedswarm.core.errors import UserError
from seedswarm.core.limits import MAX_DIRECTIONS


class SizeSettings(Settings):
    adapt: bool = True
    schedule: Literal["constant", "linear", "cosine", "exponential"] = "constant"
    schedule_generations: int = Field(default=1000, ge=1)
    schedule_end: float = Field(default=0.1, gt=0, le=1)
    warmup: int = Field(default=0, ge=0)

    def scheduled(self, generation: int) -> float:
        done, end = min(1.0, generation / self.schedule_generations), self.schedule_end
        factor = {
            "constant": 1.0,
            "linear": 1 + (end - 1) * done,
            "cosine": end + (1 - end) * (1 + math.cos(math.pi * done)) / 2,
            "exponential": math.pow(end, done),
        }[self.schedule]
        return factor * min(1.0, (generation + 1) / (self.warmup + 1))


class SlopeSettings(SizeSettings):
    learning_rate: Size = 0.02
    probes: Literal["mirrored", "one-sided", "slopes", "backprop"] = "mirrored"
    samples: Samples = 1
    shaping: Shaping = "rank"
    bits: Bits = 8
    momentum: float = Field(default=0.9, ge=0, le=0.9999)
    weight_decay: float = Field(default=0.0, ge=0)
    elite: float = Field(default=1.0, gt=0, le=1)
    """The share of the directions, those with the lowest losses, that a step follows."""

    @property
    def sides(self) -> int:
        """How much of the population one direction takes."""
        return 2 if self.probes in ("mirrored", "slopes") else 1

    @property
    def uses_gradient(self) -> bool:
        return self.probes == "backprop"

    def fixed_width(self, most: int) -> int:
        """The directions of a step, if the population is fixed, and otherwise 0."""
        return 0 if self.population == "auto" else min(self.population // self.sides, most)

    @classmethod
    def function_defaults(cls, function: FunctionTraits, given: Mapping[str, object]) -> dict[str, object]:
        return super().function_defaults(function, given) | (
            {"probes": "backprop"} if function.has_gradient else {}
        )

    def defaults(self, description: Description) -> dict[str, Any]:
        rate = self.given("learning_rate", first_size(description, self.noise))
        return {"learning_rate": rate, "sigma": bounded(rate / 10)}

    def check(self, description: Description) -> None:
        if self.uses_gradient and "gradient" not in description.offers:
            raise UserError('strategy.probes = "backprop" needs an objective with a `gradient` method')
        if self.elite < 1 and self.probes != "mirrored":
            raise UserError('strategy.elite needs probes = "mirrored"')
        if self.population == "auto":
            return
        if self.population % self.sides:
            raise UserError(f"strategy.population = {self.population} should be even: probes come in pairs")
        if self.population // self.sides > MAX_DIRECTIONS:
            raise UserError(f"strategy.population = {self.population} is over {MAX_DIRECTIONS:,} directions")
