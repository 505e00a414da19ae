"""A round: what a strategy asks, divided into units. Coordinator and node derive the same units from it."""

from __future__ import annotations

import hashlib
import json
import struct
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields, replace
from enum import IntEnum
from functools import cached_property

import numpy as np

from seedswarm.limits import SAMPLE_RANGE
from seedswarm.util.arrays import Floats, Integers

FLOAT32_MAX = float(np.finfo(np.float32).max)

# The two children of a vote that are no move. Child c ≥ 2 is direction c // 2, backwards when c is odd.
NO_DIFFERENCE, PARENT = 0, 1


class Kind(IntEnum):
    """What a unit evaluates, and what its answer holds. The numbers are those of the schema."""

    PAIRS = 0  # the losses at +sigma and −sigma along each direction
    SIDES = 1  # the loss at +sigma along each direction
    SLOPES = 2  # for each direction, the first loss of its pair minus the second
    GRADIENT = 3  # the objective's gradient, projected on each direction
    BALLOT = 4  # the best of some children, and its loss
    POINTS = 5  # the loss at each of `points`
    MATCHES = 6  # for each direction, how its +sigma candidate compares with its −sigma one, as a difference of losses


_FEW = 32
_MIRRORED = Kind.PAIRS, Kind.SLOPES
# The kinds whose answers hold a loss for each candidate, and those whose evaluations give no loss at all.
LOSS_KINDS, LOSSLESS_KINDS = (Kind.PAIRS, Kind.SIDES, Kind.POINTS), (Kind.GRADIENT, Kind.MATCHES)


def single(value: float) -> float:
    """Round to float32, as the wire does."""
    return float(np.float32(value))


def child_probes(children: Integers, sigma: float) -> tuple[Integers, Floats]:
    return children >> 1, np.where(children > PARENT, np.where(children & 1, -sigma, sigma), 0.0)


