"""Shares a kernel's range of parameters among threads. No kernel's bits depend on the split."""

from __future__ import annotations

import math
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import cache, partial

from seedswarm.kernels.loops import TILE

# With fewer parameters than this, waking a thread costs more than it saves.
MIN_SHARE = 64 * TILE


@cache
def _pool() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(thread_name_prefix="kernel")


def spread(kernel: Callable[..., None], count: int, threads: int, passes: float = 1) -> Callable[..., None]:
    """Wrap `kernel` so that threads run it on ranges that cover `count`, each starting on a tile.

    The wrapper supplies the kernel's first two arguments, the range's start and stop.
    `passes` is the kernel's work for a parameter, in steps.
    """
    if threads == 1 or count * passes <= MIN_SHARE:
        return partial(kernel, 0, count)
    # Cores differ in speed, so a thread takes the next range when it is free, and the last ranges are short.
    ranges, start = [], 0
    while start < count:
        size = math.ceil(max(MIN_SHARE / passes, (count - start) / (2 * threads)) / TILE) * TILE
        ranges.append((start, min(start + size, count)))
        start += size
    return partial(_share, kernel, ranges, min(threads, len(ranges)))


def _share(
    kernel: Callable[..., None], ranges: list[tuple[int, int]], threads: int, *arguments: object
) -> None:
    left = iter(ranges)

    def work() -> None:
        for start, stop in left:
            kernel(start, stop, *arguments)

    others = [_pool().submit(work) for _ in range(threads - 1)]
    work()
    for other in others:
        other.result()
