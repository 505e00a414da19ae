"""Array types, named once, and memory that suits the kernels."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.floating[Any]]
Integers = NDArray[np.int64]
Codes = NDArray[np.uint16]

CACHE_LINE_BYTES = 64


def aligned(shape: tuple[int, ...], dtype: np.dtype[Any]) -> Floats:
    """Make an empty array that begins on a cache line.

    Those of `np.empty` begin within one, so that every wide load straddles two.
    """
    size = math.prod(shape) * dtype.itemsize
    memory = np.empty(size + CACHE_LINE_BYTES, np.uint8)
    start = -memory.__array_interface__["data"][0] % CACHE_LINE_BYTES
    return memory[start : start + size].view(dtype).reshape(shape)
