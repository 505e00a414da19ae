"""The settings and decoder of `snake`. A step changes the length of one segment, along direction 0 of its basis."""

from __future__ import annotations

import struct
from typing import Any, ClassVar

import numpy as np
from pydantic import Field

from seedswarm.core.arithmetic.moves import Move, Span
from seedswarm.core.arrays import Integers
from seedswarm.core.chain.genesis import Description
from seedswarm.core.decoders.settings import Samples, Settings, first_size
from seedswarm.core.decoders.totals import RESOLUTION, TotalsDecoder
from seedswarm.core.limits import MAX_CHILDREN, MAX_GENERATIONS, MAX_TOTAL

STEP = struct.Struct("<Iq")

POINTS = 7


class SnakeSettings(Settings):
    samples: Samples = 1
    noisy_samples: Samples = 8
    """The least `samples` while the parent's loss is seen to depend on the sample."""
    refit: int = Field(default=0, ge=0, le=1000)
    """Generations of re-fitting after each one of growth."""
    segments: int | None = Field(default=None, ge=1, le=MAX_GENERATIONS)
    """At this length the snake stops growing, and only re-fits."""
    adapt: bool = True

    populations: ClassVar[range] = range(3, MAX_CHILDREN + 1)
    uses_geometry: ClassVar[bool] = True

    def defaults(self, description: Description) -> dict[str, Any]:
        return {
            "population": POINTS,
            "noise": "gaussian",
            "sigma": first_size(description, self.noise),
            "noisy_samples": self.given("samples", self.noisy_samples),
        }


class SnakeDecoder(TotalsDecoder[SnakeSettings]):
    reads = "noise", "sigma"
    max_step_bytes = STEP.size

    def __init__(self, settings: SnakeSettings, description: Description, seed: int) -> None:
        super().__init__(settings, description, seed)
        self.resolution = settings.sigma * RESOLUTION
        self.rule = Span(settings.noise, self.resolution)
        self._lengths: list[int] = []

    @property
    def totals(self) -> Integers:
        return np.array(self._lengths, np.int64)

    @totals.setter
    def totals(self, totals: Integers) -> None:
        self._lengths = totals.tolist()

    @property
    def segments(self) -> int:
        return len(self._lengths)

    def length(self, segment: int) -> int:
        return self._lengths[segment] if segment < len(self._lengths) else 0

    def step_bytes(self, data: memoryview) -> int:
        return STEP.size

    def _decode(self, step: bytes) -> Move | None:
        segment, change = STEP.unpack(step)
        if segment > len(self._lengths) or abs(self.length(segment) + change) > MAX_TOTAL:
            raise ValueError("a step names a segment or a length out of range")
        if segment == len(self._lengths):
            self._lengths.append(0)
        self._lengths[segment] += change
        return Move(segment, 0, np.array([change], np.int64)) if change else None

    def _moves(self, totals: Integers) -> list[Move]:
        return [
            Move(segment, 0, totals[segment : segment + 1]) for segment in np.flatnonzero(totals).tolist()
        ]
