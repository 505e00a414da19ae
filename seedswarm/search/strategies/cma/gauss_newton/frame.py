"""Turns a Gauss-Newton descent's moves and probes into stencils, within the bounds and on whole numbers."""

from __future__ import annotations

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from seedswarm.core.arrays import Floats
from seedswarm.core.decoders.cma.decoder import CmaDecoder
from seedswarm.core.rounds.stencils import Stencil
from seedswarm.search.strategies.cma.differences import SHORTEST
from seedswarm.search.strategies.cma.requests import entries, stencil_at


class Frame:
    """A move or a set of probes has an entry for each of the `axes`, which counts in that coordinate's unit."""

    def __init__(self, decoder: CmaDecoder, axes: NDArray[np.bool_], base: int, units: Floats) -> None:
        self._decoder, self._axes, self._base = decoder, axes, base
        self._units = units[axes]
        self.grains = decoder.grains[axes] / self._units

    def room(self, point: Floats) -> tuple[Floats, Floats]:
        """The moves to the two bounds."""
        low, high = self._decoder.low - point, self._decoder.high - point
        return low[self._axes] / self._units, high[self._axes] / self._units

    def moved(self, point: Floats, move: Floats) -> Stencil:
        """The stencil of the one point to which a move leads."""
        decoder, axes, (low, high) = self._decoder, self._axes, self.room(point)
        target = point.copy()
        inside = point[axes] + move * self._units
        target[axes] = np.select([move <= low, move >= high], [decoder.low[axes], decoder.high[axes]], inside)
        return stencil_at(decoder, self._base, target)

    def with_probes(self, centre: Stencil, lengths: Floats) -> Stencil:
        """Add a probe along each axis whose length is not zero. One that has no room points the other way."""
        behind, ahead = map(np.abs, self.room(self._decoder.centre(centre)))
        sizes, whole = np.clip(np.abs(lengths), SHORTEST, np.maximum(ahead, behind)), self.grains > 0
        sizes[whole] = np.maximum(np.floor(sizes[whole] / self.grains[whole]), 1) * self.grains[whole]
        is_roomier_ahead = ahead > behind
        forwards = np.where(
            lengths > 0, (sizes <= ahead) | is_roomier_ahead, (sizes > behind) & is_roomier_ahead
        )
        probes = np.zeros(self._decoder.count)
        probes[self._axes] = np.where(forwards, sizes, -sizes) * self._units * (lengths != 0)
        stencil = replace(centre, lengths=entries(probes))
        return replace(stencil, count=1 + stencil.axes)
