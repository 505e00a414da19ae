"""`gradient`: estimate the gradient along fresh directions, and descend.

The estimate is that of Salimans et al., "Evolution strategies as a scalable alternative to reinforcement
learning", 2017. A step is the rate and one coefficient a direction; the optimiser runs on the nodes.
"""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from pydantic import Field

from seedswarm.chain.genesis import Description
from seedswarm.chain.records import Record
from seedswarm.limits import MAX_DIRECTIONS
from seedswarm.parameters.updates import Move, Optimizer, Walk
from seedswarm.search.strategies import coefficients
from seedswarm.search.strategies.base import Asking, Budget, bounded
from seedswarm.search.strategies.slopes import SlopeSettings, SlopeStrategy


class GradientSettings(SlopeSettings):
    optimizer: Optimizer = "adam"
    beta2: float = Field(default=0.999, ge=0.5, le=0.999999)

    def defaults(self, description: Description) -> dict[str, Any]:
        count = description.count
        directions = 8 if count < 8 else 16 if count < 1000 else 32
        if self.noise == "coordinate":
            directions = min(count, MAX_DIRECTIONS)
        elif self.probes == "backprop" and self.noise == "walsh":
            # Further directions cost a byte each, and neither evaluations nor passes.
            directions = min(4096, max(directions, count // 4))
        return super().defaults(description) | {"population": max(2, directions * self.sides)}


class Gradient(SlopeStrategy[GradientSettings]):
    settings_type = GradientSettings

    def __init__(self, settings: GradientSettings, description: Description, seed: int) -> None:
        super().__init__(settings, description, seed)
        self.rule = Walk(settings.noise, settings.optimizer, settings.momentum, settings.beta2)
        self._most = min(
            MAX_DIRECTIONS, description.count if settings.noise == "coordinate" else MAX_DIRECTIONS
        )
        widest = self._most if settings.population == "auto" else self._plan(Budget(), self._most)[0]
        self.max_step_bytes = coefficients.packed_bytes(widest, settings.bits)
        self._fixed_width = 0 if settings.population == "auto" else widest
        self._next_coordinate = 0
        self._powers = 1.0, 1.0

    def _basis(self) -> int:
        return self._next_coordinate if self.settings.noise == "coordinate" else self.generation

    def step_bytes(self, data: memoryview) -> int:
        return coefficients.length(data, self.settings.bits)

    def _read(self, step: bytes) -> Move | None:
        rate, values = coefficients.unpack(step, self.settings.bits)
        basis = self._basis()
        self._next_coordinate = (basis + (len(values) or self._fixed_width or 1)) % self.description.count
        if not np.count_nonzero(values):
            return None
        keep = max(0.0, 1 - rate * self.settings.weight_decay)
        return Move(basis, 0, values, rate * self._correction(), keep)

    def _correction(self) -> float:
        """Adam's bias correction (Kingma and Ba, 2015, end of section 2), with powers taken by products."""
        first, second = self._powers[0] * self.settings.momentum, self._powers[1] * self.settings.beta2
        self._powers = first, second
        return math.sqrt(1 - second) / (1 - first) if self.settings.optimizer == "adam" else 1.0

    def search(self, budget: Budget) -> Asking[Record]:
        useful = self._most if self._fixed_width else min(self._most, 2 * self.description.count)
        found = yield from self._measure(self._basis(), 0, useful, budget)
        values, _ = coefficients.quantise(found.descent, self.settings.bits)
        return found.record(coefficients.pack(bounded(self._rate()), values, self.settings.bits))
