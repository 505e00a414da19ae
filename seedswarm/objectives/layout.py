"""Describes how an objective's parameters divide into tensors, and the scale of each, for `rank-one` noise."""

from __future__ import annotations

import math
import operator
from statistics import median
from typing import Any

import numpy as np

from seedswarm.core.arithmetic.space import Space
from seedswarm.core.arrays import Floats, blocks
from seedswarm.core.chain.genesis import Layout
from seedswarm.core.limits import MAX_TENSOR_SCALE, MAX_TENSORS

# A tensor whose RMS is below this share of the usual one, as zero biases are, says nothing of its scale.
NEGLIGIBLE = 0.01


def layout_of(objective: Any, space: Space) -> Layout | None:
    """None unless `shapes()` describes the parameters. An objective may have another use for that name."""
    try:
        shapes = [tuple(map(operator.index, shape)) for shape in objective.shapes()]
    except (AttributeError, TypeError, ValueError):
        return None
    sizes = list(map(math.prod, shapes))
    has_empty_axis = any(length < 1 for shape in shapes for length in shape)
    if sum(sizes) != space.count or len(sizes) > MAX_TENSORS or has_empty_axis:
        return None
    rows = [shape[0] if len(shape) > 1 else 1 for shape in shapes]
    return Layout(
        rows=rows,
        columns=[size // count for size, count in zip(sizes, rows, strict=True)],
        # A position with bounds or a scale is in units of that already.
        scales=[1.0] * len(sizes) if space.scaled else _scales(objective, space.start, sizes),
        batched=callable(getattr(objective, "rank_one_losses", None)) and not space.scaled,
    )


def _scales(objective: Any, start: Floats, sizes: list[int]) -> list[float]:
    found = [_rms(part) for part in np.split(start, np.cumsum(sizes)[:-1])]
    usual = median([size for size in found if size] or [1.0])
    found = [size if size >= NEGLIGIBLE * usual else usual for size in found]
    if callable(own := getattr(objective, "tensor_scales", None)):
        found = own(found)
    return [float(f"{min(max(size, 1 / MAX_TENSOR_SCALE), MAX_TENSOR_SCALE):.2g}") for size in found]


def _rms(values: Floats) -> float:
    with np.errstate(over="ignore"):
        squares = sum(np.square(values[block], dtype=np.float64).sum() for block in blocks(len(values)))
    return math.sqrt(squares / len(values))
