"""Spares the swarm points whose losses are known, once the objective has shown that it repeats.

A known loss is exact, so the answer that is made from it is the one that a node would give, and the chain is the same.
"""

from __future__ import annotations

import hashlib
import math
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from seedswarm.core.arithmetic.backend import directions_of
from seedswarm.core.arrays import Floats
from seedswarm.core.chain.genesis import Genesis
from seedswarm.core.decoders.decoder import Decoder
from seedswarm.core.limits import FEW_PARAMETERS, MAX_KNOWN_POINTS
from seedswarm.core.rounds.round import Round
from seedswarm.objectives.builtin import ranges_of
from seedswarm.search.strategies.search import ROUNDING
from seedswarm_coordinator.hub.output import Changes
from seedswarm_coordinator.trust.judge import Answer
from seedswarm_coordinator.trust.members import Member

# With more parameters than this, random directions hardly ever coincide.
FEW_SIGNS = 12
# A round with more evaluations than this takes too long to look through.
WIDEST_ROUND = 1024


class KnownPoints:
    """Names each round's points, and leaves out the units that have no new one. The parent is always evaluated.

    Points that have coordinates are remembered from round to round. Others are told apart only within their round.
    """

    def __init__(
        self,
        genesis: Genesis,
        decoder: Decoder[Any],
        members: Mapping[str, Member],
        losses: dict[bytes, tuple[float, str]],
        repeats: bool | None,
    ) -> None:
        contents, self._decoder, self._members = genesis.contents, decoder, members
        self._description, self._losses = contents.description, losses
        geometry = self._description.geometry
        self.repeats = False if geometry and geometry.noisy else repeats
        """Whether the parent's losses on two samples have always agreed. None if it has not had two."""
        self._ranges = ranges_of(contents) if geometry and decoder.rule.noise_type.is_axis else None
        self._origin = self._ranges.start if self._ranges else np.zeros(0)
        if geometry and (contents.start or contents.amended):
            # The lower bounds, which are at place 0, count from where the stage begins.
            self._origin = -geometry.arrays(self._description.count)[0]
        self._names: dict[int, list[bytes]] = {}
        self._recalled: dict[bytes, float] = {}

    @property
    def remembers(self) -> bool:
        """Whether the open round's losses will be remembered, if they are exact."""
        return bool(self._names and self._decoder.coordinates)

    def plan(self, round: Round, worthwhile: bool) -> list[int]:
        """Choose the units to evaluate. Unless it is `worthwhile` to look, that is all of them."""
        self._names, self._recalled = {}, {}
        # Only losses are remembered.
        if worthwhile and self.repeats is not False and round.kind.holds_each_loss and not round.projections:
            self._names = dict(self._name(round)) if round.evaluations <= WIDEST_ROUND else {}
        if not (self._names and self.repeats):
            return list(range(round.units))
        units, coming = list(range(round.parents)), set[bytes]()
        for unit, names in self._names.items():
            self._recalled |= {name: loss for name in names if (loss := self._recall(name)) is not None}
            if not all(name in coming or name in self._recalled for name in names):
                units.append(unit)
                coming.update(names)
        return units

    def complete(self, round: Round, chosen: Mapping[int, Answer]) -> list[Floats]:
        """The answers to all of a round's units, given those to the planned ones."""
        if len(chosen) == round.units:
            return [answer.values for answer in chosen.values()]
        losses = dict(self._recalled)
        for unit, answer in chosen.items():
            found = round.losses(unit, answer.values) if answer.losses is None else answer.losses
            losses.update(zip(self._names.get(unit, ()), found.tolist(), strict=False))
        return [
            chosen[unit].values
            if unit in chosen
            else round.answer(unit, np.array([losses[name] for name in self._names[unit]]))
            for unit in range(round.units)
        ]

    def learn(self, round: Round, chosen: Mapping[int, Answer], changes: Changes) -> None:
        """Take in the answers that a round has committed."""
        parents = [float(chosen[unit].values[0]) for unit in range(round.parents) if chosen[unit].sound]
        rounding = ROUNDING[self._description.dtype] * abs(min(parents, default=0.0))
        if len(parents) > 1:
            repeats = self.repeats is not False and max(parents) - min(parents) <= rounding
            if repeats != self.repeats:
                self.repeats = changes.notes["repeats"] = repeats
        if not self.remembers:
            return
        # The parent is the best point, so it would have borne a lower loss out.
        unconfirmed = min(parents, default=-math.inf) - rounding
        stale = [name for name, (loss, _) in self._losses.items() if loss < unconfirmed] if parents else []
        for name in stale:
            self._forget(name, changes)
        for unit, answer in chosen.items():
            if answer.losses is not None and answer.sound:
                for name, loss in zip(self._names.get(unit, ()), answer.losses.tolist(), strict=False):
                    self._losses[name] = changes.known[name] = loss, _witness(answer.member)
        while len(self._losses) > MAX_KNOWN_POINTS:
            self._forget(next(iter(self._losses)), changes)

    def _recall(self, name: bytes) -> float | None:
        """A known loss, unless the node that gave it has since been caught out."""
        loss, witness = self._losses.get(name, (None, ""))
        member = self._members.get(witness.partition(" ")[0])
        return (
            loss if member and member.counts and not member.coarse and _witness(member) == witness else None
        )

    def _forget(self, name: bytes, changes: Changes) -> None:
        del self._losses[name]
        changes.known[name] = None

    def _name(self, round: Round) -> Iterator[tuple[int, list[bytes]]]:
        """For each unit of probes, a name for each of its points. Points with one name are the same."""
        decoder, count, probes = self._decoder, self._description.count, range(round.parents, round.units)
        if 0 < decoder.coordinates <= FEW_PARAMETERS:
            for unit in probes:
                rows = decoder.locate(round, unit)
                assert rows is not None
                yield unit, [self._name_of(row) for row in rows]
        elif not decoder.coordinates and count <= FEW_SIGNS and not decoder.rule.noise_type.is_continuous:
            directions = directions_of(decoder.rule.noise, round.seed, count, decoder.rule.tensors)
            write = directions.writer(np.zeros(count), round.basis)
            for unit in probes:
                write(offsets := np.empty((round.cost(unit), count)), *round.probes(unit))
                yield unit, [row.tobytes() for row in offsets + 0.0]

    def _name_of(self, coordinates: Floats) -> bytes:
        if self._ranges:
            return hashlib.sha256(repr(self._ranges.values(self._origin + coordinates)).encode()).digest()[
                :16
            ]
        return hashlib.sha256((coordinates + 0.0).tobytes()).digest()[:16]


def _witness(member: Member) -> str:
    """Names a member for as long as no more of its answers have been found wrong."""
    return f"{member.key} {member.lies + member.doubts}"
