"""The project's own noise: the same bits on every machine. docs/format.md defines it."""

from __future__ import annotations

import numpy as np

from seedswarm.errors import UserError
from seedswarm.parameters.noise import reference
from seedswarm.util.arrays import Floats

__all__ = ["normal"]


def normal(seed: int, count: int, stream: int = 0) -> Floats:
    """Return `count` portable standard normal float64 values, for an objective's `initial`.

    Different values of `stream` give independent vectors.
    """
    seed, stream = _whole("seed", seed, (1 << 64) - 1), _whole("stream", stream, reference.WORD)
    codes = reference.codes(seed, reference.INITIAL, stream, 0, _whole("count", count, 8 << 32))
    return reference.gaussian_table()[codes >> 4] * np.float64(reference.GAUSSIAN_UNIT)


def _whole(name: str, value: object, most: int) -> int:
    if not isinstance(value, int | np.integer) or not 0 <= int(value) <= most:
        raise UserError(
            f"normal() needs a {name} that is a whole number from 0 to {most:,}, not {value!r:.40}"
        )
    return int(value)
