"""The quadratic model of a descent: its inverse Hessian, and the path to its minimum within the bounds.

See Nocedal and Wright, "Numerical optimization", chapters 3 and 6. Vectors count in each coordinate's size.
"""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from seedswarm.core.arrays import Floats
from seedswarm.core.decoders.cma.decoder import CmaDecoder

# One measurement lowers no curvature below this share of the model's. A ripple would otherwise look like a plain.
# Without it, 200 workers reach 5 points fewer of COCO's targets in 30 turns, but smooth problems take 31% fewer turns.
LEAST_CURVATURE = 0.3
# No eigenvalue counts as less than this share of the largest.
LEAST_EIGENVALUE = 1e-14


def updated(inverse: Floats, move: Floats, change: Floats) -> Floats:
    """The inverse Hessian, once BFGS has taken in the change of the gradient over a move."""
    with np.errstate(all="ignore"):
        if not (curvature := float(move @ change)) > 0:
            return inverse
        pulled = inverse @ change
        cross = np.outer(pulled, move / curvature)
        along = np.outer(move, move * ((1 + change @ pulled / curvature) / curvature))
        result = inverse - cross - cross.T + along
    return result if np.isfinite(result).all() else inverse


def factor_of(inverse: Floats) -> Floats:
    """A matrix `F` for which `F.T @ F` is an inverse Hessian, even one that rounding has made indefinite."""
    scales = np.sqrt(np.maximum(np.abs(np.diag(inverse)), 1e-300))
    values, vectors = np.linalg.eigh(np.clip(inverse / scales / scales[:, None], -1, 1))
    return (vectors * np.sqrt(np.maximum(values, LEAST_EIGENVALUE))).T * scales


def measured_factor(factor: Floats, moves: Floats, changes: Floats) -> Floats | None:
    """The triangular factor, once block BFGS has taken in the gradient's changes over several moves, one a column.

    Where the moves span the space, that is the Hessian which they measure. Downward curvature counts as upward.
    """
    with np.errstate(all="ignore"):
        left, lengths, right = np.linalg.svd(np.linalg.solve(factor.T, moves), full_matrices=False)
        kept = lengths > 1e-3 * lengths[0]
        basis, changes = left[:, kept], factor @ changes @ right[kept].T / lengths[kept]
        if not (kept.any() and np.abs(changes).max() < 1e100):
            return None
        values, vectors = np.linalg.eigh((basis.T @ changes + changes.T @ basis) / 2)
        values = np.maximum(np.abs(values), max(LEAST_CURVATURE, LEAST_EIGENVALUE * np.abs(values).max()))
        outside, turned = np.eye(len(factor)) - basis @ basis.T, vectors.T @ basis.T
        rest = outside - outside @ changes @ (vectors / values) @ turned
        stacked = np.vstack([turned / np.sqrt(values)[:, None], rest]) @ factor
        return np.asarray(np.linalg.qr(stacked, mode="r"))


@dataclass(frozen=True)
class Path:
    """The move for each share of a step. Whole numbers stay whole, and the other coordinates follow them."""

    direction: Floats
    slope: float
    """That of the loss, along the whole direction."""
    whole: NDArray[np.intp]
    """The whole numbers that it moves."""
    grains: Floats
    response: Floats
    """How far the model's minimum moves with each of those."""

    @property
    def least_share(self) -> float:
        """The share below which no whole number moves."""
        return float(np.min(self.grains / 2 / np.abs(self.direction[self.whole])))

    def at(self, share: float) -> Floats:
        move = share * self.direction
        if len(self.whole):
            rounded = np.rint(move[self.whole] / self.grains) * self.grains
            move = move + self.response @ (rounded - move[self.whole])
            move[self.whole] = rounded
        return move


def downhill(
    decoder: CmaDecoder, point: Floats, gradient: Floats, inverse: Floats, reach: float, holds_whole: bool
) -> Path | None:
    """The path to the model's minimum, cut to change no coordinate by more than `reach`. None if there is none.

    A whole number is held still, unless the model moves it at least half of the way to the next. A choice always is.
    """
    grains = decoder.grains / decoder.sizes
    at_low = (point <= decoder.low) | (point - decoder.grains < decoder.low)
    at_high = (point >= decoder.high) | (point + decoder.grains > decoder.high)
    held = (at_low & (gradient >= 0)) | (at_high & (gradient <= 0)) | (holds_whole & (grains > 0))
    held |= decoder.unordered
    with np.errstate(all="ignore"):
        while not held.all() and np.isfinite(inverse).all():
            free = _restricted(inverse, held)
            direction = free @ np.where(held, 0.0, -gradient) * ~held
            direction *= min(1.0, max(reach, 0.0) / np.abs(direction).max())
            stuck = (
                (at_low & (direction < 0)) | (at_high & (direction > 0)) | (np.abs(direction) < grains / 2)
            )
            if (stuck & ~held).any():
                held = held | stuck
            elif -math.inf < (slope := float(direction @ gradient)) < 0:
                whole = np.flatnonzero(~held & (grains > 0))
                response = free[:, whole] @ _pseudo_inverse(free[np.ix_(whole, whole)]) * ~held[:, None]
                return Path(direction, slope, whole, grains[whole], response)
            else:
                break
    return None


def _restricted(inverse: Floats, held: NDArray[np.bool_]) -> Floats:
    """The inverse Hessian of the coordinates that are not held: a Schur complement."""
    rows = inverse[held]
    return inverse - rows.T @ _pseudo_inverse(rows[:, held]) @ rows if held.any() else inverse


def _pseudo_inverse(matrix: Floats) -> Floats:
    """That of a symmetric matrix whose diagonal may span many powers of ten."""
    scales = 1 / np.sqrt(np.maximum(np.abs(np.diag(matrix)), 1e-300))
    unit = np.clip(np.nan_to_num(matrix * scales * scales[:, None]), -1, 1)
    return np.linalg.pinv(unit, hermitian=True) * scales * scales[:, None] if len(matrix) else matrix
