"""The kinds of round. Each says what a unit of probes evaluates, and what its answer holds."""

from __future__ import annotations

from typing import TYPE_CHECKING, ClassVar, Literal

import numpy as np

from seedswarm.core.arrays import Floats, Integers
from seedswarm.core.limits import MAX_CHILDREN, MAX_DIRECTIONS

if TYPE_CHECKING:
    from seedswarm.core.rounds.round import Round

FLOAT32_MAX = float(np.finfo(np.float32).max)
_FEW_RESULTS = 32

# The two children of a vote that are no move. Child c ≥ 2 is direction c // 2, backwards when c is odd.
NO_DIFFERENCE, PARENT = 0, 1


def child_probes(children: Integers, sigma: float) -> tuple[Integers, Floats]:
    return children >> 1, np.where(children > PARENT, np.where(children & 1, -sigma, sigma), 0.0)


class Kind:
    """A kind of round. This one evaluates the loss at +sigma along each direction, and others differ from it.

    A `span` is a unit's directions, children or points. A loss travels as a float32 difference from the round's
    reference, and a failure as +infinity.
    """

    PAIRS: ClassVar[Kind]
    SIDES: ClassVar[Kind]
    SLOPES: ClassVar[Kind]
    GRADIENT: ClassVar[Kind]
    BALLOT: ClassVar[Kind]
    POINTS: ClassVar[Kind]
    MATCHES: ClassVar[Kind]
    CANDIDATES: ClassVar[Kind]

    method: Literal["loss", "gradient", "compare"] = "loss"
    """The objective's method that a probe calls."""
    sides = 1
    """How many candidates lie along one direction."""
    holds_slopes = False
    """Whether an answer holds slopes in place of losses."""
    holds_choice = False
    """Whether an answer begins with the candidate that it chooses, and tells of no other."""
    prefers_one_unit = False
    """Whether a round's probes are best left in one unit."""
    signs_failures = False
    """Whether the sign of an infinite answer says something."""
    has_parents = True
    is_precise = False
    """Whether an answer travels as float64."""
    largest = FLOAT32_MAX
    """No finite number in an answer is larger."""
    is_provisional = False
    """Whether a low loss counts only until the next parent has borne it out, so that one witness is enough."""
    decides_alone = False
    """Whether the lowest loss is taken outright, with nothing to take it back, so that one answer can decide."""

    def __init__(self, name: str) -> None:
        self.name = name

    def __repr__(self) -> str:
        return f"Kind.{self.name}"

    def __reduce__(self) -> str:
        return repr(self)

    @property
    def number(self) -> int:
        return KINDS.index(self)

    @property
    def holds_each_loss(self) -> bool:
        return not (self.holds_slopes or self.holds_choice)

    @property
    def measured(self) -> slice:
        """The places in an answer, or in a row of them, that hold losses or slopes."""
        return slice(1, None, 2) if self.holds_choice else slice(None)

    def after_failure(self) -> Kind:
        """The kind to ask for when every probe has failed."""
        return self

    def most_probes(self, round: Round) -> int:
        return MAX_DIRECTIONS

    def calls(self, length: int) -> int:
        """How many calls of the objective a span of this length takes."""
        return self.sides * length

    def results(self, length: int) -> int:
        """How many numbers those calls give."""
        return self.sides * length

    def size(self, length: int) -> int:
        """How many numbers the answer holds."""
        return self.results(length)

    def probes(self, round: Round, span: range) -> tuple[Integers, Floats]:
        """The direction and the signed length of each candidate."""
        lengths = [round.sigma, -round.sigma][: self.sides] * len(span)
        return np.arange(span.start, span.stop, dtype=np.int64).repeat(self.sides), np.array(lengths)

    def answer(self, round: Round, span: range, results: Floats) -> Floats:
        if self.holds_slopes:
            return _narrowed(failed_as_infinity(results))
        # Most answers are a few sound numbers, on which NumPy's calls are the cost.
        if len(results) <= _FEW_RESULTS:
            changes = [loss - round.reference for loss in results.tolist()]
            if sum(map(abs, changes)) < FLOAT32_MAX:
                return np.array(changes, np.float32).astype(np.float64)
        return _narrowed(failed_as_infinity(results) - round.reference)

    def is_possible(self, span: range, answer: Floats) -> bool:
        return True

    def losses(self, round: Round, span: range, answer: Floats) -> Floats:
        """What an answer says of each call, to its own precision: a loss or a comparison, or else NaN."""
        return answer + round.reference if self.holds_each_loss else np.full(self.calls(len(span)), np.nan)

    def slopes(self, answer: Floats) -> Floats:
        """The slopes that a step takes from an answer. An error that all its losses share drops out."""
        return answer if self.holds_slopes else answer - answer.mean()

    def shows_difference(self, span: range, answer: Floats) -> bool:
        """Whether an answer shows that two losses differ, other than by holding both."""
        return self.holds_slopes and bool(answer[np.isfinite(answer)].any())


