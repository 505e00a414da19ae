"""Draws examples, in the same way on every machine."""

from __future__ import annotations

import hashlib

import numpy as np
from numpy.typing import NDArray

from seedswarm.core.arrays import Integers


def batch(sample: int, size: int, count: int) -> Integers:
    """Draw `size` indices below `count`, with replacement. A batch as large as the set is the whole set."""
    if size >= count:
        return np.arange(count)
    return (_words(b"batch %d" % sample, size) % count).astype(np.int64)


def holdout_order(count: int) -> Integers:
    return np.argsort(_words(b"holdout", count), kind="stable")


def _words(label: bytes, count: int) -> NDArray[np.uint64]:
    """Random words that, unlike those of NumPy's generators, no version or machine can change."""
    return np.frombuffer(hashlib.shake_128(label).digest(8 * count), "<u8")
