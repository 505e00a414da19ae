"""How a search asks for rounds, what it may spend on them, and what it reads from any of their answers."""

from __future__ import annotations

import math
from collections.abc import Generator
from dataclasses import dataclass
from typing import TypeVar

import numpy as np

from seedswarm.core.arrays import Floats
from seedswarm.core.limits import MAX_DIRECTIONS
from seedswarm.core.rounds.kinds import FLOAT32_MAX, Kind
from seedswarm.core.rounds.round import Round, single

_T = TypeVar("_T")
Asking = Generator[Round, list[Floats], _T]
"""Yields rounds, is sent each one's answers in the order of its units, and returns a result."""


@dataclass(frozen=True)
class Budget:
    """What the swarm can do in a generation. With a fixed population, it changes no answer."""

    evaluations: int = 0
    directions: int = MAX_DIRECTIONS
    """How many one-byte coefficients the links carry in good time."""
    workers: int = 1
    """How many evaluations are worth asking for at once."""
    slow_workers: int = 0
    """How many workers there are, if evaluations are slow. A unit is no batch while some of those would be idle."""
    repeats: bool = False
    """Whether the loss has shown that it does not depend on the sample."""
    disagreement: float = 0.0
    """How far honest machines have been seen to differ, as a share of the loss."""
    turn: int = 1
    """How many evaluations end within one turn, with room for their audits."""
    coarse: int = 0
    """How many of those are on machines that are too coarse for finite differences."""
    strangers: bool = False
    """Whether any answers come from nodes that may lie."""
    caught: bool = False
    """Whether a node has just been found wrong, whose earlier answers went unchecked."""


def all_failed(round: Round, answers: list[Floats]) -> bool:
    """Whether no probe of a round succeeded."""
    table = round.table(answers)
    if round.kind.signs_failures:
        return bool(np.isnan(table).all())
    return not np.isfinite(table[:, round.kind.measured]).any()


def parent_loss_and_gap(round: Round, answers: list[Floats]) -> tuple[float, float]:
    """The `loss` and `gap` of a record."""
    losses = [float(answer[0]) for answer in answers[: round.parents] if math.isfinite(answer[0])]
    if not losses:
        return math.inf, 0.0
    gap = min(abs(losses[0] - losses[-1]), FLOAT32_MAX)
    # Adding zero turns −0.0 into 0.0, as SQLite would.
    return losses[0] + sum((loss - losses[0]) / len(losses) for loss in losses) + 0.0, single(gap)


def unit_width(kind: Kind, width: int, batched: bool) -> int:
    """How many probes make a unit: few enough to share out evenly, and for a `batched` objective enough to batch."""
    if kind.prefers_one_unit:
        return width
    return max(4, -(-width // 256)) if batched else -(-width // 512)
