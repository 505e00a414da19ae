"""`snake`: each generation grows one segment in a random direction, and searches for its signed length.

With `refit`, further generations go back over the earlier segments in turn and adjust their lengths.
"""

from __future__ import annotations

import math
from collections import deque
from itertools import pairwise
from statistics import median

import numpy as np

from seedswarm.core.arithmetic.moves import Move
from seedswarm.core.arrays import Floats
from seedswarm.core.chain.records import Record
from seedswarm.core.decoders.snake import POINTS, STEP, SnakeDecoder, SnakeSettings
from seedswarm.core.decoders.totals import RESOLUTION
from seedswarm.core.limits import MAX_SAMPLES, MAX_TOTAL
from seedswarm.core.rounds.kinds import Kind
from seedswarm.core.rounds.round import single
from seedswarm.search.rounds import Asking, parent_loss_and_gap
from seedswarm.search.strategies.overshoot import Overshoot
from seedswarm.search.strategies.search import ROUNDING, Search

# How much of the typical length each generation keeps.
MEMORY = 0.9
# Generations that find nothing look this many times closer and further in turn, up to this power of it.
SWEEP, SWEEP_POWERS = 4.0, 10
# The loss is noisy if, over the latest generations, two samples differ by this share of a step's effect.
NOISE_GENERATIONS, NOISY_SHARE = 16, 0.25
# The position may lie beyond a bound by this share of the longest length.
FREE_OVERSHOOT = 0.3
# A step is taken back if the loss then rises by this many times what two samples have lately differed by.
CLEAR_RISE = 2.0


