"""Opens the search of a problem with choices: looks over the whole box, and then ever nearer to the lowest points.

Which choice is best depends on the other parameters, and such losses are often flat far from their minimum. A descent
from the start would see neither. New points are drawn around low ones, as widely as those lie apart, as in Socha and
Dorigo, "Ant colony optimization for continuous domains", 2008.
"""

from __future__ import annotations

import math
import struct
from bisect import insort_left
from typing import NamedTuple

import numpy as np

from seedswarm.core.arrays import Floats, Integers
from seedswarm.core.decoders.cma.decoder import CmaDecoder
from seedswarm.core.decoders.cma.steps import Shift
from seedswarm.core.limits import MAX_STENCILS
from seedswarm.core.rounds.stencils import BEST
from seedswarm.search.strategies.cma import descents, places
from seedswarm.search.strategies.cma.choices import Choices, continuous, held
from seedswarm.search.strategies.cma.requests import Finding, Requesting, singles

BASE = descents.BASES.stop
# So many points lie anywhere, or one for each value of the longest choice.
WIDE_POINTS = 20
# Over so many more, the search narrows to one combination of choices.
NARROWING_POINTS = 70
# The combinations that the narrowing begins with. With one, the gap to the lowest loss is about 40% wider.
COMBINATIONS = 4
# New points are drawn around so many of the lowest that have one combination.
LEADERS = 6
# Their spread is at least this share of a large change, and ten times that at first. So a lone leader has neighbours.
NARROWEST = 0.01
# A round counts as at most so many points, so that many workers still have several rounds to learn from. Without
# that, 32 workers leave a gap that is 38% wider.
ROUND_POINTS = 16
# A generation has rounds until it has so many points, since each one evaluates its parent again if that has moved.
GENERATION_POINTS = 12
# Where no parameter is continuous, a point that has been tried is drawn again up to so many times.
MOST_DRAWS = 50
# Only so many of the lowest points are kept.
MOST_KEPT = 1024

_HEADER = struct.Struct("<H")
"""The points that a generation counts as. Its lowest points follow."""


class _Tried(NamedTuple):
    loss: float
    point: Floats
    values: tuple[int, ...]


