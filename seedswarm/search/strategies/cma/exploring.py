"""Opens the search of a problem with choices: looks over the whole box, and then ever nearer to the lowest points.

Which choice is best depends on the other parameters, and such losses are often flat far from their minimum. A descent
from the start would see neither. New points are drawn around low ones, as widely as those lie apart, as in Socha and
Dorigo, "Ant colony optimization for continuous domains", 2008.
"""

from __future__ import annotations

import math
import struct
from bisect import insort_left
from enum import IntEnum
from typing import NamedTuple

import numpy as np

from seedswarm.core.arrays import Floats, Integers
from seedswarm.core.decoders.cma.decoder import CmaDecoder
from seedswarm.core.decoders.cma.steps import Shift
from seedswarm.core.limits import MAX_STENCILS
from seedswarm.core.rounds.stencils import BEST
from seedswarm.search.neighbours import ROUNDING
from seedswarm.search.strategies.cma import descents, places
from seedswarm.search.strategies.cma.choices import Choices, continuous, held
from seedswarm.search.strategies.cma.requests import Finding, Requesting, singles

BASE = descents.BASES.stop
# So many points lie anywhere in the box, or one for each value of the longest choice if that is more.
WIDE_POINTS = 20
# Over so many more, the search narrows from a few combinations of choices to one.
NARROWING_POINTS = 70
# On a stepped loss, where descents see no slope, it goes on for so many more.
STEPPED_POINTS = 130
# A round counts as at most so many of those, since its points cannot learn from each other.
ROUND_POINTS = 16
# A generation has rounds until it has so many points, since each new best point costs one more evaluation.
GENERATION_POINTS = 12
# The combinations of choices that the narrowing begins with.
COMBINATIONS = 4
# New points are drawn around so many of the lowest that have one combination.
LEADERS = 6
# Their spread is at most this share of a large change.
WIDEST = 0.3
# It is at least this share, and ten times that when the narrowing begins.
NARROWEST = 0.01
# A whole number's spread is at least this share of one.
WHOLE_SPREAD = 0.35
# This share of the points move by the difference of two leaders, which follows a valley.
VALLEY_SHARE = 0.3
# The others leave this share of the coordinates as they are.
KEPT_SHARE = 0.3
# The loss is stepped if a change of this share of each parameter's size leaves it the same.
NUDGE = 1e-4
# Where no parameter is continuous, a point that has been tried is drawn again up to so many times.
MOST_DRAWS = 50
# Only so many of the lowest points are kept.
MOST_KEPT = 1024

_HEADER = struct.Struct("<HB")
"""The points that a generation counts as, and the shape of the loss. Its lowest points follow."""


class _Shape(IntEnum):
    """What a nudge has shown of the loss."""

    UNKNOWN = 0
    SMOOTH = 1
    STEPPED = 2


class _Tried(NamedTuple):
    loss: float
    point: Floats
    values: tuple[int, ...]


class Exploring:
    """Keeps the points that it has tried, the lowest first."""

    def __init__(self, decoder: CmaDecoder) -> None:
        self._decoder, self._choices = decoder, Choices(decoder)
        self._tried: list[_Tried] = []
        self._spent, self._shape = 0, _Shape.UNKNOWN
        self._wide = int(self._choices.counts.max(initial=WIDE_POINTS))
        self._narrowed = self._wide + NARROWING_POINTS
        self._end = self._narrowed + STEPPED_POINTS
        self._row = np.dtype([("loss", "<f8"), ("point", "<f4", (decoder.count,))])

    @property
    def is_due(self) -> bool:
        return (
            bool(self._decoder.unordered.any())
            and self._shape is not _Shape.SMOOTH
            and self._spent < self._end
        )

    def find(self, workers: int) -> Requesting[Finding]:
        """Try some points, a round for each turn, and offer the lowest."""
        decoder, tried, spent = self._decoder, list(self._tried), self._spent
        rng = np.random.default_rng([decoder.seed, decoder.generation, BASE])
        new: list[_Tried] = []
        shape = self._shape if continuous(decoder).any() else _Shape.STEPPED
        nudges = shape is _Shape.UNKNOWN and spent >= self._narrowed
        while len(new) < GENERATION_POINTS:
            first = [self._nudged()] if nudges else []
            if not (points := self._filled(first, min(workers, MAX_STENCILS), tried, spent, rng)):
                spent = max(spent, self._end)
                if new:
                    break
                points = [decoder.best]
            losses, parent = yield places.request(decoder, points)
            for loss, point in zip(losses.tolist(), points, strict=True):
                new.append(self._keep(tried, loss, point))
            spent += min(len(points), ROUND_POINTS)
            if nudges:
                shape = _Shape.STEPPED if math.isclose(losses[0], parent, rel_tol=ROUNDING) else _Shape.SMOOTH
            if nudges or (shape is _Shape.UNKNOWN and spent >= self._narrowed):
                break
        new.sort(key=lambda each: each.loss)
        room = (decoder.longest_step - decoder.max_step_bytes) // self._row.itemsize
        rows = np.array([(each.loss, each.point) for each in new[:room]], self._row)
        memo = _HEADER.pack(spent - self._spent, shape) + rows.tobytes()
        return Finding(new[0].loss, shift=Shift(BASE, BEST, singles(new[0].point - decoder.best)), memo=memo)

    def learn(self, memo: bytes, parent: float) -> float:
        """Take in a generation's points and its `parent`'s loss, and return the points' lowest loss."""
        if self._decoder.generation == 1:
            self._keep(self._tried, parent, np.zeros(self._decoder.count))
        spent, shape = _HEADER.unpack_from(memo)
        rows = np.frombuffer(memo, self._row, offset=_HEADER.size)
        self._spent, self._shape = self._spent + spent, _Shape(shape)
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

    def _nudged(self) -> Floats:
        decoder = self._decoder
        inwards = np.where(decoder.high - decoder.best < decoder.best - decoder.low, -1, 1)
        return decoder.best + NUDGE * inwards * decoder.sizes * continuous(decoder)

    def _filled(
        self, points: list[Floats], count: int, tried: list[_Tried], spent: int, rng: np.random.Generator
    ) -> list[Floats]:
        """Add points up to the `count`, or for as long as there are new ones."""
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
        usual = places.usual_spreads(decoder)
        least = np.maximum(NARROWEST * 10 ** (1 - progress) * usual, WHOLE_SPREAD * decoder.grains)
        apart = np.abs(leaders - point).sum(axis=0) / max(1, len(leaders) - 1)
        move = np.maximum(np.minimum(apart, WIDEST * usual), least) * rng.normal(size=decoder.count)
        if len(leaders) > 2 and rng.random() < VALLEY_SHARE:
            one, other = rng.choice(leaders, 2, replace=False)
            move = rng.uniform(0.4, 1) * (one - other) + move / 5
        else:
            lots = rng.random(decoder.count) * moving
            move *= lots >= min(KEPT_SHARE, lots.max())
        point = choices.placed(point + move * moving, np.array(values, np.int64))
        # A choice changes less often than the other parameters do, since they must then be fitted again.
        if rng.random() * (len(values) + 2 * moving.sum()) < len(values):
            point = choices.changed(point, rng)
        return point
