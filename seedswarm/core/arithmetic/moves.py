"""What a strategy asks of the parameters: the rule of a run, and the move of one step."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Literal

import numpy as np

from seedswarm.core.arithmetic.noise import NOISES, Noise
from seedswarm.core.arithmetic.noise.directions import Directions, Tensor
from seedswarm.core.arrays import Floats, Integers

Optimizer = Literal["sgd", "momentum", "adam"]


@dataclass(frozen=True)
class _Rule:
    noise: Noise
    tensors: tuple[Tensor, ...] = field(default=(), kw_only=True)
    """How the parameters divide, for `rank-one` noise."""

    @property
    def noise_type(self) -> type[Directions]:
        return NOISES[self.noise]


@dataclass(frozen=True)
class Walk(_Rule):
    """The rule under which each move adds to the position, through an optimiser that runs on the node."""

    optimizer: Optimizer = "sgd"
    beta1: float = 0.0
    beta2: float = 0.0


@dataclass(frozen=True)
class Span(_Rule):
    """The rule under which each move adds to integer totals, one for each direction.

    The position is the start plus `resolution` times the totals' sum of directions. Integer sums do not depend
    on order, so the totals alone rebuild the same bits as the whole history.
    """

    resolution: float


@dataclass(frozen=True)
class Placement(_Rule):
    """The rule under which each move names the position's coordinates outright.

    With `coordinate` noise they are the position less the origin. With any other, they weigh fixed directions.
    """


Rule = Walk | Span | Placement


@dataclass(frozen=True, eq=False)
class Move:
    """One step's change: Σ coefficients[i] × direction(basis, first + i). Only a `Walk` uses `rate` and `keep`."""

    basis: int
    first: int
    coefficients: Integers
    rate: float = 0.0
    keep: float = 1.0
    target: Floats | None = None
    """The coordinates, under a `Placement`."""

    @classmethod
    def to(cls, target: Floats) -> Move:
        return cls(0, 0, np.zeros(0, np.int64), target=target)
