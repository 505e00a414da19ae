"""Array types, named once, and the few operations on arrays that all arithmetic shares."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from seedswarm.core.limits import TINY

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


def flush(values: Floats) -> Floats:
    """Make tiny values zero, so that it never matters whether a process flushes subnormals."""
    return np.where(np.abs(values) < TINY, values.dtype.type(0), values)


# Parameters worked on at a time, where a temporary of the whole vector would be one more copy of a model.
BLOCK = 1 << 18


def blocks(count: int, size: int = BLOCK) -> Iterator[slice]:
    return (slice(at, min(at + size, count)) for at in range(0, count, size))
