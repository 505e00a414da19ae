"""Compares two answers to a unit, and says how often honest machines are that far apart.

The tolerance is a share of the differences that the search is using, or else what honest machines are measured to
differ by. Anchors measure noise by repeating units with slightly longer probes, which stirs up chaos as another machine
would. So glitches and true noise need no rules of their own.
"""

from __future__ import annotations

import math
from collections import defaultdict, deque
from dataclasses import dataclass, field, replace
from enum import IntEnum
from statistics import median

from seedswarm.core.arrays import Floats
from seedswarm.core.rounds.kinds import Kind
from seedswarm.core.rounds.round import Round, single
from seedswarm.core.wire.trust_settings import Trust
from seedswarm_coordinator.trust.answers import (
    are_same,
    distance,
    is_slope,
    relative_error,
    scale,
    sound,
    typical_difference,
)
from seedswarm_coordinator.trust.exactness import Exactness
from seedswarm_coordinator.trust.precision import BLAMELESS

# A repeat's probes are this many times as long, which a smooth loss hardly notices.
# Without it, machines in half precision are untrusted 92% of the time under `vote`, and not 11%.
NUDGE = 1 + 2.0**-10
# The noise is the upper quartile of so many repeats' distances,
NOISE_REPEATS = 12
# with this margin. Without it, a run under true noise takes 2% longer.
NOISE_MARGIN = 1.25
# Answers that are this many tolerances apart are far apart. Without it, that run takes 6% longer.
FAR_TOLERANCES = 4.0
# Even noise with long tails hardly ever puts them this many apart. Without it, colluders slow `snake` by 67% more.
WILD_TOLERANCES = 16.0
# The typical difference between losses is the median of so many of the latest.
SPREAD_ANSWERS = 7
# Chances are counted over so many of the latest repeats.
CHANCE_REPEATS = 256
# Nobody is blamed on fewer repeats than this. Without it, honest nodes under noise are untrusted 2.5% of the time.
FEWEST_REPEATS = 4
# Or else this many answers must have matched an anchor's. Without it, sleepers get two lies through, and not none.
CLOSE_MATCHES = 6
# Repeats are too few to rule out rare glitches, so no mismatch is taken to be rarer than this.
# Without it, machines that glitch are untrusted 8% of the time, and not 1%.
LEAST_CHANCE = 0.005
# A tolerance that is set at a quartile is passed about this often,
NOISY_NEAR = 0.18
# and noise with long tails goes far beyond it this often. Without the two, half precision slows `vote` by 28%.
NOISY_FAR = 0.02
# After the first few repeats, an anchor makes one in so many generations. Without it, a noisy run takes 2% longer.
REPEAT_GENERATIONS = 4
# The chance of a failure is counted over so many of the anchors' latest answers,
FAILURE_ANSWERS = 64
# and is at least this. Without it, rare failures make a run 9% longer.
LEAST_FAILURE_CHANCE = 0.03


class Gap(IntEnum):
    """How far apart two answers are: within the tolerance, a near miss, far apart, or wildly so."""

    MATCH = 0
    NEAR = 1
    FAR = 2
    WILD = 3


@dataclass(frozen=True, slots=True)
class Chances:
    """How often two honest answers are a near miss, at least far apart, and wildly apart."""

    near: float
    far: float
    wild: float


@dataclass(frozen=True, slots=True)
class Allowance:
    """What two answers may differ by."""

    error: float = 0.0
    """This share of their size,"""
    slack: bool = True
    """or a small share of the differences that the search takes from them,"""
    noise: bool = True
    """or, in place of the first, as much as an anchor's repeats differ."""


_USUAL = Allowance()


@dataclass
class _Measures:
    """What anchors' answers have shown about one kind of unit."""

    spreads: deque[float] = field(default_factory=lambda: deque(maxlen=SPREAD_ANSWERS))
    distances: deque[float] = field(default_factory=lambda: deque(maxlen=NOISE_REPEATS))
    gaps: deque[Gap] = field(default_factory=lambda: deque(maxlen=CHANCE_REPEATS))
    noise: float = 0.0
    is_owed: bool = False
    repeated_at: int = -REPEAT_GENERATIONS


