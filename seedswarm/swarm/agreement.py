"""Whether two answers to a unit agree.

They are judged against the spread of the round's differences, not against the loss: an error of 0.1% in a
loss can flip a slope.
"""

from __future__ import annotations

import math

import numpy as np

from seedswarm.arrays import Floats
from seedswarm.rounds import Kind, Round
from seedswarm.swarm.policy import Trust

# When the best child gains less than this many rounding errors, honest machines choose different ones.
BALLOT_ROUNDINGS = 30
# Enough units for a median.
SPREAD_UNITS = 256


def sound(answer: Floats) -> bool:
    # Most answers are a few numbers, on which NumPy is several times slower.
    return all(map(math.isfinite, answer.tolist()))


class Yardstick:
    def __init__(self, round: Round, trust: Trust) -> None:
        self._round, self._trust = round, trust
        self._seen: dict[int, Floats] = {}
        self._spread, self._spread_units = 0.0, 0

    def observe(self, unit: int, answer: Floats) -> None:
        """Take a sound answer that counts into the spread."""
        if len(self._seen) < SPREAD_UNITS:
            self._seen.setdefault(unit, answer)

    def agree(self, unit: int, one: Floats, other: Floats) -> bool:
        if one.tobytes() == other.tobytes():
            return True
        if not np.array_equal(np.isfinite(one), np.isfinite(other)):
            return False
        if self._is_ballot(unit) and one[0] != other[0]:
            return (
                sound(one)
                and abs(one[1] - other[1]) <= self._slack(unit, one)
                and self._indistinct(unit, one)
            )
        return self.distance(unit, one, other) <= self._slack(unit, one)

    def distance(self, unit: int, one: Floats, other: Floats) -> float:
        """The largest difference in what the two would do to the step."""
        with np.errstate(invalid="ignore"):
            gaps = np.abs(self._signal(unit, one) - self._signal(unit, other))
        largest = float(gaps[~np.isnan(gaps)].max(initial=0))
        return largest + self.spread() if self._is_ballot(unit) and one[0] != other[0] else largest

    def telling(self, unit: int, answer: Floats) -> bool:
        """Whether matching this answer shows honest work. Everyone knows that the parent's is audited."""
        if unit < self._round.parents or not sound(answer):
            return False
        if self._is_ballot(unit):
            return bool(answer[0])
        return float(np.abs(self._signal(unit, answer)).max()) > 2 * self._slack(unit, answer)

    def describe(self, unit: int, theirs: Floats, anchors: Floats) -> str:
        if self._is_ballot(unit) and theirs[0] != anchors[0]:
            return (
                f"it voted for child {theirs[0]:.0f} on a ballot where an anchor finds {anchors[0]:.0f} best"
            )
        worst = int(np.abs(theirs - anchors).argmax())
        what, offset = ("a slope", 0.0) if self._is_slope(unit) else ("a loss", self._offset(unit))
        return f"it reported {what} of {theirs[worst] + offset:.9g} where an anchor gets {anchors[worst] + offset:.9g}"

    def spread(self) -> float:
        """The median size of a difference, which fewer than half of the answers cannot move far."""
        if len(self._seen) > 1.25 * self._spread_units:
            self._spread_units = len(self._seen)
            sizes = np.abs(np.concatenate([np.zeros(0), *self._differences()]))
            self._spread = float(np.median(sizes)) if len(sizes) else 0.0
        return self._spread

    def _differences(self) -> list[Floats]:
        round = self._round
        probes = {
            unit: self._signal(unit, answer) for unit, answer in self._seen.items() if unit >= round.parents
        }
        if round.kind not in (Kind.BALLOT, Kind.SIDES, Kind.POINTS):
            return list(probes.values())
        # Plain losses differ from others on the same sample, the parent's included.
        by_sample = {
            unit: [self._seen[unit] - round.reference] for unit in self._seen if unit < round.parents
        }
        for unit, losses in probes.items():
            by_sample.setdefault((unit - round.parents) // round.chunks, []).append(losses)
        rows = [np.concatenate(parts) for parts in by_sample.values()]
        return [row - np.median(row) for row in rows if len(row) > 1]

    def _signal(self, unit: int, answer: Floats) -> Floats:
        if unit >= self._round.parents and self._round.kind is Kind.PAIRS:
            return answer[0::2] - answer[1::2]
        return answer[1:] if self._is_ballot(unit) else answer

    def _slack(self, unit: int, answer: Floats) -> float:
        slack = self._trust.tolerance * self.spread()
        if self._round.kind is not Kind.GRADIENT:
            return slack + self._rounding(unit, answer)
        return (
            slack * self._round.sigma + self._rounding(unit, answer) if unit < self._round.parents else slack
        )

    def _rounding(self, unit: int, answer: Floats) -> float:
        loss = self._round.reference if self._is_slope(unit) else self._offset(unit) + float(answer[-1])
        return self._trust.rounding * abs(loss) if math.isfinite(loss) else 0.0

    def _indistinct(self, unit: int, answer: Floats) -> bool:
        return 0 < self.spread() < BALLOT_ROUNDINGS * self._rounding(unit, answer)

    def _offset(self, unit: int) -> float:
        return self._round.reference if unit >= self._round.parents else 0.0

    def _is_ballot(self, unit: int) -> bool:
        return self._round.kind is Kind.BALLOT and unit >= self._round.parents

    def _is_slope(self, unit: int) -> bool:
        return self._round.kind in (Kind.SLOPES, Kind.GRADIENT) and unit >= self._round.parents
