"""The random generator behind all noise, with the same bits everywhere. docs/reference/format.md defines it."""

from __future__ import annotations

from functools import cache
from statistics import NormalDist

import numpy as np
from numpy.typing import NDArray

from seedswarm.core.arrays import Codes, Floats
from seedswarm.core.errors import UserError

# The last word of the counter keeps the generator's uses apart.
WALSH, GAUSSIAN, INITIAL, RANK_ONE, PROJECTION = 0, 1, 2, 3, 4
GAUSSIAN_UNIT = 2.0**-12

# Philox4x32-10: Salmon, Moraes, Dror and Shaw, "Parallel random numbers: as easy as 1, 2, 3", 2011.
MULTIPLIERS = (0xD2511F53, 0xCD9E8D57)
KEY_STEPS = (0x9E3779B9, 0xBB67AE85)
ROUNDS = 10
WORD = 0xFFFFFFFF


def codes(seed: int, use: int, basis: int, index: int, start: int, stop: int) -> Codes:
    """Generate one 16-bit code for each parameter from `start`, a multiple of eight. A counter yields eight."""
    # Each word has a 64-bit lane, so that a product is one operation. The spare lane is for `_high_halves`.
    lanes = (stop - start + 7) // 8 + 1
    a = np.arange(start // 8, start // 8 + lanes, dtype="<u8")
    b, c, d = (np.full(lanes, word, "<u8") for word in (index, basis, use))
    key0, key1 = seed & WORD, seed >> 32
    for _ in range(ROUNDS):
        a *= MULTIPLIERS[0]
        c *= MULTIPLIERS[1]
        for word, product, key in ((b, c, key0), (d, a, key1)):
            word[:-1] ^= _high_halves(product)
            word ^= key
            word &= WORD
        a, b, c, d = b, c, d, a
        key0, key1 = (key0 + KEY_STEPS[0]) & WORD, (key1 + KEY_STEPS[1]) & WORD
    words = np.empty((lanes, 4), "<u4")
    for place, word in enumerate((a, b, c, d)):
        words[:, place] = word
    return words.view("<u2").reshape(-1)[: stop - start]


def _high_halves(lanes: NDArray[np.uint64]) -> NDArray[np.uint64]:
    """View the lanes half a lane further on, so that each begins with its high half. This spares a shift."""
    return lanes.view("<u4")[1:-1].view("<u8")


@cache
def gaussian_table() -> NDArray[np.int32]:
    """4,096 normal quantiles. None is near a rounding tie, so any accurate `inv_cdf` gives this table."""
    quantile = NormalDist().inv_cdf
    return np.array([round(quantile((i + 0.5) / 4096) / GAUSSIAN_UNIT) for i in range(4096)], np.int32)


def normal(seed: int, count: int, stream: int = 0) -> Floats:
    """Return `count` portable standard normal float64 values, for an objective's `initial`.

    Different values of `stream` give independent vectors.
    """
    seed, stream = _whole("seed", seed, (1 << 64) - 1), _whole("stream", stream, WORD)
    drawn = codes(seed, INITIAL, stream, 0, 0, _whole("count", count, 8 << 32))
    return gaussian_table()[drawn >> 4] * np.float64(GAUSSIAN_UNIT)


def _whole(name: str, value: object, most: int) -> int:
    if not isinstance(value, int | np.integer) or not 0 <= int(value) <= most:
        raise UserError(
            f"normal() needs a {name} that is a whole number from 0 to {most:,}, not {value!r:.40}"
        )
    return int(value)
