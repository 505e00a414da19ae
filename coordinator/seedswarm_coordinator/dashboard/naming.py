"""Names a run's parameters and gives their ranges, from its folder alone. None of the objective's code runs."""

from __future__ import annotations

import math
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np

from seedswarm.core.arithmetic.space import Space
from seedswarm.core.arrays import Floats
from seedswarm.core.chain.amendments import Outlines
from seedswarm.core.chain.genesis import Genesis
from seedswarm.core.errors import UserError
from seedswarm.core.history.outlines import space_of
from seedswarm.core.wire.details import Axis
from seedswarm.objectives.builtin import ranges_of
from seedswarm.objectives.choices import Choices, Value
from seedswarm.objectives.ranges import Ranges, Span
from seedswarm.storage.store import Store
from seedswarm.storage.stored_chain import stored_profile
from seedswarm_coordinator.status import finite

# A value this near to an end of its range, as a share of the range, lies on that bound.
BOUND_SHARE = 1e-7


@dataclass(frozen=True)
class Column:
    """One named value, with its range or its choices. None is no bound."""

    name: str
    low: float | None = None
    high: float | None = None
    log: bool = False
    choices: list[Any] | None = None

    @property
    def is_fixed(self) -> bool:
        return len(self.choices) == 1 if self.choices else self.low is not None and self.low == self.high

    def bound_at(self, value: Value | None) -> str | None:
        """`lower` or `upper`, if the value lies on that bound."""
        if self.is_fixed or not isinstance(value, int | float):
            return None
        for side, bound in (("lower", self.low), ("upper", self.high)):
            if bound is None:
                continue
            width = math.inf if self.low is None or self.high is None else self.high - self.low
            size = abs(bound) if width == math.inf else min(width, abs(bound)) if self.log else width
            if abs(value - bound) <= BOUND_SHARE * size:
                return side
        return None


@dataclass(frozen=True)
class Naming:
    """A stage's columns, the values that some parameters have in those, and the space in which to replay it."""

    columns: list[Column]
    values: Callable[[Floats], list[Value]]
    space: Space | None


def naming_of(store: Store, stage: Genesis) -> Naming | None:
    """None until an anchor has reported in this stage, unless the run's settings name the parameters."""
    told = store.note("axes", {})
    if ranges := ranges_of(stage.contents):
        columns = [_column(name, span) for name, span in ranges.spans.items()]
        space = _space_in_ranges(stage, ranges, told.get("start"))
        return Naming(columns, lambda places: list(ranges.values(places).values()), space)
    last = store.amendments()[-1:]
    if not told.get("axes") or (last and told["generation"] < last[0].generation):
        return None
    axes = [Axis(**axis) for axis in told["axes"]]
    start = Outlines(starts={stage.contents.description.digests["start"]: told["start"]})
    try:
        space = space_of(stage, None, None, stored_profile(store).outlines | start)
    except (ValueError, UserError):
        return None
    if len(axes) != space.count:
        return None
    bounds = (
        np.transpose(space.vectors()[2:4]).tolist() if space.scaled else [[-math.inf, math.inf]] * len(axes)
    )

    def values(parameters: Floats) -> list[Value]:
        return [axis.value(each) for axis, each in zip(axes, parameters.tolist(), strict=True)]

    return Naming(list(map(_axis_column, axes, bounds)), values, space)


def _column(name: str, span: Span) -> Column:
    if isinstance(span, Choices):
        return Column(name, choices=span.choices)
    return Column(name, span.min, span.max, span.log)


def _axis_column(axis: Axis, bounds: list[float]) -> Column:
    low, high = sorted(map(axis.value, bounds))
    return Column(axis.name, None if axis.log and not low else finite(low), finite(high), axis.log)


def _space_in_ranges(stage: Genesis, ranges: Ranges, told_start: list[float] | None) -> Space | None:
    """The ranges give the start, unless the run began from a file. Only an anchor knows that one."""
    for start in [ranges.start, np.array(told_start)] if told_start else [ranges.start]:
        with suppress(UserError):
            space = Space(start, ranges.bounds, starts_inside=False)
            if space.digests().items() <= stage.contents.description.digests.items():
                return space
    return None
