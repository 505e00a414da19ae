"""Chooses where a descent, or a run of CMA-ES, begins."""

from __future__ import annotations

import numpy as np

from seedswarm.core.arrays import Floats
from seedswarm.core.decoders.cma.decoder import CmaDecoder
from seedswarm.core.limits import MAX_COORDINATE, MAX_STEP_SIZE


def usual_spreads(decoder: CmaDecoder) -> Floats:
    """A large change of each coordinate, at the best point."""
    spreads = np.minimum(np.maximum(decoder.sizes, np.abs(decoder.best)), decoder.high - decoder.low)
    return np.minimum(spreads, MAX_STEP_SIZE)


def wide_spreads(decoder: CmaDecoder) -> Floats:
    """The whole box, even if it dwarfs the start."""
    widths = decoder.high - decoder.low
    return np.minimum(np.where(widths < MAX_COORDINATE, widths, 4 * usual_spreads(decoder)), MAX_STEP_SIZE)


def box_dwarfs_start(decoder: CmaDecoder) -> bool:
    widths = decoder.high - decoder.low
    return bool(((widths < MAX_COORDINATE) & (widths > 1.01 * decoder.sizes)).any())


def random_place(decoder: CmaDecoder, number: int, spreads: Floats, sigma: float) -> Floats:
    """Anywhere in the box where the `spreads` span it, and elsewhere `sigma` times those from the best point.

    It follows from the generation and the `number`.
    """
    rng, widths = (
        np.random.default_rng([decoder.seed, decoder.generation, number]),
        decoder.high - decoder.low,
    )
    anywhere = decoder.low + widths * rng.uniform(0.1, 0.9, decoder.count)
    nearby = decoder.best + sigma * spreads * rng.normal(size=decoder.count)
    return np.where((widths < MAX_COORDINATE) & (spreads >= 0.99 * widths), anywhere, nearby)


def neighbours(decoder: CmaDecoder, point: Floats) -> list[Floats]:
    """The points that differ by one in one whole number. None if no other kind of parameter could follow that."""
    whole = decoder.grains > 0
    moves = np.diag(decoder.grains)[whole] if not whole.all() else np.zeros((0, decoder.count))
    found = np.stack([point + moves, point - moves], axis=1).reshape(-1, decoder.count)
    return [each for each in found if ((decoder.low <= each) & (each <= decoder.high)).all()]