def nudged(round: Round) -> Round:
    """A round with slightly longer probes."""
    points = tuple((direction, single(length * NUDGE)) for direction, length in round.points)
    stencils = tuple(
        replace(stencil, lengths=tuple(single(length * NUDGE) for length in stencil.lengths))
        for stencil in round.stencils
    )
    return replace(round, sigma=single(round.sigma * NUDGE), points=points, stencils=stencils)


class AnswerComparer:
    """Compares two answers to a unit, and learns from anchors how far honest ones differ.

    It lasts as long as its hub. No result depends on the order of the two answers.
    """

    def __init__(self, trust: Trust) -> None:
        self._trust = trust
        self.exactness = Exactness()
        self._measures: defaultdict[Kind | None, _Measures] = defaultdict(_Measures)
        """The measures for each kind of probe. None stands for the parent."""
        self._failures: deque[bool] = deque(maxlen=FAILURE_ANSWERS)
        self._close_matches = 0
        self._round: Round | None = None
        self._by_sample: dict[int, float] = {}
        """An anchor's loss on each sample of `_round`."""

    def gap(self, round: Round, unit: int, one: Floats, other: Floats, allowance: Allowance = _USUAL) -> Gap:
        if one.tobytes() == other.tobytes():
            return Gap.MATCH
        if self.exactness.is_shown:
            return Gap.MATCH if are_same(round, unit, one, other) else Gap.WILD
        measured = self._noise(round, unit) if allowance.noise else 0.0
        slack = self._slack(round, unit, one, other) if allowance.slack else 0.0
        tolerance = max(slack, measured or allowance.error * scale(round, unit, one, other))
        apart = distance(round, unit, one, other)
        # Ballots for different children with the same loss may be a near tie.
        differ = apart > tolerance or (round.is_ballot(unit) and bool(one[0] != other[0]))
        return Gap(differ + (apart > FAR_TOLERANCES * tolerance) + (apart > WILD_TOLERANCES * tolerance))

    def harmless_error(self, round: Round) -> float:
        """The relative error that is small beside the differences which the search takes from a round."""
        if round.kind.method != "loss":
            return self._trust.tolerance
        slack = self._trust.tolerance * self._spread(round)
        return slack / abs(round.reference) if round.reference else 0.0

    def is_noisy(self, round: Round, unit: int) -> bool:
        """Whether an anchor's repeats differ."""
        return bool(self._noise(round, unit))

    def chances(self, round: Round, unit: int, noise: bool = True) -> Chances:
        """How often honest answers mismatch. `noise` says whether they were allowed what repeats differ by."""
        measures = self._of(round, unit)
        count = max(len(measures.gaps), FEWEST_REPEATS)
        near = max(LEAST_CHANCE, measures.gaps.count(Gap.NEAR) / count)
        far = max(LEAST_CHANCE, (measures.gaps.count(Gap.FAR) + measures.gaps.count(Gap.WILD)) / count)
        wild = max(LEAST_CHANCE, measures.gaps.count(Gap.WILD) / count)
        if noise and self._noise(round, unit):
            return Chances(max(near, NOISY_NEAR), max(far, NOISY_FAR), wild)
        return Chances(near, far, wild)

    @property
    def failure_chance(self) -> float:
        """How often a unit fails on a sound machine."""
        return max(LEAST_FAILURE_CHANCE, sum(self._failures) / (len(self._failures) + 1))

    def can_blame(self, round: Round, unit: int, is_untried: bool = False) -> bool:
        """Whether enough is known about honest disagreement to hold a mismatch against a node.

        That other machines match says nothing of one that `is_untried`, which may have another build.
        """
        if self.exactness.is_shown:
            return True
        return len(self._of(round, unit).distances) >= FEWEST_REPEATS or (
            not is_untried
            and self._close_matches >= CLOSE_MATCHES
            and not any(each.noise for each in self._measures.values())
        )

    def saw_anchor(self, round: Round, unit: int, answer: Floats) -> None:
        """Learn the typical difference between losses, and how often evaluations fail."""
        self._failures.append(not sound(answer))
        if round.kind.is_precise:
            return
        if round is not self._round:
            self._round, self._by_sample = round, {}
        spread = typical_difference(round, unit, answer)
        if len(answer) == 1 and round.shared and not is_slope(round, unit):
            # A lone loss says nothing until there is another on the same sample.
            loss = float(answer[0]) - (round.reference if unit < round.parents else 0.0)
            spread = abs(self._by_sample.get(round.sample(unit), math.nan) - loss)
            self._by_sample[round.sample(unit)] = loss
        if math.isfinite(spread) and (unit >= round.parents or round.shared):
            self._measures[round.kind].spreads.append(spread)

    def saw_samples(self, round: Round, losses: list[float]) -> None:
        """Learn the typical difference between a round's samples, which a minority of false ones cannot set."""
        if len(losses) > 1:
            middle = median(losses)
            self._measures[round.kind].spreads.append(median(abs(loss - middle) for loss in losses))

    def saw_gap(self, round: Round, unit: int, exact: bool, with_anchor: bool) -> None:
        """Learn from a comparison. Answers that differ by more than rounding ask for a repeat."""
        self._of(round, unit).is_owed |= not exact
        self._close_matches += exact and with_anchor

    def as_repeated(self, round: Round) -> Round:
        """The round in which an anchor repeats its own answers. No machine stirs up a portable program's chaos."""
        return round if self.exactness.is_expected else nudged(round)

    def to_repeat(self, round: Round, units: list[int]) -> list[int]:
        """Choose which of an anchor's latest units it should answer again, in the round `as_repeated`."""
        if lacking := self.exactness.repeats_lacking:
            return units[: min(lacking, FEWEST_REPEATS)]
        chosen: list[int] = []
        for part in ([u for u in units if u < round.parents], [u for u in units if u >= round.parents]):
            if not part:
                continue
            measures = self._of(round, part[0])
            if measures.is_owed and (lacking := FEWEST_REPEATS - len(measures.distances)) > 0:
                chosen += part[:lacking]
            elif (
                measures.is_owed or measures.noise
            ) and round.generation >= measures.repeated_at + REPEAT_GENERATIONS:
                chosen += part[:1]
        return chosen

    def saw_repeat(self, round: Round, unit: int, first: Floats, second: Floats) -> None:
        # A failure may be the anchor's own, such as a time-out.
        if sound(first) and sound(second):
            self.exactness.saw_repeat(are_same(round, unit, first, second))
        measures = self._of(round, unit)
        measures.is_owed, measures.repeated_at = (
            len(measures.distances) + 1 < FEWEST_REPEATS,
            round.generation,
        )
        if len(measures.distances) >= FEWEST_REPEATS or round.is_ballot(unit):
            measures.gaps.append(self.gap(round, unit, first, second, Allowance(BLAMELESS)))
        # Rounding is measured on each machine, and is no noise.
        is_rounding = relative_error(round, unit, first, second) <= BLAMELESS
        apart = 0.0 if is_rounding else distance(round, unit, first, second)
        measures.distances.append(apart)
        finite = sorted(filter(math.isfinite, measures.distances))
        measures.noise = NOISE_MARGIN * finite[3 * len(finite) // 4] if finite else 0.0

    def _of(self, round: Round, unit: int) -> _Measures:
        return self._measures[round.kind if unit >= round.parents else None]

    def _slack(self, round: Round, unit: int, one: Floats, other: Floats) -> float:
        """The part of the tolerance that the run's settings give."""
        spread = self._spread(round)
        if unit < round.parents and round.kind.method == "gradient":
            spread *= round.sigma
        if round.kind.is_precise:
            # Each search in such a round has differences of its own size, and compares its losses with the best.
            own = min(typical_difference(round, unit, one), typical_difference(round, unit, other))
            spread = own if round.is_exacting(unit) else max(own, spread)
        return self._trust.tolerance * spread

    def _spread(self, round: Round) -> float:
        spreads = self._measures[round.kind].spreads
        return median(spreads) if spreads else 0.0

    def _noise(self, round: Round, unit: int) -> float:
        """The part of the tolerance that repeats have measured.

        The parent cannot be nudged, so it borrows from the probes. They borrow from it until they are measured.
        """
        measures, parent = self._measures[round.kind], self._measures[None].noise
        probes = measures.noise
        if round.kind.method == "gradient":
            return probes if unit >= round.parents else parent
        is_measured = unit >= round.parents and len(measures.distances) >= FEWEST_REPEATS
        return probes if is_measured else max(probes, parent)
