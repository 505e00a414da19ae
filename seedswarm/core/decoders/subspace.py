"""The settings and decoder of `subspace`. A step changes the coefficients of some fixed random directions."""

from __future__ import annotations

import math
from typing import Any, ClassVar

import numpy as np
from pydantic import Field

from seedswarm.core.arithmetic.moves import Move, Span
from seedswarm.core.arrays import Integers
from seedswarm.core.chain.genesis import Description
from seedswarm.core.decoders import coefficients
from seedswarm.core.decoders.slopes import SlopeSettings
from seedswarm.core.decoders.totals import RESOLUTION, TotalsDecoder, check_totals
from seedswarm.core.limits import MAX_DIRECTIONS, MAX_TOTAL

# With fewer parameters a coefficient than this, walsh directions lose rank.
WALSH_FROM_PARAMETERS = 16


class SubspaceSettings(SlopeSettings):
    dimensions: int = Field(default=256, ge=1, le=MAX_DIRECTIONS)

    uses_geometry: ClassVar[bool] = True

    def defaults(self, description: Description) -> dict[str, Any]:
        k = self.given("dimensions", min(self.dimensions, 2 * description.count))
        return super().defaults(description) | {
            "dimensions": k,
            "population": max(2, k * self.sides),
            "noise": "walsh" if description.count >= WALSH_FROM_PARAMETERS * k else "gaussian",
            # A step of signs cannot remember how fast it was going.
            "momentum": 0.0 if self.bits == 1 else self.momentum,
        }


class SubspaceDecoder(TotalsDecoder[SubspaceSettings]):
    reads = "noise", "dimensions", "learning_rate", "bits"
    offers_checkpoints = True

    def __init__(self, settings: SubspaceSettings, description: Description, seed: int) -> None:
        super().__init__(settings, description, seed)
        # So that `learning_rate` is the RMS step of a parameter, as it is for `gradient`.
        overlap = 1 if settings.noise_type.is_axis else settings.dimensions
        self.rule = Span(settings.noise, settings.learning_rate * RESOLUTION / math.sqrt(overlap))
        self.max_step_bytes = 2 + coefficients.packed_bytes(settings.dimensions, settings.bits)
        self.totals = np.zeros(settings.dimensions, np.int64)

    def step_bytes(self, data: memoryview) -> int:
        return 2 + coefficients.length(data[2:], self.settings.bits)

    def unpack(self, step: bytes) -> tuple[int, float, Integers]:
        """A step's first direction, what one integer of it is worth, and its integers."""
        return int.from_bytes(step[:2], "little"), *coefficients.unpack(step[2:], self.settings.bits)

    def _decode(self, step: bytes) -> Move | None:
        first, size, values = self.unpack(step)
        block = slice(first, first + len(values))
        if block.stop > len(self.totals) or size * np.abs(values).max(initial=0) > 2 * MAX_TOTAL:
            raise ValueError("a step leaves the subspace")
        changes = np.rint(values * size).astype(np.int64)
        check_totals(self.totals[block] + changes)
        self.totals[block] += changes
        return Move(0, first, changes) if changes.any() else None

    def _moves(self, totals: Integers) -> list[Move]:
        if len(totals) != len(self.totals):
            raise ValueError(f"there are {len(totals)} totals for {len(self.totals)} dimensions")
        return [Move(0, 0, totals)]
