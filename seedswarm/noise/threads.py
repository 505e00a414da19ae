"""Shares a kernel's range of parameters among threads. No kernel's bits depend on the split."""

from __future__ import annotations

import math
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import cache, partial

import numba

from seedswarm.noise.kernels import TILE

# With fewer parameters than this, waking a thread costs more than it saves.
MIN_SHARE = 64 * TILE


def available() -> int:
    """The cores this process may use, unless NUMBA_NUM_THREADS says otherwise."""
    return int(numba.config.NUMBA_NUM_THREADS)


@cache
def _pool() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(thread_name_prefix="kernel")


def spread(kernel: Callable[..., None], count: int, threads: int, passes: float = 1) -> Callable[..., None]:
    """`kernel` without its first two arguments. It is run on ranges that cover `count` and start on a tile.

    `passes` is the kernel's work for a parameter, in steps.
    """
    if threads == 1 or count * passes <= MIN_SHARE:
        return partial(kernel, 0, count)
    share = math.ceil(max(MIN_SHARE / passes, count / threads) / TILE) * TILE
    return partial(_in_shares, kernel, count, share)


def _in_shares(kernel: Callable[..., None], count: int, share: int, *arguments: object) -> None:
    others = [
        _pool().submit(kernel, start, min(start + share, count), *arguments)
        for start in range(share, count, share)
    ]
    kernel(0, min(share, count), *arguments)
    for other in others:
        other.result()
