"""The update of SGD, momentum and Adam, in the order of operations that docs/reference/format.md fixes."""

from __future__ import annotations

import numpy as np

from seedswarm.core.arrays import Floats
from seedswarm.core.limits import TINY

ADAM_EPSILON = 2.0**-27


def update(state: Floats, g: Floats, rates: Floats, scales: Floats | None) -> None:
    """Update the rows (x), (x, m) or (x, m, v) of `state` in place, along `g`, which is overwritten.

    `rates` is (rate, keep, β1, 1 − β1, β2, 1 − β2), and `scales` multiply the rate of each parameter.
    """
    rate, keep, beta1, rest1, beta2, rest2 = rates
    if len(state) > 2:
        _decay_and_add(state[2], beta2, rest2 * (g * g))
    if len(state) > 1:
        _decay_and_add(state[1], beta1, rest1 * g)
        g[:] = state[1]
    if len(state) > 2:
        g /= np.sqrt(state[2]) + ADAM_EPSILON
    g *= rate if scales is None else rate * scales.astype(state.dtype)
    _decay_and_add(state[0], keep, g)


def _decay_and_add(row: Floats, decay: float, change: Floats) -> None:
    row *= decay
    row += change
    row[np.abs(row) < TINY] = 0
