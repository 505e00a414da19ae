"""Writes a space's start and bounds down, and rebuilds the space of a stage whose objective is gone."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from seedswarm.core.arithmetic.space import Space
from seedswarm.core.arrays import Floats
from seedswarm.core.chain.amendments import Bounds, Outlines
from seedswarm.core.chain.genesis import Description, Genesis
from seedswarm.core.errors import UserError
from seedswarm.core.limits import MAX_COORDINATES, MAX_OUTLINED_VALUES


def outline(space: Space, description: Description, with_start: bool) -> Outlines:
    """As much of a space as is brief enough."""
    digests, starts, bounds = description.digests, {}, {}
    if with_start and space.count <= MAX_COORDINATES:
        starts[digests["start"]] = space.start.tolist()
    if space.scaled:
        scale, lower, upper = (each[:1] if (each == each[0]).all() else each for each in space.vectors()[1:4])
        if len(scale) + len(lower) + len(upper) <= MAX_OUTLINED_VALUES:
            bounds[digests["bounds"]] = Bounds(
                lower=_limits(lower), upper=_limits(upper), scale=scale.tolist()
            )
    return Outlines(starts=starts, bounds=bounds)


def lacking(stage: Description, built: Description | None, known: Outlines) -> list[str]:
    """The parts of a stage's space that neither a built objective nor the outlines have."""
    has = {*known.starts, *known.bounds, *(built.digests.values() if built else ())}
    needed = ["start", *{"bounds"}.intersection(stage.digests)]
    return [part for part in needed if stage.digests.get(part) not in has]


def space_of(genesis: Genesis, built: Space | None, found: Description | None, known: Outlines) -> Space:
    """A stage's space, from a `built` one whose description is `found`, and from outlines. Raises ValueError."""
    stage = genesis.contents.description
    start, bounds = stage.digests.get("start", ""), stage.digests.get("bounds")
    if built and found and (start, bounds) == (found.digests["start"], found.digests.get("bounds")):
        return built
    if parts := lacking(stage, found, known):
        raise ValueError(f"nothing gives the {' and '.join(parts)} of an earlier stage")
    values = np.array(known.starts[start], stage.dtype) if start in known.starts or not built else built.start
    if bounds is None:
        space = Space(values)
    elif bounds in known.bounds or not built:
        written = known.bounds[bounds]
        limits = _infinite(written.lower, -math.inf), _infinite(written.upper, math.inf)
        space = Space(values, limits, written.scale, starts_inside=False)
    else:
        scale, lower, upper = built.vectors()[1:4]
        space = Space(values, (lower, upper), scale, starts_inside=False)
    if not space.digests().items() <= stage.digests.items():
        raise ValueError("the start or the bounds of an earlier stage do not match their digests")
    return space


def vectors_of(space: Space) -> Sequence[Floats]:
    """All that makes a space: its start and, if it is scaled, the scale and the two bounds."""
    return space.vectors()[:4] if space.scaled else [space.start]


def space_from(vectors: Sequence[Floats], description: Description) -> Space:
    """A space from its `vectors_of`, which a stranger's code gave. Raises ValueError unless they have its digests."""
    start, *others = vectors
    try:
        bounds, scale = ((others[1], others[2]), others[0]) if others else (None, None)
        with np.errstate(all="ignore"):
            space = Space(start, bounds, scale, starts_inside=False, copy=False)
    except UserError:
        raise ValueError("a start or bounds that are not valid") from None
    wanted = {part: description.digests[part] for part in ("start", "bounds") if part in description.digests}
    if (space.count, space.dtype.name, space.digests()) != (description.count, description.dtype, wanted):
        raise ValueError("a start or bounds that do not match their digests")
    return space


def _limits(values: Floats) -> list[float | None]:
    return [value if math.isfinite(value) else None for value in values.tolist()]


def _infinite(limits: list[float | None], infinity: float) -> list[float]:
    return [infinity if limit is None else limit for limit in limits]
