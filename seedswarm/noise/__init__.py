"""The project's own noise: the same bits on every machine. docs/format.md defines it."""

from __future__ import annotations

import numpy as np

from seedswarm.arrays import Floats
from seedswarm.noise import reference

__all__ = ["normal"]


def normal(seed: int, count: int, stream: int = 0) -> Floats:
    """Return `count` portable standard normal float64 values, for an objective's `initial`.

    Different values of `stream` give independent vectors.
    """
    codes = reference.codes(seed, reference.INITIAL, stream, 0, count)
    return reference.gaussian_table()[codes >> 4] * np.float64(reference.GAUSSIAN_UNIT)
