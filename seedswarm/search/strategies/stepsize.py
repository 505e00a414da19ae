"""The step size: a schedule, times a factor that follows the parent's loss."""

from __future__ import annotations

import math

from seedswarm.core.chain.records import Record
from seedswarm.core.decoders.settings import bounded
from seedswarm.core.decoders.slopes import SizeSettings

GROW, SHRINK = 1.1, 0.7
# A change in the loss counts when it is this many times the RMS gap between two samples.
GATE = 3.0
MEMORY = 0.9
# So many changes may pass the gate by chance, while the gap is known from few samples.
FALSE_JUMPS = 3
MAX_REACH = 2.0**20
# Changes that the noise hides are judged over windows of generations, the first of this length.
WINDOW = 16
# A window without progress shrinks the step and lengthens the next, so the step falls like a power of
# time, as stochastic approximation needs, and never geometrically.
LENGTHEN = 1.5
# Progress between windows counts when it is this many standard errors.
TREND_GATE = 2.0
# The growth after a window whose progress kept this share of its pace, at this many times the gate.
HURRY, STEADY, CLEAR = 2.0, 0.9, 3.0


class Trend:
    """Compares the mean loss of each window of generations with that of the one before."""

    def __init__(self) -> None:
        self._length = float(WINDOW)
        self._losses: list[float] = []
        self._mean = self._progress = math.nan
        self.felt = False
        """Whether steps have ever changed the loss by more than its noise."""

    def learn(self, loss: float, gap: float) -> float:
        """Take one loss, and return a factor for the step size. `gap` is the RMS difference between two samples."""
        self._losses.append(loss)
        if len(self._losses) < self._length:
            return 1.0
        mean = sum(loss / len(self._losses) for loss in self._losses)
        gate = TREND_GATE * gap / math.sqrt(2 * len(self._losses))
        progress, before = self._mean - mean, self._progress
        self._losses, self._mean, self._progress = [], mean, progress
        # Twice the gate, because this is asked at every window and a false yes is final.
        self.felt |= abs(progress) > 2 * gate
        if progress < gate:
            self._length *= LENGTHEN
            # Steps that were never felt may be too small rather than too large.
            return SHRINK if self.felt else 1.0
        # Progress that does not slow down is held back by the step, not by the noise.
        return HURRY if progress > STEADY * before > CLEAR * gate else 1.0


class StepSize:
    """Adapts the step size, and the probes' reach, to the losses in the records."""

    def __init__(self, settings: SizeSettings) -> None:
        self._settings = settings
        self.adapted = 1.0
        self.reach = 1.0
        """A factor that widens the probes, but not the step, while they find no difference."""
        self._loss = math.nan
        self._gap_squares = self._weight = 0.0
        self._jumps = 0
        self._stepped = False
        self._trend = Trend()

    def factor(self, generation: int) -> float:
        return self.adapted * self._settings.scheduled(generation)

    def learn(self, record: Record, moved: bool) -> None:
        if not self._settings.adapt:
            return
        self.reach = max(1.0, self.reach / 2) if moved else min(MAX_REACH, self.reach * 2)
        self._gap_squares = MEMORY * self._gap_squares + record.gap**2
        self._weight = MEMORY * self._weight + 1
        gap = math.sqrt(self._gap_squares / self._weight)
        change, self._loss = record.loss - self._loss, record.loss
        if abs(change) > GATE * gap:
            self._jumps += 1
            self._trend.felt |= self._jumps > FALSE_JUMPS
            self.adapted = bounded(self.adapted * (GROW if change < 0 else SHRINK))
        elif self._stepped and change == 0 and not gap:
            # A step that changes nothing has been sent into a bound, by probes that reach past the minimum.
            self.adapted = bounded(self.adapted * SHRINK)
        elif moved and gap and math.isfinite(change):
            self.adapted = bounded(self.adapted * self._trend.learn(record.loss, gap))
        self._stepped = moved and self.reach == 1
