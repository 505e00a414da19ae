"""Chooses where a search begins."""

from __future__ import annotations

import numpy as np

from seedswarm.core.arrays import Floats
from seedswarm.core.decoders.cma.decoder import CmaDecoder
from seedswarm.core.limits import MAX_COORDINATE, MAX_STEP_SIZE
from seedswarm.core.rounds.stencils import BEST, Stencil
from seedswarm.search.strategies.cma.choices import Choices, continuous
from seedswarm.search.strategies.cma.requests import Request, entries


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


def random_place(decoder: CmaDecoder, number: int, spreads: Floats, sigma: float, centre: Floats) -> Floats:
    """Anywhere in the box where the `spreads` span it, and elsewhere `sigma` times those from the `centre`.

    Choices are drawn evenly. It follows from the generation and the `number`.
    """
    rng, widths = (
        np.random.default_rng([decoder.seed, decoder.generation, number]),
        decoder.high - decoder.low,
    )
    inside = decoder.low + widths * rng.uniform(0.1, 0.9, decoder.count)
    nearby = centre + sigma * spreads * rng.normal(size=decoder.count)
    spans = (widths < MAX_COORDINATE) & (spreads >= 0.99 * widths)
    return Choices(decoder).drawn(np.where(spans, inside, nearby), rng)


def anywhere(decoder: CmaDecoder, rng: np.random.Generator) -> Floats:
    """A point drawn evenly from the box, or where that dwarfs the start, from a large change around the best point."""
    spreads = usual_spreads(decoder)
    low = np.clip(decoder.best - spreads / 2, decoder.low, decoder.high - spreads)
    return low + spreads * rng.random(decoder.count)


def request(decoder: CmaDecoder, points: list[Floats]) -> Request:
    """Ask for the losses of some points."""
    return Request(tuple(Stencil(BEST, entries(point - decoder.best)) for point in points))


def neighbours(decoder: CmaDecoder, point: Floats) -> list[Floats]:
    """The points that differ by one in one whole number. None if no other kind of parameter could follow that."""
    whole = (decoder.grains > 0) & ~decoder.unordered
    moves = np.diag(decoder.grains)[whole] if continuous(decoder).any() else np.zeros((0, decoder.count))
    found = np.stack([point + moves, point - moves], axis=1).reshape(-1, decoder.count)
    return [each for each in found if ((decoder.low <= each) & (each <= decoder.high)).all()]
