"""Works out the details that an anchor sends for the run's page: the parameters' names and scales, and residuals."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any

import numpy as np

from seedswarm.core.arithmetic.space import Space
from seedswarm.core.arrays import Floats
from seedswarm.core.chain.genesis import Contents
from seedswarm.core.errors import UserError, printable
from seedswarm.core.limits import FEW_PARAMETERS, MAX_NAME_BYTES, MAX_SHOWN_RESIDUALS, REPORT_SAMPLE
from seedswarm.core.rounds.projections import sum_of_squares
from seedswarm.core.wire.details import Axis, Details, Residuals
from seedswarm.objectives.builtin import has_readable_values, ranges_of
from seedswarm.objectives.choices import Value
from seedswarm.objectives.loading import Problem
from seedswarm.objectives.naming import plain_values

# A value's formula is fitted to the ends of so many points along its parameter, and must hold at all of them,
PROBES = 7
# to this share of the values' spread. A float32 parameter allows little more.
TOLERANCE = 1e-4


def details_of(problem: Problem, stage: Contents, parameters: Callable[[], Floats]) -> Details:
    """The details at some parameters. If there are residuals, this evaluates the objective once."""
    objective, space = problem.objective, problem.space
    residuals = _residuals(objective, parameters()) if problem.description.residuals else None
    if not has_readable_values(stage):
        return Details(residuals=residuals)
    is_worth_listing = space.count <= FEW_PARAMETERS or hasattr(objective, "by_name")
    axes = _axes(objective, space) if is_worth_listing and not ranges_of(stage) else []
    return Details(start=space.start.tolist(), axes=axes, residuals=residuals)


def _residuals(objective: Any, parameters: Floats) -> Residuals | None:
    """None if the evaluation fails, as the run's own evaluation of these parameters will tell the owner."""
    with suppress(Exception, SystemExit):
        return thinned(objective.residuals(parameters, REPORT_SAMPLE))
    return None


def thinned(residuals: Floats) -> Residuals:
    """Of too many residuals, keep the lowest and the highest in each stretch, so that no outlier is lost."""
    loss = sum_of_squares(residuals)
    if len(residuals) <= MAX_SHOWN_RESIDUALS:
        return Residuals(loss=loss, values=residuals.tolist())
    kept, first = set(), 0
    for stretch in np.array_split(residuals, MAX_SHOWN_RESIDUALS // 2):
        kept |= {first + int(stretch.argmin()), first + int(stretch.argmax())}
        first += len(stretch)
    indices = sorted(kept)
    return Residuals(loss=loss, values=residuals[indices].tolist(), indices=indices)


def _axes(objective: Any, space: Space) -> list[Axis]:
    """A parameter that has no value to itself, on a linear or a log scale, stands under its own number."""
    if not hasattr(objective, "by_name"):
        return [Axis(name=f"x{number}") for number in range(space.count)]
    shifts = np.linspace(-0.37, 0.41, PROBES)[:, None] * space.extents()[2] * space.scales()
    spread = (space.start + shifts).astype(space.dtype)
    space.clip(spread)
    axes: list[Axis] = []
    for number in range(space.count):
        axis = None
        with suppress(UserError):
            axis = _axis(objective, space, spread, number)
        is_new = axis and all(axis.name != other.name for other in axes)
        axes.append(axis if axis and is_new else Axis(name=f"params[{number}]"))
    return axes


def _axis(objective: Any, space: Space, spread: Floats, number: int) -> Axis | None:
    """The first value that follows one parameter by a formula, also at `spread` points where all others move."""
    alone = np.tile(space.start, (PROBES, 1))
    alone[:, number] = spread[:, number]
    named = [plain_values(objective, point.copy()) for point in (*alone, *spread)]
    names = [
        name for name, value in named[0].items() if any(one.get(name) != value for one in named[:PROBES])
    ]
    if not names and len(named[0]) == space.count:
        # Its bounds hold it still, so only its place can name it.
        names = [list(named[0])[number]]
    parameters = 2 * spread[:, number].tolist()
    found = (_fitted(name, parameters, [each.get(name) for each in named]) for name in names)
    return next(filter(None, found), None)


def _fitted(name: str, parameters: list[float], given: list[Value | None]) -> Axis | None:
    values = [value for value in given if isinstance(value, int | float) and math.isfinite(value)]
    if len(values) < len(given) or isinstance(values[0], bool):
        return None
    slack = TOLERANCE * (max(values) - min(values))
    for axis in _formulas(printable(name, MAX_NAME_BYTES), parameters, values):
        if all(abs(axis.value(at) - value) <= slack for at, value in zip(parameters, values, strict=True)):
            return axis
    return None


def _formulas(name: str, parameters: list[float], values: list[float]) -> Iterator[Axis]:
    yield Axis(name=name)
    yield Axis(name=name, integer=True)
    ends = {False: (values[0], values[-1])}
    if min(values) > 0:
        ends[True] = math.log(values[0]), math.log(values[-1])
    for is_log, (first, last) in ends.items():
        # The ends may be the same point, or too far apart for a finite factor.
        with suppress(ZeroDivisionError, ValueError):
            factor = (last - first) / (parameters[-1] - parameters[0])
            yield Axis(name=name, offset=first - factor * parameters[0], factor=factor, log=is_log)
