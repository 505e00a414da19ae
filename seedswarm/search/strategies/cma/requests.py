"""What each of the searches within `cma` asks of a round, and what it adds to a step."""

from __future__ import annotations

from collections.abc import Generator, Iterable
from itertools import accumulate, pairwise
from typing import NamedTuple, TypeVar

import numpy as np

from seedswarm.core.arrays import Floats
from seedswarm.core.decoders.cma.decoder import CmaDecoder
from seedswarm.core.decoders.cma.steps import Jump, Ranking, Shift
from seedswarm.core.limits import MAX_STEP_SIZE
from seedswarm.core.rounds.stencils import BEST, Stencil


class Request(NamedTuple):
    """One search's part of a round: the points of some stencils, or a population of samples."""

    stencils: tuple[Stencil, ...] = ()
    population: int = 0
    sigma: float = 1.0
    samples: int = 1
    gradient: bool = False
    """Whether it wants the objective's gradient at its one stencil. It must then have the round to itself."""

    projections: int = 0
    """How many projections of the residuals it wants with each loss."""

    @property
    def width(self) -> int:
        return self.population + sum(stencil.count for stencil in self.stencils)


class Reply(NamedTuple):
    values: Floats
    """The loss of each point, as a mean over the samples, or else the gradient."""
    parent: float
    """The loss of the parameters."""
    projections: Floats
    """A row for each point, if any search of the round has asked for them."""


class Finding(NamedTuple):
    """One search's part of a step."""

    loss: float
    """That of the point which it offers as the best: where its shift leads, or else its step's candidate."""
    sampling: Ranking | Jump | None = None
    shift: Shift | None = None
    memo: bytes = b""
    """All else that it must know after a replay."""


_T = TypeVar("_T")
Requesting = Generator[Request, Reply, _T]
Started = dict[Requesting[Finding], Request]
"""The searches of a generation, each with what it asks next."""


def singles(vector: Floats) -> Floats:
    """Round to float32, as the wire does."""
    return np.clip(vector, -MAX_STEP_SIZE, MAX_STEP_SIZE).astype(np.float32).astype(np.float64)


def entries(vector: Floats) -> tuple[float, ...]:
    """A vector as a stencil holds it."""
    return tuple(singles(vector).tolist()) if vector.any() else ()


def stencil_at(decoder: CmaDecoder, base: int, point: Floats) -> Stencil:
    """The stencil of one point, which counts from a base."""
    target = decoder.confined(point)
    offset = target - decoder.base(base)
    # Rounding must not leave a point just short of its bound.
    offset[(target <= decoder.low) | (target >= decoder.high)] *= 1 + 1e-6
    return Stencil(base, entries(offset))


def along_axes(moves: Floats) -> tuple[Stencil, ...]:
    """Stencils with one point for each entry that is not zero: the best point, moved along that column's axis."""
    return tuple(Stencil(BEST, (), entries(row), 1, int(np.count_nonzero(row))) for row in moves if row.any())


def cut(losses: Floats, widths: Iterable[int]) -> list[Floats]:
    """Cut a round's losses into consecutive parts."""
    return [losses[start:stop] for start, stop in pairwise(accumulate(widths, initial=0))]
