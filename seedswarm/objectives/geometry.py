"""Describes a small problem's bounds, sizes and whole numbers to the search."""

from __future__ import annotations

import numpy as np
from numpy.typing import ArrayLike

from seedswarm.chain.genesis import Geometry
from seedswarm.limits import MAX_COORDINATES
from seedswarm.parameters.space import Space


def geometry_of(space: Space, grains: ArrayLike | None, noisy: bool) -> Geometry | None:
    """None if there are too many parameters. `grains` is the distance between a parameter's values, or zero."""
    if space.count > MAX_COORDINATES:
        return None
    steps = np.broadcast_to(0.0 if grains is None else grains, space.count) / space.scales()
    arrays = zip(("low", "high", "sizes", "grains"), (*space.extents(), steps), strict=True)
    lists = {name: (array[:1] if (array == array[0]).all() else array).tolist() for name, array in arrays}
    return Geometry.read({**lists, "noisy": noisy}, "the objective's")
