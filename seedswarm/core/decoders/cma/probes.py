"""Says where the points of a stencil lie."""

from __future__ import annotations

import numpy as np

from seedswarm.core.arrays import Floats, Integers


def opposites(centre: Floats, lengths: Floats, low: Floats, high: Floats) -> Floats:
    """The second probe along each axis: backwards, or twice as far forwards where a bound is in the way."""
    behind = centre - lengths
    return np.where((low <= behind) & (behind <= high), -lengths, 2 * lengths)


def displacements(places: Integers, lengths: Floats, second: Floats, whole: Floats) -> Floats:
    """What the points at some places in a stencil add to its centre, one a row. `second` has the `opposites`."""
    axes = np.flatnonzero(lengths)
    count, found = len(axes), np.zeros((len(places), len(lengths)))
    for start, moves in ((1, lengths), (1 + count, second)):
        rows = np.flatnonzero((start <= places) & (places < start + count))
        columns = axes[places[rows] - start]
        found[rows, columns] = moves[columns]
    if places[-1] > 2 * count:
        found += np.maximum(places - 2 * count, 0)[:, None] * np.where(whole, 0.0, lengths)
    return found
