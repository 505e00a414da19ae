"""`subspace`: search within `k` fixed random directions, whose coefficients are the whole model.

The idea is that of Li et al., "Measuring the intrinsic dimension of objective landscapes", 2018. The
optimiser runs on the coordinator. It is momentum, because then the last step is all the state there is.
"""

from __future__ import annotations

import numpy as np

from seedswarm.core.arithmetic.moves import Move
from seedswarm.core.arrays import Floats
from seedswarm.core.chain.records import Record
from seedswarm.core.decoders import coefficients
from seedswarm.core.decoders.subspace import SubspaceDecoder, SubspaceSettings
from seedswarm.core.decoders.totals import RESOLUTION
from seedswarm.core.limits import MAX_TOTAL
from seedswarm.core.rounds.round import single
from seedswarm.search.rounds import Asking, Budget
from seedswarm.search.strategies.overshoot import Overshoot
from seedswarm.search.strategies.slopes import SlopeSearch

# The position returns to the bounds this often. Held on one at all times, its slope there would drown the others.
RETURN_GENERATIONS = 8


class SubspaceSearch(SlopeSearch[SubspaceSettings, SubspaceDecoder]):
    def __init__(self, settings: SubspaceSettings, decoder: SubspaceDecoder, seed: int) -> None:
        super().__init__(settings, decoder, seed)
        self._velocity = np.zeros(settings.dimensions)
        self._overshoot = Overshoot.of(decoder)
        self._next = 0
        """The first direction of the next step."""

    def learn(self, record: Record) -> Move | None:
        units, dimensions, returns = self._units(), self.settings.dimensions, self._returns
        move = super().learn(record)
        if self._overshoot:
            self._overshoot.follow(move)
        first, size, values = self.decoder.unpack(record.step)
        self._velocity[first : first + len(values)] = 0.0 if returns else values * size / units
        self._next = (first + (len(values) or self._plan(Budget(), dimensions - first)[0])) % dimensions
        return move

    @property
    def _returns(self) -> bool:
        """Whether this generation's step leads back to the bounds."""
        is_due = self.generation % RETURN_GENERATIONS == 0
        return bool(is_due and self._overshoot and self._overshoot.beyond().any())

    def _units(self) -> float:
        """The step size, in integers of a total."""
        return self._factor() / RESOLUTION

    def find(self) -> Asking[Record]:
        settings, first, totals = self.settings, self._next, self.decoder.totals
        found = yield from self._measure(0, first, len(totals) - first)
        width = len(found.descent)
        block = slice(first, first + width)
        changes: Floats = np.zeros(width)
        if found.descent.any():
            descent = found.descent / np.sqrt(np.mean(found.descent**2))
            velocity = settings.momentum * self._velocity[block] + (1 - settings.momentum) * descent
            changes = self._units() * velocity
            changes -= min(1.0, self._rate() * settings.weight_decay) * totals[block]
        if self._overshoot and self._returns:
            changes = self._overshoot.way_back(first, width)
        # Half the room that is left, so that rounding cannot carry a total out of range.
        room = (MAX_TOTAL - float(np.abs(totals[block]).max())) // 2
        values, size = coefficients.quantise(np.clip(changes, -room, room), settings.bits)
        step = first.to_bytes(2, "little") + coefficients.pack(single(size), values, settings.bits)
        return found.record(step)
