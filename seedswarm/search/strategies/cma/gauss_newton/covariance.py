"""Standard errors and correlations at a minimum of a sum of squares, from the Jacobian there.

The covariance is s² (JᵀJ)⁻¹, where s² is the loss over the degrees of freedom, as in Seber and Wild, "Nonlinear
regression", chapter 2. It takes the residuals to be independent, and of one variance.
"""

from __future__ import annotations

import math

import numpy as np

from seedswarm.core.arrays import Floats
from seedswarm.core.decoders.cma.decoder import CmaDecoder
from seedswarm.search.error_bars import ErrorBars
from seedswarm.search.rounds import Asking
from seedswarm.search.strategies.cma.choices import continuous
from seedswarm.search.strategies.cma.gauss_newton import jacobian
from seedswarm.search.strategies.cma.gauss_newton.jacobian import (
    ENOUGH,
    FAINT,
    FELT,
    LONGEST,
    Jacobian,
    Mask,
    RoundOf,
)

# With so many projections, chance changes a standard error by about 2%. Only anchors send them.
PROJECTIONS = 1024
# Rounding may leave a search just short of a bound. So a parameter lies on one if it is within this share of the
# standard error that it would have if all others were known,
NEAR_BOUND = 0.05
# and within this share of a large change.
FURTHEST_FROM_BOUND = 1e-3
# Errors alone give a parameter a part in an unfelt combination, of up to about its standard error for unit noise. One
# whose part is this many times that is undetermined.
REAL_PART = 1.5


def projections(decoder: CmaDecoder) -> int:
    return min(decoder.description.residuals, max(PROJECTIONS, 4 * decoder.count))


def measure(
    decoder: CmaDecoder, centre: Floats, units: Floats, round_of: RoundOf
) -> Asking[ErrorBars | None]:
    """Find the error bars at some coordinates. None if the evaluations fail, cannot be had, or are too coarse."""
    count, residuals, movable = decoder.count, decoder.description.residuals, continuous(decoder)
    if not (found := (yield from jacobian.measure(decoder, centre, units, movable, round_of))):
        return None
    # A search may well have drifted to a bound along a combination that changes nothing.
    is_determined, covariance = np.zeros(count, bool), np.full((count, count), np.nan)
    is_determined[found.axes] = _is_determined(found)
    room = np.minimum(decoder.high - centre, centre - decoder.low)[found.axes]
    changes_to_bound = room / np.abs(found.lengths) * np.linalg.norm(found.changes, axis=1)
    is_near = changes_to_bound <= NEAR_BOUND * math.sqrt(found.loss / residuals)
    is_near &= room <= FURTHEST_FROM_BOUND * units[found.axes]
    # A model may be singular on a bound, which would pass for rounding.
    if _is_too_coarse(found.only(~is_near), residuals, units):
        return None
    free = found.only(~(is_near & is_determined[found.axes]))
    if free.axes.any():
        covariance[np.ix_(free.axes, free.axes)] = _covariance(free, residuals)
    stderr = np.sqrt(np.diag(covariance))
    # An error bar that is wider than the bounds says less than they do.
    is_determined &= ~(stderr > decoder.high - decoder.low)
    stderr = np.where(is_determined, stderr, np.nan)
    with np.errstate(invalid="ignore"):
        correlations = np.clip(covariance / stderr / stderr[:, None], -1, 1)
    undetermined, on_bound = np.flatnonzero(free.axes & ~is_determined), np.flatnonzero(movable & ~free.axes)
    return ErrorBars(stderr, correlations, undetermined.tolist(), on_bound.tolist())


def _is_too_coarse(found: Jacobian, residuals: int, units: Floats) -> bool:
    """Whether the model's rounding may hide a combination of parameters that the data determines well.

    One that is not felt surely changes nothing if its parts show no effect, or clear ones that cancel altogether.
    """
    unfelt = _combinations(found)[1].T
    whole = np.linalg.norm(unfelt @ found.changes, axis=1)
    parts = np.linalg.norm(unfelt * np.linalg.norm(found.changes, axis=1), axis=1)
    doubtful = unfelt[(whole > FAINT) | ((parts > FAINT) & (parts < ENOUGH))]
    least_errors = math.sqrt(found.loss / residuals) * np.abs(doubtful * found.lengths) / FELT
    return bool((least_errors < LONGEST * units[found.axes]).all(axis=1).any())


def _combinations(found: Jacobian) -> tuple[Floats, Floats]:
    """The combinations of parameters that are felt, each over its strength, and the others. Each is a column."""
    count, sent = found.changes.shape
    combinations, strengths, _ = np.linalg.svd(found.changes, full_matrices=count > sent)
    rank = int((strengths > FELT).sum())
    return combinations[:, :rank] / strengths[:rank], combinations[:, rank:]


def _is_determined(found: Jacobian) -> Mask:
    """Which of the measured parameters take no part in a combination that changes nothing."""
    felt, unfelt = (np.linalg.norm(each, axis=1) for each in _combinations(found))
    return np.asarray(unfelt <= REAL_PART * felt)


def _covariance(found: Jacobian, residuals: int) -> Floats:
    """That of the measured parameters. It is NaN with no residuals to spare, since their variance is then unknown."""
    felt = _combinations(found)[0] * found.lengths[:, None]
    rank, sent = felt.shape[1], found.changes.shape[1]
    variance = found.loss / (residuals - rank) if residuals > rank else np.nan
    # The inverse of a projected matrix is too large on average, by the mean of an inverse Wishart matrix.
    unbiased = (sent - rank - 1) / sent if sent < residuals else 1.0
    return np.asarray(unbiased * variance * felt @ felt.T)
