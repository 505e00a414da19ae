"""A round: what a strategy asks, divided into units. Coordinator and node derive the same units from it."""

from __future__ import annotations

import hashlib
import json
import struct
from collections.abc import Mapping, Sequence
from dataclasses import astuple, dataclass, fields, replace
from functools import cached_property
from typing import Any

import numpy as np

from seedswarm.core.arrays import Floats, Integers
from seedswarm.core.limits import SAMPLE_RANGE
from seedswarm.core.rounds.kinds import KINDS, Kind, failed_as_infinity
from seedswarm.core.rounds.stencils import Stencil
from seedswarm.upgrade.formats import upgraded_round


def single(value: float) -> float:
    """Round to float32, as the wire does."""
    return float(np.float32(value))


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
    """The loss from which answers are differences, which keeps a float32 precise near any optimum."""
    points: tuple[tuple[int, float], ...] = ()
    stencils: tuple[Stencil, ...] = ()
    """Their points are the last of the `width`, if a decoder locates the candidates."""
    judged: bool = False
    """Whether every unit is decisive, as in a run-off, so that one node's answer is not enough. Never sent to nodes."""
    projections: int = 0
    """How many projections of its residuals each probe gives. In an answer, they follow all of its losses."""

    def pack(self) -> bytes:
        values = {field.name: getattr(self, field.name) for field in fields(self)}
        values["kind"], values["stencils"] = self.kind.number, list(map(astuple, self.stencils))
        return json.dumps(list(values.values()), separators=(",", ":")).encode()

    @classmethod
    def unpack(cls, data: bytes) -> Round:
        read: Any = cls(*upgraded_round(json.loads(data)))
        points = tuple((direction, length) for direction, length in read.points)
        stencils = tuple(
            Stencil(base, tuple(offset), tuple(lengths), *rest)
            for base, offset, lengths, *rest in read.stencils
        )
        return replace(read, kind=KINDS[read.kind], points=points, stencils=stencils)

    @cached_property
    def chunks(self) -> int:
        return -(-self.width // self.unit)

    @cached_property
    def sampled(self) -> int:
        """The number of the stencils' first point. The candidates before it are samples."""
        return self.first + self.width - sum(stencil.count for stencil in self.stencils)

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
        return 1 if index < self.parents else self.kind.calls(self._length(index))

    def results(self, index: int) -> int:
        """How many losses, or slopes, a unit's answer is made from."""
        return 1 if index < self.parents else self.kind.results(self._length(index))

    def size(self, index: int) -> int:
        """How many numbers a unit's answer holds."""
        if index < self.parents:
            return 1
        return self.kind.size(length := self._length(index)) + length * self.projections

    def shape(self, index: int) -> tuple[int, ...]:
        """That of a unit's results. With projections, each evaluation has a row: its loss, and then those."""
        has_rows = self.projections and index >= self.parents
        return (self.results(index), 1 + self.projections) if has_rows else (self.results(index),)

    def plain(self, index: int, answer: Floats) -> Floats:
        """An answer without its projections."""
        return answer[: self.results(index)] if self.projections else answer

    def projected(self, index: int, answer: Floats) -> Floats:
        """The projections in an answer, one evaluation's after another's."""
        return answer[len(self.plain(index, answer)) :]

    def words(self, index: int) -> int:
        """How much of a reply a unit's answer takes, in float32s."""
        return self.size(index) + (self.results(index) if self.kind.is_precise else 0)

    def is_ballot(self, index: int) -> bool:
        """Whether a unit's answer begins with a choice."""
        return self.kind.holds_choice and index >= self.parents

    def is_exacting(self, index: int) -> bool:
        """Whether a unit's last digits matter: it holds points of a stencil, or the parent that they compete with."""
        return self.kind.is_precise and (index < self.parents or self.span(index).stop > self.sampled)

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
        return self.kind.probes(self, self.span(index))

    def answer(self, index: int, results: Floats) -> Floats:
        """Turn a unit's losses, or slopes, into its answer as it travels. A failure is +infinity."""
        if index < self.parents:
            return failed_as_infinity(results)
        if results.ndim == 1:
            return self.kind.answer(self, self.span(index), results)
        losses = self.kind.answer(self, self.span(index), results[:, 0])
        shares = np.where(np.isfinite(results[:, :1]), results[:, 1:], 0.0)
        return np.concatenate([losses, shares.astype(np.float32).reshape(-1)])

    def losses(self, index: int, answer: Floats) -> Floats:
        """What an answer says of each evaluation, to its own precision: a loss or a comparison, or else NaN."""
        if index < self.parents:
            return answer
        return self.kind.losses(self, self.span(index), self.plain(index, answer))

    def table(self, answers: list[Floats]) -> Floats:
        """All answers but the parent's, without projections, one row a sample."""
        probes = answers[self.parents :]
        if self.projections:
            probes = [self.plain(unit, answer) for unit, answer in enumerate(probes, self.parents)]
        return np.concatenate(probes).reshape(self.samples, -1)

    def projection_table(self, answers: list[Floats]) -> Floats:
        """The projections of the first sample's probes, one row a probe."""
        units = range(self.parents, self.parents + self.chunks)
        return np.concatenate([self.projected(unit, answers[unit]) for unit in units]).reshape(self.width, -1)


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
        """The work whose units have these results. With projections, the answers are all there is to keep."""
        return cls(
            list(map(round.answer, units, losses)), seconds, errors, None if round.projections else losses
        )

    def errors_at(self, place: int) -> Errors:
        return self.errors[place] if self.errors else {}
