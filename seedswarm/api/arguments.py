"""Turns a caller's arguments into the space and the genesis of a run."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, Protocol

import numpy as np
from numpy.typing import ArrayLike

from seedswarm.core.arithmetic.space import Space
from seedswarm.core.arrays import Floats
from seedswarm.core.chain.genesis import Description, Genesis, Proposal
from seedswarm.core.decoders.settings import FunctionTraits
from seedswarm.core.errors import UserError
from seedswarm.objectives.geometry import geometry_of
from seedswarm.objectives.loading import IN_PROCESS
from seedswarm.search import strategies


class Box(Protocol):
    """Bounds given as two arrays, such as `scipy.optimize.Bounds`."""

    lb: Any
    ub: Any


Bounds = Box | Sequence[Sequence[float | None]] | Floats


def plain(value: object) -> object:
    """Turn a NumPy scalar into Python's own. Settings are checked strictly, and a NumPy integer is no `int`."""
    return value.item() if isinstance(value, np.generic) else value


def numbers_of(value: Any) -> Any:
    """Turn a PyTorch tensor, or a list of them, into what NumPy takes. Anything else stays as it is."""
    if hasattr(value, "detach"):
        tensor = value.detach().cpu()
        return (tensor.float() if tensor.element_size() < 4 else tensor).numpy()
    if isinstance(value, list | tuple):
        return [each if type(each) is float else numbers_of(each) for each in value]
    return value


def space_of(
    x0: ArrayLike, bounds: Bounds | None, scale: ArrayLike | None, integrality: ArrayLike | None = None
) -> Space:
    """Build the space from a caller's arguments. As in SciPy, a start outside the bounds is moved onto them."""
    try:
        start = Space(np.atleast_1d(numbers_of(x0))).start
        whole = np.broadcast_to(np.asarray(False if integrality is None else integrality, bool), start.shape)
        if bounds is None and not whole.any():
            return Space(start, None, numbers_of(scale))
        lower, upper = _limits([(None, None)] if bounds is None else numbers_of(bounds), len(start))
        # The first and the last whole number get as much room as the others.
        lower = np.where(whole, np.ceil(lower) - 0.499, lower)
        upper = np.where(whole, np.floor(upper) + 0.499, upper)
        if (lower > upper).any():
            raise UserError(f"bounds[{(lower > upper).argmax()}] holds no whole number")
        inside = np.clip(start, lower, upper).astype(start.dtype)
        return Space(inside, (lower, upper), numbers_of(scale), whole if whole.any() else None)
    except (TypeError, ValueError) as error:
        raise UserError(
            f"x0, bounds, scale and integrality must hold numbers, one for each parameter: {error}"
        ) from None


def _limits(bounds: Any, count: int) -> tuple[Floats, Floats]:
    pairs = np.column_stack([bounds.lb, bounds.ub]) if hasattr(bounds, "lb") else np.array(bounds, object)
    pairs = pairs[None] if pairs.shape == (2,) and not any(map(np.ndim, pairs)) else pairs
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
    space: Space,
    seed: int,
    strategy: str | None,
    settings: Mapping[str, object],
    noisy: bool,
    offers: list[str],
    workers: int,
    tolerance: float | None = None,
    residuals: int = 0,
) -> Genesis:
    """Make the genesis of a search in this process. Any `settings` without a `strategy` are those of `gradient`."""
    proposal = Proposal.read({"name": IN_PROCESS, "seed": plain(seed), "use": IN_PROCESS, "keys": {}})
    description = describe(space, offers, bool(noisy), residuals)
    use = ("gradient" if settings else "auto") if strategy is None else strategy
    given = strategies.read({key: plain(value) for key, value in settings.items()} | {"use": use})
    traits = FunctionTraits(space.count, noisy, "gradient" in offers, space.scaled, tolerance, workers)
    chosen = strategies.for_function(given, description, traits)
    return strategies.create_genesis(proposal, description, chosen)


def describe(space: Space, offers: list[str], noisy: bool = False, residuals: int = 0) -> Description:
    fields = {"count": space.count, "dtype": space.dtype.name, "offers": offers, "digests": space.digests()}
    geometry = geometry_of(space, space.integers, noisy, space.sizes_by_start if residuals else None)
    return Description.read(fields | {"residuals": residuals, "geometry": geometry})
