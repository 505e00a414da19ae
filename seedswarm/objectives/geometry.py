"""Describes a small problem's bounds, sizes and whole numbers to the search."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike

from seedswarm.core.arithmetic.space import Space
from seedswarm.core.chain.genesis import Geometry
from seedswarm.core.errors import UserError
from seedswarm.core.limits import MAX_CHOICES, MAX_COORDINATES


def geometry_of(
    space: Space,
    grains: ArrayLike | None,
    noisy: bool,
    sizes: Callable[[], ArrayLike | None] | None = None,
    unordered: ArrayLike = False,
) -> Geometry | None:
    """None if there are too many parameters. `grains` is the distance between a parameter's values, or zero.

    `sizes` gives what a large change of each parameter is, if the objective knows better than the space. `unordered`
    is true for each choice.
    """
    if space.count > MAX_COORDINATES:
        return None
    steps = np.broadcast_to(0.0 if grains is None else grains, space.count) / space.scales()
    low, high, large = space.extents()
    low, high = np.minimum(low, 0), np.maximum(high, 0)
    if sizes and (own := sizes()) is not None:
        large = np.broadcast_to(own, space.count) / space.scales()
    arrays = zip(("low", "high", "sizes", "grains"), (low, high, large, steps), strict=True)
    lists = {name: (array[:1] if (array == array[0]).all() else array).tolist() for name, array in arrays}
    choices = np.flatnonzero(np.broadcast_to(unordered, space.count).astype(bool) & (low < high)).tolist()
    for axis in choices:
        count = (high[axis] - low[axis]) / steps[axis] if steps[axis] > 0 else 0.0
        if not (1.5 < count < MAX_CHOICES + 0.5 and abs(count - round(count)) < 1e-3):
            raise UserError(
                f"parameter {axis} is unordered, so its bounds should be 2 to {MAX_CHOICES} grains apart, one for "
                "each choice; for three choices, give it bounds of -0.5 and 2.5 and a grain of 1, and round it"
            )
    return Geometry.read({**lists, "unordered": choices, "noisy": noisy}, "the objective's")
