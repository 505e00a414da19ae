"""Projects an evaluation's residuals on a few seeded directions, which travel in their place.

Distances between vectors survive that, to within about one over the root of the number of directions (Johnson and
Lindenstrauss, 1984), and they are all that Gauss-Newton needs beside the exact losses.
"""

from __future__ import annotations

import math
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from seedswarm.core.arithmetic.noise import philox
from seedswarm.core.arrays import Floats

# Residuals that are this far apart are first added up, with random signs, so that a million take one pass. It is
# prime, so that the same sensor at different times does not always meet itself.
FOLD = 4093


def projected(residuals: Floats, seed: int, count: int) -> Floats:
    """The sum of squares, and then `count` projections as shares of its root. So few residuals stand for themselves."""
    loss, found = sum_of_squares(residuals), np.zeros(1 + count)
    found[0] = loss
    if not 0 < loss < math.inf:
        return found
    if len(residuals) <= count:
        found[1 : 1 + len(residuals)] = residuals / math.sqrt(loss)
        return found
    signs, directions = _directions(seed, len(residuals), count)
    signed, whole = residuals * signs, len(residuals) // directions.shape[1] * directions.shape[1]
    folded = signed[:whole].reshape(-1, directions.shape[1]).sum(axis=0)
    folded[: len(signed) - whole] += signed[whole:]
    found[1:] = directions @ folded / (math.sqrt(loss) * math.sqrt(count))
    return found


def sum_of_squares(residuals: Floats) -> float:
    with np.errstate(over="ignore"):
        return float(np.square(residuals).sum())


@lru_cache(maxsize=2)
def _directions(seed: int, residuals: int, count: int) -> tuple[NDArray[np.int8], Floats]:
    """A sign for each residual, and the ±1 directions of the folded ones, a row each."""
    width = min(residuals, FOLD)
    return _signs(seed, 0, residuals), _signs(seed, 1, count * width).reshape(count, width).astype(np.float64)


def _signs(seed: int, stream: int, count: int) -> NDArray[np.int8]:
    codes = philox.codes(seed, philox.PROJECTION, stream, 0, 0, -(-count // 16))
    return 1 - 2 * np.unpackbits(codes.view(np.uint8), count=count, bitorder="little").astype(np.int8)
