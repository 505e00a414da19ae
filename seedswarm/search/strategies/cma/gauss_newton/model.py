"""A model of the residuals around a point, from whichever points have been evaluated near it.

Each residual is taken to be quadratic, with the least curvature that explains those points, as in Zhang, Conn and
Scheinberg, "A derivative-free algorithm for least-squares minimization", 2010. Read as a Gaussian process, the model
also says how well it knows each slope, and so where a probe is needed. With n + 1 points it is the linear model of
Cartis and Roberts, "A derivative-free Gauss-Newton method", 2019. Moves count in each coordinate's size.
"""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray

from seedswarm.core.arrays import Floats
from seedswarm.search.strategies.cma.gauss_newton import trust_region

# At this distance, a point's higher terms are taken to be as large as its quadratic one.
CUBIC_DISTANCE = 0.5
# They are at least this share of it, which keeps the matrices sound.
LEAST_ERROR = 1e-3
# Residuals bend most along the axes that change them most, so distances count by that, down to this share.
# Without that, fits take 6% to 10% more evaluations.
LEAST_WEIGHT = 0.1
# An axis's change is that over this distance, with its curvature. Without that, the problems of Moré and Wild take 10%
# more evaluations.
BEND_DISTANCE = 0.3
# The uncertainty of a slope about which no point says anything.
UNKNOWN = 1e6
# The model's own minimum is sought in so many Newton steps. With one, 64 workers take 25% more turns.
NEWTON_STEPS = 5
# Each is tried at these shares. With only the first, fits take 28% more evaluations.
SHARES = 1.0, 0.5, 0.2, 0.05, 0.01, 0.001


class Model:
    """Predicts the residuals after a move from the centre."""

    def __init__(self, centre: Floats, moves: Floats, residuals: Floats) -> None:
        """`centre` has the residuals there. `moves` and `residuals` have a row for each other point."""
        self.centre = centre
        self._interpolate(moves, residuals - centre, np.ones(moves.shape[1]))
        effects = np.linalg.norm(self.slopes, axis=1)
        effects = effects + BEND_DISTANCE * np.linalg.norm(self._directions.T**2 @ self._bends, axis=1)
        self._interpolate(
            moves, residuals - centre, np.maximum(effects / (effects.max() or 1.0), LEAST_WEIGHT)
        )

    def _interpolate(self, moves: Floats, changes: Floats, weights: Floats) -> None:
        count, distances = len(weights), np.linalg.norm(moves * weights, axis=1)[:, None]
        directions = moves * weights / distances
        errors = LEAST_ERROR**2 + (distances[:, 0] / CUBIC_DISTANCE) ** 2
        factor = np.linalg.cholesky((directions @ directions.T) ** 2 + np.diag(errors))
        design, observed = (np.linalg.solve(factor, each / distances**2) for each in (moves, changes))
        basis, triangle = np.linalg.qr(np.vstack([design, np.diag(1 / UNKNOWN / weights**2)]))
        inverse = np.linalg.solve(triangle, np.eye(count))
        self.slopes: Floats = inverse @ (basis[: len(moves)].T @ observed)
        """The Jacobian, with a row for each axis."""
        self._directions = directions * weights
        self._bends = np.linalg.solve(factor.T, observed - design @ self.slopes)
        self._spread = inverse / weights[:, None] ** 2

    def uncertainties(self) -> Floats:
        """For each axis, how long a single probe would be that gave its slope as well as it is known."""
        return np.linalg.norm(self._spread, axis=1)

    def least_known(self, among: NDArray[np.bool_], count: int) -> list[int]:
        """So many axes to probe: each is the least known, once the earlier ones are."""
        spread, found = self._spread * among[:, None], list[int]()
        for _ in range(min(count, int(among.sum()))):
            variances = np.where(among, np.square(spread).sum(axis=1), -1.0)
            variances[found] = -1.0
            found.append(axis := int(variances.argmax()))
            spread = spread - np.outer(spread @ spread[axis] / (variances[axis] or 1.0), spread[axis])
        return found

    def residuals(self, move: Floats) -> Floats:
        return self.centre + move @ self.slopes + (self._directions @ move) ** 2 @ self._bends

    def loss(self, move: Floats) -> float:
        return float(np.square(self.residuals(move)).sum())

    def lowest(self, low: Floats, high: Floats, radius: float) -> Floats:
        """The move to the model's lowest point, within a box and a ball."""
        move = np.clip(np.zeros(len(low)), low, high)
        for number in range(NEWTON_STEPS):
            residuals, directions = self.residuals(move), self._directions
            slopes = self.slopes + 2 * (directions.T * (directions @ move)) @ self._bends
            hessian = slopes @ slopes.T
            whole = hessian + 2 * (directions.T * (self._bends @ residuals)) @ directions
            if number and np.linalg.eigvalsh(whole)[0] > 0:
                hessian = whole
            target = trust_region.lowest(slopes @ residuals - hessian @ move, hessian, low, high, radius)
            tries = (target + (1 - share) * (move - target) for share in SHARES)
            if (lower := next((each for each in tries if self.loss(each) < self.loss(move)), None)) is None:
                break
            move = lower
        return move
