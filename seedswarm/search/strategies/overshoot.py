"""Follows how far the position of `subspace` or `snake` lies beyond the bounds.

Their position is a sum of totals, so no node can clip it. Beyond a bound every probe has the same parameter, and
nothing would lead back. So `subspace` steps back now and then, and `snake` counts the overshoot against
a length.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from seedswarm.core.arithmetic.backend import directions_of
from seedswarm.core.arithmetic.moves import Move, Span
from seedswarm.core.arrays import Floats
from seedswarm.core.decoders.decoder import Decoder
from seedswarm.core.limits import MAX_COORDINATE

# Where the directions are too few to do both, stopping at a bound counts this many times as much as staying put.
BOUNDS_WEIGHT = 100.0


class Overshoot:
    def __init__(self, decoder: Decoder[Any], low: Floats, high: Floats) -> None:
        assert isinstance(decoder.rule, Span)
        self._low, self._high, self._resolution = low, high, decoder.rule.resolution
        self._offset = np.zeros(len(low))
        """The position, less the origin."""
        self._directions = directions_of(decoder.rule.noise, decoder.seed, len(low), decoder.rule.tensors)

    @classmethod
    def of(cls, decoder: Decoder[Any]) -> Overshoot | None:
        """None if there are no bounds, or too many parameters for the genesis to hold them."""
        if not (geometry := decoder.description.geometry):
            return None
        low, high = geometry.arrays(decoder.description.count)[:2]
        return cls(decoder, low, high) if np.minimum(-low, high).min() < MAX_COORDINATE else None

    def directions(self, basis: int, first: int, count: int) -> Floats:
        """Some directions, one a row."""
        rows = np.empty((count, len(self._offset)))
        self._directions.writer(np.zeros(len(self._offset)), basis)(
            rows, first + np.arange(count), np.ones(count)
        )
        return rows

    def beyond(self, moves: Floats | float = 0.0) -> Floats:
        """How far each parameter would lie beyond its bounds, after each of some moves."""
        positions = self._offset + moves
        return positions - np.clip(positions, self._low, self._high)

    def way_back(self, first: int, count: int) -> Floats:
        """The changes of some totals of basis 0 that lead back to the bounds, and move other parameters the least."""
        rows, beyond = self._resolution * self.directions(0, first, count), self.beyond()
        weights = np.where(beyond != 0, BOUNDS_WEIGHT, 1.0)
        return -np.linalg.lstsq((rows * weights).T, beyond * weights, rcond=1e-6)[0]

    def follow(self, move: Move | None) -> None:
        if move:
            rows = self.directions(move.basis, move.first, len(move.coefficients))
            self._offset += self._resolution * (move.coefficients @ rows)
