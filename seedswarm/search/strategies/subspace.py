"""`subspace`: search within `k` fixed random directions, whose coefficients are the whole model.

The idea is that of Li et al., "Measuring the intrinsic dimension of objective landscapes", 2018. The
optimiser runs on the coordinator. It is momentum, because then the last step is all the state there is.
"""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from pydantic import Field

from seedswarm.chain.genesis import Description
from seedswarm.chain.records import Record
from seedswarm.limits import MAX_DIRECTIONS, MAX_TOTAL
from seedswarm.parameters.moves import Move, Span
from seedswarm.search.rounds import single
from seedswarm.search.strategies import coefficients
from seedswarm.search.strategies.search import Asking, Budget
from seedswarm.search.strategies.slopes import SlopeSearch, SlopeSettings
from seedswarm.search.strategies.totals import RESOLUTION, TotalsDecoder, check_totals
from seedswarm.util.arrays import Integers

# With fewer parameters a coefficient than this, walsh directions lose rank.
WALSH_FROM_PARAMETERS = 16


class SubspaceSettings(SlopeSettings):
    dimensions: int = Field(default=256, ge=1, le=MAX_DIRECTIONS)

    def defaults(self, description: Description) -> dict[str, Any]:
        k = self.given("dimensions", min(self.dimensions, 2 * description.count))
        return super().defaults(description) | {
            "dimensions": k,
            "population": max(2, k * self.sides),
            "noise": "walsh" if description.count >= WALSH_FROM_PARAMETERS * k else "gaussian",
            # A step of signs cannot remember how fast it was going.
            "momentum": 0.0 if self.bits == 1 else self.momentum,
        }


class SubspaceDecoder(TotalsDecoder[SubspaceSettings]):
    reads = "noise", "dimensions", "learning_rate", "bits"
    offers_checkpoints = True

    def __init__(self, settings: SubspaceSettings, description: Description, seed: int) -> None:
        super().__init__(settings, description, seed)
        # So that `learning_rate` is the RMS step of a parameter, as it is for `gradient`.
        overlap = 1 if settings.noise == "coordinate" else settings.dimensions
        self.rule = Span(settings.noise, settings.learning_rate * RESOLUTION / math.sqrt(overlap))
        self.max_step_bytes = 2 + coefficients.packed_bytes(settings.dimensions, settings.bits)
        self.totals = np.zeros(settings.dimensions, np.int64)

    def step_bytes(self, data: memoryview) -> int:
        return 2 + coefficients.length(data[2:], self.settings.bits)

    def unpack(self, step: bytes) -> tuple[int, float, Integers]:
        """A step's first direction, what one integer of it is worth, and its integers."""
        return int.from_bytes(step[:2], "little"), *coefficients.unpack(step[2:], self.settings.bits)

    def _decode(self, step: bytes) -> Move | None:
        first, size, values = self.unpack(step)
        block = slice(first, first + len(values))
        if block.stop > len(self.totals) or size * np.abs(values).max(initial=0) > 2 * MAX_TOTAL:
            raise ValueError("a step leaves the subspace")
        changes = np.rint(values * size).astype(np.int64)
        check_totals(self.totals[block] + changes)
        self.totals[block] += changes
        return Move(0, first, changes) if changes.any() else None

    def _moves(self, totals: Integers) -> list[Move]:
        if len(totals) != len(self.totals):
            raise ValueError(f"there are {len(totals)} totals for {len(self.totals)} dimensions")
        return [Move(0, 0, totals)]


class SubspaceSearch(SlopeSearch[SubspaceSettings, SubspaceDecoder]):
    def __init__(self, settings: SubspaceSettings, decoder: SubspaceDecoder, seed: int) -> None:
        super().__init__(settings, decoder, seed)
        self._velocity = np.zeros(settings.dimensions)
        self._next = 0
        """The first direction of the next step."""

    def learn(self, record: Record) -> Move | None:
        units, dimensions = self._units(), self.settings.dimensions
        move = super().learn(record)
        first, size, values = self.decoder.unpack(record.step)
        self._velocity[first : first + len(values)] = values * size / units
        self._next = (first + (len(values) or self._plan(Budget(), dimensions - first)[0])) % dimensions
        return move

    def _units(self) -> float:
        """The step size, in integers of a total."""
        return self._factor() / RESOLUTION

    def find(self) -> Asking[Record]:
        settings, first, totals = self.settings, self._next, self.decoder.totals
        found = yield from self._measure(0, first, len(totals) - first)
        width = len(found.descent)
        block, changes = slice(first, first + width), np.zeros(width)
        if found.descent.any():
            descent = found.descent / np.sqrt(np.mean(found.descent**2))
            changes = self._units() * (
                settings.momentum * self._velocity[block] + (1 - settings.momentum) * descent
            )
            changes -= min(1.0, self._rate() * settings.weight_decay) * totals[block]
        # Half the room that is left, so that rounding cannot carry a total out of range.
        room = (MAX_TOTAL - float(np.abs(totals[block]).max())) // 2
        values, size = coefficients.quantise(np.clip(changes, -room, room), settings.bits)
        return found.record(
            first.to_bytes(2, "little") + coefficients.pack(single(size), values, settings.bits)
        )