class Exploring:
    """Keeps the points that it has tried, the lowest first."""

    def __init__(self, decoder: CmaDecoder) -> None:
        self._decoder, self._choices = decoder, Choices(decoder)
        self._tried: list[_Tried] = []
        self._spent = 0
        self._wide = int(self._choices.counts.max(initial=WIDE_POINTS))
        # With residuals, a whole descent for each choice costs less.
        has_fits = decoder.description.residuals and continuous(decoder).any()
        self._end = self._wide + NARROWING_POINTS if decoder.unordered.any() and not has_fits else 0
        self._row = np.dtype([("loss", "<f8"), ("point", "<f4", (decoder.count,))])

    @property
    def is_due(self) -> bool:
        return self._spent < self._end

    def find(self, workers: int) -> Requesting[Finding]:
        """Try some points, a round for each turn, and offer the lowest."""
        decoder, tried, spent = self._decoder, list(self._tried), self._spent
        rng = np.random.default_rng([decoder.seed, decoder.generation, BASE])
        new: list[_Tried] = []
        while len(new) < GENERATION_POINTS:
            if not (points := self._draw(min(workers, MAX_STENCILS), tried, spent, rng)):
                # All have been tried. A generation must still evaluate something.
                spent = max(spent, self._end)
                if new:
                    break
                points = [decoder.best]
            losses, *_ = yield places.request(decoder, points)
            for loss, point in zip(losses.tolist(), points, strict=True):
                new.append(self._keep(tried, loss, point))
            spent += min(len(points), ROUND_POINTS)
        new.sort(key=lambda each: each.loss)
        room = (decoder.longest_step - decoder.max_step_bytes) // self._row.itemsize
        rows = np.array([(each.loss, each.point) for each in new[:room]], self._row)
        memo = _HEADER.pack(spent - self._spent) + rows.tobytes()
        return Finding(new[0].loss, shift=Shift(BASE, BEST, singles(new[0].point - decoder.best)), memo=memo)

    def learn(self, memo: bytes, parent: float) -> float:
        """Take in a generation's points and its `parent`'s loss, and return the points' lowest loss."""
        if self._decoder.generation == 1:
            self._keep(self._tried, parent, np.zeros(self._decoder.count))
        rows = np.frombuffer(memo, self._row, offset=_HEADER.size)
        self._spent += _HEADER.unpack_from(memo)[0]
        for row in rows:
            self._keep(self._tried, float(row["loss"]), row["point"].astype(np.float64))
        del self._tried[MOST_KEPT:]
        return float(rows["loss"][0])

    def forget_below(self, known: float) -> None:
        """Forget any loss below the lowest that is `known`."""
        self._tried = [each for each in self._tried if each.loss >= known or known == math.inf]

    def _keep(self, tried: list[_Tried], loss: float, point: Floats) -> _Tried:
        """Put a point before any others with its loss, so that the search drifts across a plateau."""
        insort_left(tried, found := _Tried(loss, point, self._choices.key(point)), key=lambda each: each.loss)
        return found

    def _draw(self, count: int, tried: list[_Tried], spent: int, rng: np.random.Generator) -> list[Floats]:
        """So many points, or as many new ones as can be found."""
        points: list[Floats] = []
        decoder, choices = self._decoder, self._choices
        values = [each.values for each in tried]
        sound = [each for each in tried if each.loss < math.inf]
        seen = None if continuous(decoder).any() else {self._cell(each.point) for each in tried}
        progress = min(1.0, (spent - self._wide) / NARROWING_POINTS)
        while len(points) < count:
            for draw in range(MOST_DRAWS):
                if progress < 0 or not sound or draw >= MOST_DRAWS // 2:
                    point = places.anywhere(decoder, rng)
                    point = (
                        choices.drawn(point, rng)
                        if draw
                        else choices.placed(point, self._rarest(values, rng))
                    )
                else:
                    point = self._near(sound, progress, rng)
                point = decoder.confined(point)
                if seen is None or self._cell(point) not in seen:
                    break
            else:
                break
            points.append(point)
            values.append(choices.key(point))
            if seen is not None:
                seen.add(self._cell(point))
        return points

    def _cell(self, point: Floats) -> tuple[float, ...]:
        """What tells a point from others, where no parameter is continuous."""
        whole = ~held(self._decoder)
        return (*self._choices.key(point), *np.rint(point[whole] / self._decoder.grains[whole]).tolist())

    def _rarest(self, values: list[tuple[int, ...]], rng: np.random.Generator) -> Integers:
        """For each choice, one of the values that have been tried least."""
        counts = self._choices.counts
        columns = np.array(values, np.int64).reshape(len(values), len(counts)).T
        tries = (np.bincount(column, minlength=count) for column, count in zip(columns, counts, strict=True))
        return np.array([np.argmin(each + rng.random(len(each))) for each in tries], np.int64)

    def _near(self, tried: list[_Tried], progress: float, rng: np.random.Generator) -> Floats:
        """A point near one of the leaders of a good combination of choices. Now and then it has another choice."""
        decoder, choices, moving = self._decoder, self._choices, ~held(self._decoder)
        combinations = list(dict.fromkeys(each.values for each in tried))
        left = math.ceil(min(len(combinations), COMBINATIONS) * (1 - progress))
        values = combinations[int(left * rng.random() ** 1.5)]
        leaders = np.array([each.point for each in tried if each.values == values][:LEADERS])
        point = leaders[int(len(leaders) * rng.random() ** 2)]
        if len(leaders) < 3:
            leaders = np.array([each.point for each in tried[:LEADERS]])
        least = NARROWEST * 10 ** (1 - progress) * places.usual_spreads(decoder)
        apart = np.abs(leaders - point).sum(axis=0) / max(1, len(leaders) - 1)
        move = np.maximum(apart, least) * rng.normal(size=decoder.count)
        point = choices.placed(point + move * moving, np.array(values, np.int64))
        # A choice changes less often than the other parameters do, since they must then be fitted again.
        if rng.random() * (len(values) + 2 * moving.sum()) < len(values):
            point = choices.changed(point, rng)
        return point