@dataclass(frozen=True)
class Round:
    """The evaluations that a strategy asks for at once, divided into units.

    Units 0 to `parents` − 1 evaluate the parent. The rest cover `width` probes, once for each sample.
    """

    seed: int
    generation: int
    number: int
    kind: Kind
    basis: int
    sigma: float
    first: int
    width: int
    unit: int
    """Directions, children or points in a unit."""
    samples: int
    parents: int
    shared: bool
    """Whether pass n over the probes has one sample, that of parent unit n. Otherwise each unit has its own."""
    reference: float
    """The loss from which answers are float32 differences, which keeps them precise near any optimum."""
    points: tuple[tuple[int, float], ...] = ()
    vector: tuple[float, ...] = ()
    """Float32 values from which a decoder locates the candidates, if it does."""
    judged: bool = False
    """Whether every unit is decisive, as in a run-off, so that one node's answer is not enough. Never sent to nodes."""

    def pack(self) -> bytes:
        return json.dumps(
            [getattr(self, field.name) for field in fields(self)], separators=(",", ":")
        ).encode()

    @classmethod
    def unpack(cls, data: bytes) -> Round:
        read = cls(*json.loads(data))
        points = tuple((direction, length) for direction, length in read.points)
        return replace(read, kind=Kind(read.kind), points=points, vector=tuple(read.vector))

    @cached_property
    def chunks(self) -> int:
        return -(-self.width // self.unit)

    @cached_property
    def units(self) -> int:
        return self.parents + self.samples * self.chunks

    @cached_property
    def evaluations(self) -> int:
        return self.parents + self.samples * sum(self.cost(self.parents + i) for i in range(self.chunks))

    def span(self, index: int) -> range:
        """The directions, children or points of a unit that is not the parent's."""
        start = self.first + (index - self.parents) % self.chunks * self.unit
        return range(start, min(start + self.unit, self.first + self.width))

    def cost(self, index: int) -> int:
        """How many calls of the objective a unit takes."""
        if index < self.parents or self.kind is Kind.GRADIENT:
            return 1
        return self._length(index) * (2 if self.kind in _MIRRORED else 1)

    def size(self, index: int) -> int:
        """How many numbers a unit's answer holds."""
        if index < self.parents:
            return 1
        return 2 if self.kind is Kind.BALLOT else self._length(index) * (2 if self.kind is Kind.PAIRS else 1)

    def _length(self, index: int) -> int:
        """The length of `span(index)`, without making the range."""
        left = self.width - (index - self.parents) % self.chunks * self.unit
        return left if left < self.unit else self.unit

    def sample(self, index: int) -> int:
        slot = (index - self.parents) // self.chunks if self.shared and index >= self.parents else index
        name = struct.pack("<4Q", self.seed, self.generation, self.number, slot)
        return int.from_bytes(hashlib.sha256(name).digest()[:4], "little") % SAMPLE_RANGE

    def probes(self, index: int) -> tuple[Integers, Floats]:
        """The direction and the signed length of each candidate of a unit."""
        if index < self.parents:
            return np.zeros(1, np.int64), np.zeros(1)
        span = self.span(index)
        if self.kind is Kind.POINTS:
            directions, lengths = zip(*self.points[span.start : span.stop], strict=True)
            return np.array(directions, np.int64), np.array(lengths)
        indices = np.arange(span.start, span.stop, dtype=np.int64)
        if self.kind is Kind.BALLOT:
            return child_probes(indices, self.sigma)
        if self.kind is Kind.SIDES:
            return indices, np.full(len(span), self.sigma)
        return indices.repeat(2), np.array([self.sigma, -self.sigma] * len(span))

    def answer(self, index: int, results: Floats) -> Floats:
        """Turn a unit's losses, or slopes, into its answer as it travels. A failure is +infinity."""
        if self.kind in LOSS_KINDS and index >= self.parents and len(results) <= _FEW:
            # Most answers are a few sound numbers, on which NumPy's calls are the cost.
            changes = [loss - self.reference for loss in results.tolist()]
            if sum(map(abs, changes)) < FLOAT32_MAX:
                return np.array(changes, np.float32).astype(np.float64)
        results = np.where(np.isfinite(results), results, np.inf)
        if index < self.parents:
            return results
        if self.kind in LOSSLESS_KINDS:
            return _narrowed(results)
        if self.kind is Kind.SLOPES:
            # One failed side gives an infinity whose sign says which; two give NaN.
            with np.errstate(invalid="ignore", over="ignore"):
                return _narrowed(results[0::2] - results[1::2])
        if self.kind is Kind.BALLOT:
            best = int(results.argmin())
            flat = len(results) > 1 and results[best] == results.max()
            choice = NO_DIFFERENCE if flat else self.span(index)[best]
            return _narrowed(np.array([choice, results[best] - self.reference]))
        return _narrowed(results - self.reference)

    def results(self, index: int) -> int:
        """How many losses, or slopes, a unit's answer is made from."""
        return self.size(index) if self.kind is Kind.GRADIENT else self.cost(index)

    def losses(self, index: int, answer: Floats) -> Floats:
        """What an answer says of each evaluation, to its own precision: a loss or a comparison, or else NaN."""
        if index < self.parents or self.kind is Kind.MATCHES:
            return answer
        if self.kind in LOSS_KINDS:
            return answer + self.reference
        losses = np.full(self.cost(index), np.nan)
        if self.kind is Kind.BALLOT:
            flat = answer[0] not in self.span(index) or (answer[0] == NO_DIFFERENCE and len(losses) > 1)
            losses[slice(None) if flat else int(answer[0]) - self.span(index).start] = (
                answer[1] + self.reference
            )
        return losses

    def table(self, answers: list[Floats]) -> Floats:
        """All answers but the parent's, one row a sample."""
        return np.concatenate(answers[self.parents :]).reshape(self.samples, -1)


Errors = Mapping[int, str]
"""Why evaluations of one unit failed, by their row in it."""


def first_error(errors: Errors) -> str:
    return next(iter(errors.values()), "")


@dataclass(frozen=True)
class Work:
    """The answers to some units, the time that they took, and why any evaluations failed."""

    answers: list[Floats]
    seconds: float
    errors: Sequence[Errors] = ()
    """Those of each unit in turn. It may be empty if nothing failed."""
    losses: list[Floats] | None = None
    """What each answer was made from, at full precision, if that is known."""

    @classmethod
    def of(
        cls, round: Round, units: list[int], losses: list[Floats], seconds: float, errors: Sequence[Errors]
    ) -> Work:
        return cls(list(map(round.answer, units, losses)), seconds, errors, losses)

    def errors_at(self, place: int) -> Errors:
        return self.errors[place] if self.errors else {}


def _narrowed(values: Floats) -> Floats:
    capped = np.where(np.isinf(values), values, np.maximum(np.minimum(values, FLOAT32_MAX), -FLOAT32_MAX))
    return capped.astype(np.float32).astype(np.float64)
