"""Turns a caller's arguments into the space and the genesis of a run."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, Protocol

import numpy as np
from numpy.typing import ArrayLike

from seedswarm.chain.genesis import Description, Genesis, Proposal
from seedswarm.errors import UserError
from seedswarm.objectives.loading import IN_PROCESS
from seedswarm.parameters.space import Space
from seedswarm.search import strategies
from seedswarm.search.strategies.settings import FunctionTraits
from seedswarm.util.arrays import Floats


class Box(Protocol):
    """Bounds given as two arrays, such as `scipy.optimize.Bounds`."""

    lb: Any
    ub: Any


Bounds = Box | Sequence[Sequence[float | None]] | Floats


def plain(value: object) -> object:
    """Turn a NumPy scalar into Python's own. Settings are checked strictly, and a NumPy integer is no `int`."""
    return value.item() if isinstance(value, np.generic) else value


def space_of(x0: ArrayLike, bounds: Bounds | None, scale: ArrayLike | None) -> Space:
    """Build the space from a caller's arguments. As in SciPy, a start outside the bounds is moved onto them."""
    try:
        start = Space(np.atleast_1d(x0)).start
        if bounds is None:
            return Space(start, None, scale)
        lower, upper = _limits(bounds, len(start))
        return Space(np.clip(start, lower, upper).astype(start.dtype), (lower, upper), scale)
    except (TypeError, ValueError) as error:
        raise UserError(f"x0, bounds and scale must hold numbers: {error}") from None


def _limits(bounds: Any, count: int) -> tuple[Floats, Floats]:
    pairs = np.column_stack([bounds.lb, bounds.ub]) if hasattr(bounds, "lb") else np.array(bounds, object)
    if pairs.shape not in ((1, 2), (count, 2)):
        raise UserError(
            f"bounds has shape {pairs.shape}; give a (low, high) pair for each of {count:,} values"
        )
    lower = np.array([-np.inf if low is None else low for low in pairs[:, 0]], float)
    upper = np.array([np.inf if high is None else high for high in pairs[:, 1]], float)
    if not (sound := lower <= upper).all():
        at = sound.argmin()
        raise UserError(f"bounds[{at}] = ({lower[at]}, {upper[at]}) holds no value")
    return lower, upper


def genesis_of(
    space: Space, seed: int, strategy: str, settings: Mapping[str, object], noisy: bool, offers: list[str]
) -> Genesis:
    proposal = Proposal.read({"name": IN_PROCESS, "seed": plain(seed), "use": IN_PROCESS, "keys": {}})
    description = describe(space, offers)
    given = {key: plain(value) for key, value in settings.items()}
    traits = FunctionTraits(space.count, noisy, "gradient" in offers, space.scaled)
    table = strategies.for_function({"use": strategy} | given, traits)
    return Genesis.create(proposal, description, strategies.read(table).resolved(description).model_dump())


def describe(space: Space, offers: list[str]) -> Description:
    count, dtype = len(space.start), space.start.dtype.name
    return Description.read({"count": count, "dtype": dtype, "offers": offers, "digests": space.digests()})
