"""Corrects projections of residuals by the exact losses, so that the squares of each point's add up to its own.

The corrected ones are the residuals of another problem with the very same loss, so the minimum is the true one. All
points get one linear map, the nearest to the identity that does it. So a linear model stays linear, and each
further point undoes more of what the projections distort.
"""

from __future__ import annotations

import numpy as np

from seedswarm.core.arrays import Floats

# A loss is matched to within this share, which float32 projections allow.
ROUNDING = 1e-6
# The map stretches no direction's square by more than this, or shrinks it by more. With no map, rounded fits take 53%
# more evaluations, and others about 5%.
MOST_STRETCH = 10.0


def corrected(projections: Floats, losses: Floats) -> Floats:
    """Correct some points' projections, a row each. They come as shares of the roots of their losses.

    The rows that are returned count in the root of the first loss, and may be shorter.
    """
    shares = losses / losses[0]
    rows = np.asarray(np.linalg.qr((np.sqrt(shares)[:, None] * projections).T, mode="r")).T
    # Near points differ by little, so each asks for its difference from the first: (a − b)ᵀ M (a + b).
    lefts, rights, wanted = rows - rows[0], rows + rows[0], shares - 1
    lefts[0], rights[0], wanted[0] = rows[0], rows[0], 1.0
    misses, across = wanted - (lefts * rights).sum(axis=1), lefts @ rights.T
    kernel = ((lefts @ lefts.T) * (rights @ rights.T) + across * across.T) / 2
    errors = ROUNDING * np.maximum(shares, 1.0)
    scales = np.sqrt(np.diag(kernel) + errors**2)
    weights = (
        np.linalg.lstsq((kernel + np.diag(errors**2)) / scales / scales[:, None], misses / scales)[0] / scales
    )
    change = (lefts.T * weights) @ rights
    values, vectors = np.linalg.eigh(np.eye(len(change)) + (change + change.T) / 2)
    rows = rows @ vectors * np.sqrt(np.clip(values, 1 / MOST_STRETCH, MOST_STRETCH))
    # What rounding or those limits have left is made up by each point's length.
    lengths = np.linalg.norm(rows, axis=1)
    return np.asarray(rows * (np.sqrt(shares) / np.where(lengths > 0, lengths, 1.0))[:, None])
