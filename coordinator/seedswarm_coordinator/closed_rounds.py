"""A round with the answers that it committed, as a run's folder keeps it."""

from __future__ import annotations

import json
import math
from dataclasses import dataclass
from functools import cached_property
from itertools import starmap

import numpy as np

from seedswarm.core.arrays import Floats
from seedswarm.core.rounds.round import Errors, Round


@dataclass(frozen=True)
class ClosedRound:
    round: Round
    answers: list[Floats]
    nodes: list[str]
    """For each unit, the name of the node that answered. It is empty if the unit's points were known already."""
    exact: dict[int, Floats]
    """The losses of the units that were reported at full precision."""

    def losses(self, unit: int) -> Floats:
        """What is known of each of a unit's evaluations: a loss or a comparison, or else NaN."""
        return self.exact[unit] if unit in self.exact else self.round.losses(unit, self.answers[unit])

    def failures(self, unit: int, errors: Errors) -> list[tuple[int, int, int, int, str]]:
        """The rows to store for a unit's failed evaluations. An error counts only where no loss contradicts it."""
        losses, round = self.losses(unit), self.round
        failed = [
            row
            for row, loss in enumerate(losses.tolist())
            if math.isinf(loss) or (math.isnan(loss) and row in errors)
        ]
        return [(round.generation, round.number, unit, row, errors.get(row, "")) for row in failed]

    @cached_property
    def lowest(self) -> float:
        """The lowest loss that the round is said to have found."""
        round = self.round
        values = np.concatenate(list(starmap(round.plain, enumerate(self.answers))))
        probes = values[round.parents :]
        losses = probes[:0] if round.kind.holds_slopes else probes[round.kind.measured]
        known = *values[: round.parents].tolist(), *map(min, self.exact.values())
        return min((float(losses.min(initial=np.inf)) + round.reference, *known))

    def row(self) -> tuple[int, int, float, bytes]:
        """The generation, the number, the lowest loss and the bytes to store."""
        round, values = self.round, np.concatenate(self.answers)
        names = {name: place for place, name in enumerate(dict.fromkeys(self.nodes))}
        exact = {unit: losses.tolist() for unit, losses in self.exact.items()}
        who = json.dumps([list(names), [names[name] for name in self.nodes], exact], separators=(",", ":"))
        data = b"\n".join((round.pack(), who.encode(), values.astype("<f8").tobytes()))
        return round.generation, round.number, self.lowest, data

    @classmethod
    def unpack(cls, data: bytes) -> ClosedRound:
        packed, who, values = data.split(b"\n", 2)
        round, (names, places, exact) = Round.unpack(packed), json.loads(who)
        ends = np.cumsum([round.size(unit) for unit in range(round.units)])
        return cls(
            round,
            np.split(np.frombuffer(values, "<f8").astype(np.float64), ends[:-1]),
            [names[place] for place in places],
            {int(unit): np.array(losses) for unit, losses in exact.items()},
        )
