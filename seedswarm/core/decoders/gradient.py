"""The settings and decoder of `gradient`. A step is a rate, and one coefficient for each direction."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
from pydantic import Field

from seedswarm.core.arithmetic.moves import Move, Optimizer, Walk
from seedswarm.core.chain.genesis import Description
from seedswarm.core.decoders import coefficients
from seedswarm.core.decoders.decoder import Decoder
from seedswarm.core.decoders.settings import FunctionTraits
from seedswarm.core.decoders.slopes import SlopeSettings
from seedswarm.core.limits import MAX_DIRECTIONS

FEW_PARAMETERS, MANY_PARAMETERS = 32, 1000


class GradientSettings(SlopeSettings):
    optimizer: Optimizer = "adam"
    beta2: float = Field(default=0.999, ge=0.5, le=0.999999)

    def defaults(self, description: Description) -> dict[str, Any]:
        count = description.count
        directions = 8 if count < 8 else 16 if count < 1000 else 32
        if self.noise_type.is_axis:
            directions = min(count, MAX_DIRECTIONS)
        elif self.probes == "backprop" and self.noise_type.sums_in_one_pass:
            # Further directions cost a byte each, and neither evaluations nor passes.
            directions = min(4096, max(directions, count // 4))
        return super().defaults(description) | {"population": max(2, directions * self.sides)}

    @classmethod
    def function_defaults(cls, function: FunctionTraits, given: Mapping[str, object]) -> dict[str, object]:
        """Choose defaults for a function in this process.

        `scripts/bench coco-evaluations --solver gradient` measures the ones for a function without noise.
        """
        defaults = super().function_defaults(function, given)
        if function.noisy or given.get("probes", defaults.get("probes")) == "backprop":
            return defaults
        # Probing each parameter then costs about what random directions do, and lets Adam find each one's scale.
        if few := function.count <= FEW_PARAMETERS and not {"noise", "population"} & given.keys():
            defaults["noise"] = "coordinate"
        # Where the size of the region is known, wide probes see past its nearest valleys.
        if (
            function.scaled
            and function.count <= MANY_PARAMETERS
            and not {"sigma", "learning_rate"} & given.keys()
        ):
            defaults |= {"sigma": 0.1, "momentum": 0.8}
            defaults |= {"learning_rate": 0.1, "beta2": 0.9} if few else {"learning_rate": 0.03}
        return defaults


class GradientDecoder(Decoder[GradientSettings]):
    reads = "noise", "optimizer", "momentum", "beta2", "weight_decay", "bits"

    def __init__(self, settings: GradientSettings, description: Description, seed: int) -> None:
        super().__init__(settings, description, seed)
        self.rule = Walk(settings.noise, settings.optimizer, settings.momentum, settings.beta2)
        self.most_directions = min(
            MAX_DIRECTIONS, description.count if settings.noise_type.is_axis else MAX_DIRECTIONS
        )
        self._fixed_width = settings.fixed_width(self.most_directions)
        self.max_step_bytes = coefficients.packed_bytes(
            self._fixed_width or self.most_directions, settings.bits
        )
        self._next_coordinate = 0
        self._powers = 1.0, 1.0

    @property
    def basis(self) -> int:
        """The basis of the next step's directions."""
        return self._next_coordinate if self.settings.noise_type.is_axis else self.generation

    def essentials(self) -> tuple[object, ...]:
        return *super().essentials(), self.settings.noise_type.is_axis and self._fixed_width

    def step_bytes(self, data: memoryview) -> int:
        return coefficients.length(data, self.settings.bits)

    def _decode(self, step: bytes) -> Move | None:
        rate, values = coefficients.unpack(step, self.settings.bits)
        basis = self.basis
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
