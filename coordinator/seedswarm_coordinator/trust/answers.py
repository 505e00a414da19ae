"""What can be measured of an answer, or of two answers to one unit, without knowing who gave them."""

from __future__ import annotations

import math

import numpy as np

from seedswarm.core.arrays import Floats
from seedswarm.core.rounds.round import Round

# Each machine adds up a projection in its own order. Near zero, that shows beyond float32's rounding by up to this.
SUMMING_ERROR = 1e-12


def sound(answer: Floats) -> bool:
    """Whether no evaluation in an answer failed."""
    # Most answers are a few numbers, on which NumPy is several times slower.
    return all(map(math.isfinite, answer.tolist()))


def magnitude(round: Round, unit: int, answer: Floats) -> float:
    """The largest slope in an answer, or the furthest of its losses from the round's reference."""
    numbers = _numbers(round, unit, answer)
    return abs(numbers[0] - round.reference) if unit < round.parents else max(map(abs, numbers))


def typical_difference(round: Round, unit: int, answer: Floats) -> float:
    """The size of the differences that a search takes from an answer. Zero if it has none."""
    if unit < round.parents or len(answer) == 1 or round.is_ballot(unit) or round.kind.is_precise:
        size = magnitude(round, unit, answer)
        return size if math.isfinite(size) else 0.0
    with np.errstate(invalid="ignore"):
        slopes = round.kind.slopes(answer)
    return _rms(list(filter(math.isfinite, slopes.tolist())))


def distance(round: Round, unit: int, one: Floats, other: Floats) -> float:
    """The RMS difference between two answers. It is infinite if other evaluations failed in each."""
    differences = []
    for a, b in zip(_numbers(round, unit, one), _numbers(round, unit, other), strict=True):
        if math.isfinite(a) and math.isfinite(b):
            differences.append(a - b)
        elif a != b and not (math.isnan(a) and math.isnan(b)):
            return math.inf
    if round.projections and unit >= round.parents:
        return max(
            _rms(differences), _projections_apart(round, unit, one, other) * scale(round, unit, one, other)
        )
    return _rms(differences)


def are_same(round: Round, unit: int, one: Floats, other: Floats) -> bool:
    """Whether two answers could have come from the same bits of every loss and residual."""
    if one.tobytes() == other.tobytes():
        return True
    if not np.array_equal(round.plain(unit, one), round.plain(unit, other), equal_nan=True):
        return False
    is_projected = round.projections and unit >= round.parents
    return not is_projected or _projections_apart(round, unit, one, other) <= SUMMING_ERROR


def _projections_apart(round: Round, unit: int, one: Floats, other: Floats) -> float:
    """The RMS difference between projections, beyond float32's rounding.

    They are shares of the residuals' length, so an error in those shows here about as it does in a share of the loss.
    """
    first, second = round.projected(unit, one), round.projected(unit, other)
    rounding = 2.0**-23 * np.minimum(np.minimum(np.abs(first), np.abs(second)), 1.0)
    return _rms(np.maximum(np.abs(first - second) - rounding, 0.0).tolist())


def scale(round: Round, unit: int, one: Floats, other: Floats) -> float:
    """The size of the numbers whose rounding two answers carry: losses, or else slopes or comparisons.

    It is that of the smaller answer, so that a lie cannot raise it.
    """
    offset = 0.0 if unit < round.parents or is_slope(round, unit) else round.reference
    smaller = min(
        _rms([value + offset for value in _numbers(round, unit, answer) if math.isfinite(value)])
        for answer in (one, other)
    )
    # A loss that is near zero by luck was rounded as its neighbours were.
    return max(smaller, abs(round.reference)) if round.kind.method == "loss" else smaller


def relative_error(round: Round, unit: int, one: Floats, other: Floats) -> float:
    """The distance between two answers as a share of their `scale`, up to one."""
    if one.tobytes() == other.tobytes() or not (apart := distance(round, unit, one, other)):
        return 0.0
    return apart / size if apart < (size := scale(round, unit, one, other)) else 1.0


def alignment(round: Round, unit: int, one: Floats, other: Floats) -> float:
    """Compare the ways in which two answers point.

    The result is positive for the same way, negative for opposite ways, and zero if that cannot be said.
    """
    if unit < round.parents or not (sound(one) and sound(other)):
        return 0.0
    if round.is_ballot(unit):
        first, second = int(one[0]), int(other[0])
        return 0.0 if min(first, second) >> 1 == 0 else (first == second) - (first == second ^ 1)
    return float(round.kind.slopes(round.plain(unit, one)) @ round.kind.slopes(round.plain(unit, other)))


def describe(round: Round, unit: int, theirs: Floats, right: Floats, witness: str) -> str:
    """Say how a node's answer differs from the one that `witness` gave."""
    if round.is_ballot(unit) and theirs[0] != right[0]:
        return f"it voted for child {theirs[0]:.0f} where {witness} found {right[0]:.0f} best"
    losses = round.plain(unit, theirs), round.plain(unit, right)
    if distance(round, unit, theirs, right) > distance(round, unit, *losses):
        share = _projections_apart(round, unit, theirs, right)
        return f"its projections of the residuals differed by {share:.2g} from those that {witness} got"
    theirs, right = losses
    with np.errstate(invalid="ignore", over="ignore"):
        worst = int(np.nan_to_num(np.abs(theirs - right)).argmax())
    what = "a slope" if is_slope(round, unit) else "a loss"
    offset = 0.0 if is_slope(round, unit) or unit < round.parents else round.reference
    return (
        f"it reported {what} of {theirs[worst] + offset:.9g} where {witness} got {right[worst] + offset:.9g}"
    )


def _rms(values: list[float]) -> float:
    return math.hypot(*values) / math.sqrt(max(1, len(values)))


def _numbers(round: Round, unit: int, answer: Floats) -> list[float]:
    return (answer[1:] if round.is_ballot(unit) else round.plain(unit, answer)).tolist()


def is_slope(round: Round, unit: int) -> bool:
    return round.kind.holds_slopes and unit >= round.parents
