"""Standard errors and correlations at a minimum of a sum of squares, from the Jacobian there.

The covariance is s² (JᵀJ)⁻¹, where s² is the loss over the degrees of freedom, as in Seber and Wild, "Nonlinear
regression", chapter 2. It takes the residuals to be independent, and of one variance.
"""

from __future__ import annotations

import math
from collections.abc import Callable

import numpy as np

from seedswarm.core.arrays import Floats
from seedswarm.core.decoders.cma.decoder import CmaDecoder
from seedswarm.core.rounds.round import Round
from seedswarm.core.rounds.stencils import Stencil
from seedswarm.search.error_bars import ErrorBars
from seedswarm.search.rounds import Asking
from seedswarm.search.strategies.cma.choices import continuous
from seedswarm.search.strategies.cma.gauss_newton import jacobian
from seedswarm.search.strategies.cma.gauss_newton.jacobian import FELT, Jacobian

# With so many projections, chance changes a standard error by about 2%. Only anchors send them.
PROJECTIONS = 1024
# A parameter lies on a bound if it is within this share of its size,
ON_BOUND = 1e-9
# or this share of the standard error that it would have if all others were known.
NEAR_BOUND = 0.05


def projections(decoder: CmaDecoder) -> int:
    return min(decoder.description.residuals, max(PROJECTIONS, 4 * decoder.count))


def measure(
    decoder: CmaDecoder, centre: Floats, round_of: Callable[[Stencil, int], Round | None]
) -> Asking[ErrorBars | None]:
    """Find the error bars at some coordinates. None if the evaluations for them fail, or cannot be had."""
    count, room = decoder.count, np.minimum(decoder.high - centre, centre - decoder.low)
    residuals = decoder.description.residuals
    movable = continuous(decoder)
    inside = movable & (room > ON_BOUND * decoder.sizes)
    covariance, is_determined = np.full((count, count), np.nan), np.zeros(count, bool)
    if inside.any():
        if not (found := (yield from jacobian.measure(decoder, centre, inside, round_of))):
            return None
        found = found.only(_is_clear(found, room, residuals))
        if (inside := found.axes).any():
            covariance[np.ix_(inside, inside)], is_determined[inside] = _covariance(found, residuals)
    stderr = np.sqrt(np.diag(covariance))
    # An error bar that is wider than the bounds says less than they do.
    is_determined &= ~(stderr > decoder.high - decoder.low)
    stderr = np.where(is_determined, stderr, np.nan)
    with np.errstate(invalid="ignore"):
        correlations = np.clip(covariance / stderr / stderr[:, None], -1, 1)
    undetermined, on_bound = (
        np.flatnonzero(each).tolist() for each in (inside & ~is_determined, movable & ~inside)
    )
    return ErrorBars(stderr, correlations, undetermined, on_bound)


def _is_clear(found: Jacobian, room: Floats, residuals: int) -> jacobian.Mask:
    """Which of the measured parameters are clear of their bounds. Rounding may leave a search just short of one."""
    effects = np.linalg.norm(found.changes, axis=1)
    changes_to_bound = room[found.axes] / np.abs(found.lengths) * effects
    return np.asarray((changes_to_bound > NEAR_BOUND * math.sqrt(found.loss / residuals)) | (effects <= FELT))


def _covariance(found: Jacobian, residuals: int) -> tuple[Floats, jacobian.Mask]:
    """That of the measured parameters, and which of them take no part in a combination that changes nothing.

    It is NaN if there are no residuals to spare, since their variance is then unknown.
    """
    count, sent = found.changes.shape
    combinations, strengths, _ = np.linalg.svd(found.changes, full_matrices=count > sent)
    rank = int((strengths > FELT).sum())
    felt, unfelt = combinations[:, :rank] / strengths[:rank], combinations[:, rank:] / FELT
    inverse = felt @ felt.T
    # Noise alone gives a parameter a small part in an unfelt combination, but less than this.
    is_determined = np.square(unfelt).sum(axis=1) <= np.diag(inverse)
    variance = found.loss / (residuals - rank) if residuals > rank else np.nan
    # The inverse of a projected matrix is too large on average, by the mean of an inverse Wishart matrix.
    unbiased = (sent - rank - 1) / sent if sent < residuals else 1.0
    return unbiased * variance * inverse * found.lengths * found.lengths[:, None], is_determined
