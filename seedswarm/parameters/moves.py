"""What a strategy asks of the parameters: the rule of a run, and the move of one step."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal

from seedswarm.parameters.noise.reference import Noise
from seedswarm.util.arrays import Integers

Optimizer = Literal["sgd", "momentum", "adam"]


@dataclass(frozen=True)
class Walk:
    """Each move adds to the position, through an optimiser that runs on the node."""

    noise: Noise
    optimizer: Optimizer = "sgd"
    beta1: float = 0.0
    beta2: float = 0.0


@dataclass(frozen=True)
class Span:
    """Each move adds to integer totals, and the position is the start plus `resolution` times their sum.

    Integer sums do not depend on order, so the totals alone rebuild the same bits as the whole history.
    """

    noise: Noise
    resolution: float


Rule = Walk | Span


@dataclass(frozen=True, eq=False)
class Move:
    """Σ coefficients[i] × direction(basis, first + i). `rate` and `keep` matter to a walk only."""

    basis: int
    first: int
    coefficients: Integers
    rate: float = 0.0
    keep: float = 1.0
