"""One Gauss-Newton descent. On a sum of squares it needs far fewer evaluations than one that sees only the sum.

It goes on for as long as it makes clear progress. A quasi-Newton descent then finishes from its curvature: projections
distort that, and Gauss-Newton alone would never learn by how much.
"""

from __future__ import annotations

import math

import numpy as np
from numpy.typing import NDArray

from seedswarm.core.arrays import Floats
from seedswarm.core.decoders.cma.decoder import CmaDecoder
from seedswarm.search.strategies.cma.choices import held
from seedswarm.search.strategies.cma.descent import Descent
from seedswarm.search.strategies.cma.gauss_newton.state import State, most_points
from seedswarm.search.strategies.cma.memos import Place, place_of
from seedswarm.search.strategies.cma.quasi_newton_descent import QuasiNewtonDescent

# An evaluation gives so many projections of its residuals, which distort a curvature by about a fifth. With 40,
# a fit of ten parameters takes 19% more evaluations.
FEWEST_PROJECTIONS = 64
# It gives at least so many for each coordinate. Without that, a fit of 24 takes 25% more.
PROJECTIONS_A_COORDINATE = 4
# A descent that stalls at this many times the lowest loss is given up. Without that, many minima take 20% longer.
NOT_WORTH_FINISHING = 2.0
# No curvature that is handed on counts as less than this share of the largest.
LEAST_CURVATURE = 1e-10


def projections(decoder: CmaDecoder) -> int:
    wanted = max(FEWEST_PROJECTIONS, PROJECTIONS_A_COORDINATE * decoder.count)
    return min(decoder.description.residuals, wanted)


class Fit(Descent):
    """Its whole state is in its latest memo. Its base in the decoder is its lowest trial point."""

    def __init__(self, decoder: CmaDecoder, base: int, start: Floats, began: Place, units: Floats) -> None:
        super().__init__(decoder, base, start, began)
        self.units = units
        self.state: State | None = None
        self._doubted_at = -1

    @property
    def axes(self) -> NDArray[np.bool_]:
        """The coordinates that it moves."""
        decoder = self._decoder
        widest_grain = 0.0 if self.began is Place.NEIGHBOUR else decoder.high - decoder.low
        return ~held(decoder) & (decoder.grains <= widest_grain)

    @property
    def keeps_slopes(self) -> bool:
        """Whether a step has room for the points that give them all."""
        return bool(most_points(self._decoder.count, projections(self._decoder)) > self.axes.sum())

    @property
    def is_doubted(self) -> bool:
        return self._doubted_at >= 0

    def doubt(self) -> None:
        """Have it measure its own point again, and forget the others."""
        self._doubted_at = self._decoder.generation

    def learn(self, memo: bytes, known: float) -> None:
        super().learn(memo, known)
        self.ended |= bool(self.state and self.state.has_stalled) and self.loss > NOT_WORTH_FINISHING * known

    def successor(self) -> Descent:
        if not (self.state and self.state.has_stalled) or self.ended:
            return self
        inverse = None if self.is_doubted else self._inverse_hessian(self.state)
        return QuasiNewtonDescent.after(self._decoder, self, inverse)

    def _take(self, memo: bytes) -> bool:
        decoder, is_trial = self._decoder, place_of(memo) is Place.TRIAL
        self.state = State.unpack(memo, decoder.count, projections(decoder))
        loss = self.state.centre.loss
        if not is_trial and self._doubted_at < decoder.generation:
            self._doubted_at = -1
        if is_trial and loss < self.loss:
            self._gains.append(self.loss - loss)
        self.first_loss = self.state.first_loss if self.steps == 1 else self.first_loss
        self.point, self.loss, self.units = decoder.base(self.base), loss, self.state.units
        return not (loss and self.state.radius and self.axes.any())

    def _inverse_hessian(self, state: State) -> Floats | None:
        """The inverse of 2JᵀJ, over all coordinates, each in its size."""
        if not (0 < self.loss < math.inf and len(state.points) > self.axes.sum() > 0):
            return None
        slopes = state.model(self.axes).slopes
        hessian = np.zeros((self._decoder.count,) * 2)
        hessian[np.ix_(self.axes, self.axes)] = slopes @ slopes.T
        if not (largest := float(np.diag(hessian).max())):
            return None
        # A coordinate that has shown no effect may move as far as the least of the others.
        diagonal = np.diag(hessian).copy()
        diagonal[diagonal < LEAST_CURVATURE * largest] = diagonal[diagonal >= LEAST_CURVATURE * largest].min()
        np.fill_diagonal(hessian, diagonal * (1 + LEAST_CURVATURE))
        shares = self.units / self._decoder.sizes
        return np.asarray(np.linalg.inv(hessian) / (2 * self.loss) * shares * shares[:, None])