class _TypicalLength:
    """Tracks the length around which the line search's points are placed, in integers of a total."""

    def __init__(self) -> None:
        self._length = 1 / RESOLUTION
        self._idle = 0

    @property
    def length(self) -> float:
        """The length to search around now.

        A step of no change may mean a plateau or a wall, so shorter and longer lengths are then tried in turn.
        """
        turn = self._idle % (2 * SWEEP_POWERS + 1)
        power = -((turn + 1) // 2) if turn % 2 else turn // 2
        return min(max(1.0, self._length * SWEEP**power), MAX_TOTAL)

    @property
    def is_far(self) -> bool:
        """Whether the sweep is beyond the lengths that last worked, where the loss need be no parabola."""
        return self.length > max(1.0, self._length)

    def learn(self, change: int) -> None:
        if change and self._idle:
            self._length = max(self.length, change)
        elif change:
            self._length = MEMORY * self.length + (1 - MEMORY) * change
        self._idle = 0 if change else self._idle + 1


class SnakeSearch(Search[SnakeSettings, SnakeDecoder]):
    def __init__(self, settings: SnakeSettings, decoder: SnakeDecoder, seed: int) -> None:
        super().__init__(settings, decoder, seed)
        # Re-fits are much shorter than new segments, and would stunt them.
        self._growing, self._refitting = _TypicalLength(), _TypicalLength()
        self._overshoot = Overshoot.of(decoder)
        self._refitted, self._may_rise = 0, False
        self._samples = settings.samples
        self._latest: deque[Record] = deque(maxlen=NOISE_GENERATIONS)

    def learn(self, record: Record) -> Move | None:
        grown = self.decoder.segments
        went_back = record.step == self._way_back(record.loss, record.gap)
        move = super().learn(record)
        # The way back inside the bounds may rightly lead uphill.
        self._may_rise = went_back or bool(self._overshoot and self._overshoot.beyond().any())
        if self._overshoot:
            self._overshoot.follow(move)
        segment, change = STEP.unpack(record.step)
        if segment < grown and not went_back:
            self._refitted = segment
        if self.settings.adapt and not went_back:
            (self._refitting if segment < grown else self._growing).learn(abs(change))
        self._latest.append(record)
        self._samples = max(self.settings.samples, self.settings.noisy_samples if self._is_noisy() else 0)
        return move

    def _is_noisy(self) -> bool:
        """Whether samples change the loss about as much as steps do. Rounding, or a small lie, does not."""
        changes = (abs(new.loss - old.loss) for old, new in pairwise(self._latest))
        gaps = sorted(record.gap for record in self._latest)
        return gaps[3 * len(gaps) // 4] > NOISY_SHARE * median([*filter(math.isfinite, changes)] or [0.0])

    def _segment(self) -> int:
        grown = self.decoder.segments
        if grown != self.settings.segments and self.generation % (self.settings.refit + 1) == 0:
            return grown
        # Backwards, since a turn that went forwards would chase the growing end and never come round.
        return (self._refitted - 1) % grown

    def _plan(self) -> tuple[int, int]:
        """Choose how many lengths and samples to ask for."""
        if self.settings.population != "auto":
            return self.settings.population, self._samples
        return POINTS, min(MAX_SAMPLES, max(self._samples, self.budget.evaluations // POINTS))

    def find(self) -> Asking[Record]:
        segment, (count, samples) = self._segment(), self._plan()
        resolution = self.decoder.resolution
        typical = self._refitting if segment < self.decoder.segments else self._growing
        points = tuple((0, single(rung * (typical.length * resolution))) for rung in _ladder(count))
        round = self._round(Kind.POINTS, segment, self.settings.sigma, count, samples, points=points)
        round, answers, evaluations = yield from self._ask(round)
        loss, gap = parent_loss_and_gap(round, answers)
        if way_back := self._way_back(loss, gap):
            return Record(way_back, loss, gap, evaluations)
        lengths, losses = np.array([length for _, length in round.points]), round.table(answers)
        costs = losses.mean(axis=0)
        if self._overshoot:
            beyond = self._overshoot.beyond(lengths[:, None] * self._overshoot.directions(segment, 0, 1))
            costs = costs + _penalties(lengths, costs, beyond)
        best = _best_length(lengths, costs, not typical.is_far) * _confidence(lengths, losses)
        length = self.decoder.length(segment)
        change = min(max(length + int(best / resolution), -MAX_TOTAL), MAX_TOTAL) - length
        return Record(STEP.pack(segment, change), loss, gap, evaluations)

    def retreat(self, loss: float) -> Record | None:
        way_back = self._way_back(loss, 0.0) if self.budget.strangers and not self.noisy else None
        return Record(way_back, loss, 0.0, 1) if way_back else None

    def _way_back(self, loss: float, gap: float) -> bytes | None:
        """The step that undoes the last, if that has clearly raised the loss. One false answer can choose a step."""
        if not self._latest or self._may_rise or self.settings.parent_samples < 2:
            return None
        last, noise = self._latest[-1], max(gap, *(record.gap for record in self._latest))
        segment, change = STEP.unpack(last.step)
        margin = max(CLEAR_RISE * noise, ROUNDING["float32"] * abs(last.loss))
        return STEP.pack(segment, -change) if change and last.loss + margin < loss < math.inf else None


def _penalties(lengths: Floats, losses: Floats, beyond: Floats) -> Floats:
    """What each point pays for lying so far `beyond` the bounds that no probe from there would feel them."""
    sound = losses[np.isfinite(losses)]
    usual = float(np.median(sound) - sound.min()) or float(np.ptp(sound)) or 1.0
    excess = np.maximum(np.abs(beyond) / np.abs(lengths).max() - FREE_OVERSHOOT, 0)
    return usual * np.square(excess).sum(axis=1)


def _confidence(lengths: Floats, losses: Floats) -> float:
    """The share of the slope at zero that the samples agree on. The rest of a length would only fit noise."""
    zero = int(np.abs(lengths).argmin())
    sides = losses[:, [zero - 1, zero + 1]]
    if len(losses) < 2 or not np.isfinite(sides).all():
        return 1.0
    slopes = sides[:, 1] - sides[:, 0]
    signal, noise = float(slopes.mean()) ** 2, float(slopes.var(ddof=1)) / len(slopes)
    return signal / (signal + noise) if noise else 1.0


def _ladder(count: int) -> list[float]:
    """Zero, and lengths on both sides from a quarter to four times the typical one, in order."""

    def side(rungs: int) -> list[float]:
        return [2.0] if rungs == 1 else [math.pow(16, i / (rungs - 1)) / 4 for i in range(rungs)]

    return [-rung for rung in reversed(side((count - 1) // 2))] + [0.0, *side(count // 2)]


def _best_length(lengths: Floats, losses: Floats, refine: bool) -> float:
    """The best point, which the parabola through its neighbours may `refine`. On a tie, the shortest."""
    best = int(np.lexsort((np.abs(lengths), losses))[0])
    if not (refine and 0 < best < len(lengths) - 1 and np.isfinite(losses[best - 1 : best + 2]).all()):
        return float(lengths[best])
    (a, b, c), (fa, fb, fc) = lengths[best - 1 : best + 2], losses[best - 1 : best + 2]
    left, right = (b - a) * (fb - fc), (b - c) * (fb - fa)
    return float(b - ((b - a) * left - (b - c) * right) / (2 * (left - right))) if left != right else float(b)
