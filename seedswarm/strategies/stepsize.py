"""The step size: a schedule, times a factor that follows the parent's loss."""

from __future__ import annotations

import math
from typing import Literal

from pydantic import Field

from seedswarm.chain import Record
from seedswarm.strategies.base import Settings, bounded

GROW, SHRINK = 1.1, 0.7
# A change in the loss counts when it is this many times the RMS gap between two samples.
GATE = 3.0
MEMORY = 0.9
MAX_REACH = 2.0**20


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


class StepSize:
    def __init__(self, settings: SizeSettings) -> None:
        self._settings = settings
        self._factor = 1.0
        self.reach = 1.0
        """Widens the probes, but not the step, while they find no difference."""
        self._loss = math.nan
        self._gap_squares = self._weight = 0.0

    def factor(self, generation: int) -> float:
        return self._factor * self._settings.scheduled(generation)

    def learn(self, record: Record, moved: bool) -> None:
        if not self._settings.adapt:
            return
        self.reach = max(1.0, self.reach / 2) if moved else min(MAX_REACH, self.reach * 2)
        self._gap_squares = MEMORY * self._gap_squares + record.gap**2
        self._weight = MEMORY * self._weight + 1
        change = record.loss - self._loss
        if abs(change) > GATE * math.sqrt(self._gap_squares / self._weight):
            self._factor = bounded(self._factor * (GROW if change < 0 else SHRINK))
        self._loss = record.loss