class _Sides(Kind):
    def after_failure(self) -> Kind:
        # One-sided probes may all point into the region that fails, however long they are.
        return Kind.PAIRS


class _Pairs(Kind):
    """The losses at +sigma and −sigma along each direction."""

    sides = 2

    def slopes(self, answer: Floats) -> Floats:
        return answer[0::2] - answer[1::2]


class _Slopes(Kind):
    """For each direction, the first loss of its pair minus the second. If both failed, that is NaN."""

    sides, holds_slopes, signs_failures = 2, True, True

    def size(self, length: int) -> int:
        return length

    def answer(self, round: Round, span: range, results: Floats) -> Floats:
        with np.errstate(invalid="ignore", over="ignore"):
            return _narrowed(Kind.PAIRS.slopes(failed_as_infinity(results)))


class _Gradient(Kind):
    """The objective's gradient, projected on each direction."""

    method, holds_slopes, prefers_one_unit = "gradient", True, True

    def calls(self, length: int) -> int:
        return 1


class _Matches(Kind):
    """For each direction, how its +sigma candidate compares with its −sigma one, as a difference of losses."""

    method, holds_slopes, has_parents = "compare", True, False

    def losses(self, round: Round, span: range, answer: Floats) -> Floats:
        return answer


class _Ballot(Kind):
    """The best of some children, and its loss."""

    holds_choice = prefers_one_unit = True

    def most_probes(self, round: Round) -> int:
        return MAX_CHILDREN

    def size(self, length: int) -> int:
        return 2

    def probes(self, round: Round, span: range) -> tuple[Integers, Floats]:
        return child_probes(np.arange(span.start, span.stop, dtype=np.int64), round.sigma)

    def answer(self, round: Round, span: range, results: Floats) -> Floats:
        results = failed_as_infinity(results)
        best = int(results.argmin())
        flat = len(results) > 1 and results[best] == results.max()
        return _narrowed(np.array([NO_DIFFERENCE if flat else span[best], results[best] - round.reference]))

    def is_possible(self, span: range, answer: Floats) -> bool:
        return bool(answer[0] == NO_DIFFERENCE) or float(answer[0]) in span

    def losses(self, round: Round, span: range, answer: Floats) -> Floats:
        losses = np.full(len(span), np.nan)
        flat = answer[0] not in span or (answer[0] == NO_DIFFERENCE and len(span) > 1)
        losses[slice(None) if flat else int(answer[0]) - span.start] = answer[1] + round.reference
        return losses

    def slopes(self, answer: Floats) -> Floats:
        return answer

    def shows_difference(self, span: range, answer: Floats) -> bool:
        return bool(answer[0] != NO_DIFFERENCE and len(span) > 1)


class _Points(Kind):
    """The loss at each of the round's `points`."""

    decides_alone = True

    def most_probes(self, round: Round) -> int:
        return len(round.points)

    def probes(self, round: Round, span: range) -> tuple[Integers, Floats]:
        directions, lengths = zip(*round.points[span.start : span.stop], strict=True)
        return np.array(directions, np.int64), np.array(lengths)


class _Candidates(Kind):
    """The loss of each candidate that the decoder locates: its samples, and then the points of the round's stencils.

    Searches at very different losses share the round's one reference, so float32 would drown their differences.
    """

    is_precise = is_provisional = True
    # Its square is still a float64.
    largest = 1e150

    def answer(self, round: Round, span: range, results: Floats) -> Floats:
        return capped(failed_as_infinity(results) - round.reference, self.largest)


Kind.PAIRS = _Pairs("PAIRS")
Kind.SIDES = _Sides("SIDES")
Kind.SLOPES = _Slopes("SLOPES")
Kind.GRADIENT = _Gradient("GRADIENT")
Kind.BALLOT = _Ballot("BALLOT")
Kind.POINTS = _Points("POINTS")
Kind.MATCHES = _Matches("MATCHES")
Kind.CANDIDATES = _Candidates("CANDIDATES")
# The schema and a run's folder name a kind by its place here.
KINDS = (
    Kind.PAIRS,
    Kind.SIDES,
    Kind.SLOPES,
    Kind.GRADIENT,
    Kind.BALLOT,
    Kind.POINTS,
    Kind.MATCHES,
    Kind.CANDIDATES,
)


def failed_as_infinity(results: Floats) -> Floats:
    return np.where(np.isfinite(results), results, np.inf)


def capped(values: Floats, largest: float = FLOAT32_MAX) -> Floats:
    """Bring finite values within a range."""
    return np.where(np.isinf(values), values, np.maximum(np.minimum(values, largest), -largest))


def _narrowed(values: Floats) -> Floats:
    return capped(values).astype(np.float32).astype(np.float64)
