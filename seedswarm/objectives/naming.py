"""The parameters under the names, and in the units, that an objective gives them."""

from __future__ import annotations

import json
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from seedswarm.core.arithmetic.space import Space
from seedswarm.core.arrays import Floats
from seedswarm.core.errors import UserError, describe
from seedswarm.core.limits import MAX_METRICS
from seedswarm.objectives.choices import Value

if TYPE_CHECKING:
    from seedswarm.objectives.loading import Problem

# What a JSON export holds beside the values, if the run has measured them.
ERROR_BAR_KEYS = "stderr", "correlations", "undetermined", "on_bound"


@dataclass(frozen=True)
class NamedValues:
    """The parameters as a message carries them."""

    values: dict[str, Value] = field(default_factory=dict)
    slopes: dict[str, float] = field(default_factory=dict)
    """For each parameter in turn: the value that follows it, and how far that moves for one unit of position."""


def by_name(objective: Any, parameters: Floats) -> dict[str, Value]:
    """Some parameters, under the names that the objective gives them, or else as x0, x1 and so on."""
    if callable(own := getattr(objective, "by_name", None)):
        return dict(own(parameters))
    return {f"x{place}": value for place, value in enumerate(parameters.tolist())}


def plain_values(objective: Any, parameters: Floats) -> dict[str, Value]:
    """The parameters by name, in Python's own types."""
    try:
        named = by_name(objective, parameters).items()
        return {str(name): value if isinstance(value, str | int) else float(value) for name, value in named}
    except Exception as error:
        raise UserError(f"the objective's by_name failed: {describe(error)}") from error


def named_values(problem: Problem, read: Callable[[], Floats]) -> NamedValues:
    """The parameters by name; none if they are too many for a message. Only error bars need slopes."""
    if problem.space.count > MAX_METRICS:
        return NamedValues()
    objective, has_residuals, parameters = problem.objective, problem.description.residuals, read()
    values = plain_values(objective, parameters.copy())
    return NamedValues(values, _slopes(objective, parameters, problem.space) if has_residuals else {})


def _slopes(objective: Any, parameters: Floats, space: Space) -> dict[str, float]:
    """A parameter that does not have exactly one value to itself stands under its own number."""
    scales, found = space.scales(), {}
    nudges = np.finfo(space.dtype).eps ** (1 / 3) * space.extents()[2] * scales
    for axis in range(space.count):
        pair = np.array([parameters, parameters])
        pair[:, axis] += -nudges[axis], nudges[axis]
        space.clip(pair)
        span = float(pair[1, axis]) - float(pair[0, axis])
        below, above = (plain_values(objective, each) for each in pair)
        changed = [(name, low, above[name]) for name, low in below.items() if low != above.get(name, low)]
        match changed:
            case [(name, float(low), float(high))] if name not in found:
                found[name] = (high - low) / span * float(scales[axis])
            case _:
                found[f"x{axis}"] = float(scales[axis])
    return found


def read_json(path: Path) -> object:
    """What a JSON export holds, without its error bars."""
    data = json.loads(path.read_bytes())
    if not isinstance(data, dict):
        return data
    return {
        name: value
        for name, value in data.items()
        if not (name in ERROR_BAR_KEYS and isinstance(value, dict | list))
    }
