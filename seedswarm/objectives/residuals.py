"""Makes a loss of an objective's residuals, and checks each set of them."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from seedswarm.core.arithmetic.space import Space
from seedswarm.core.arrays import Floats
from seedswarm.core.errors import UserError, describe
from seedswarm.core.limits import MAX_RESIDUALS
from seedswarm.core.rounds.projections import sum_of_squares

# To count the residuals, the start is tried, and then points that are these shares of a large change away from it.
TRIAL_DISTANCES = 0.0, 0.01, 0.1, 0.3, 0.5, 0.5


class ResidualsError(UserError):
    """One evaluation's residuals cannot be used."""


def has_only_residuals(objective: object) -> bool:
    """Whether it gives residuals in place of a loss. Beside `loss` or `compare`, they may be only a helper's."""
    return hasattr(objective, "residuals") and not (
        hasattr(objective, "loss") or hasattr(objective, "compare")
    )


def checked_residuals(given: Any, count: int) -> Floats:
    """Residuals of any shape as one row. Raises ResidualsError unless they are finite, and as many as any `count`."""
    try:
        array = np.asanyarray(given).astype(np.float64, casting="same_kind", copy=False)
    except (TypeError, ValueError):
        raise ResidualsError(f"the residuals should be real numbers, not {given!r:.80}") from None
    if not 0 < array.size <= MAX_RESIDUALS:
        raise ResidualsError(f"there are {array.size:,} residuals, and should be 1 to {MAX_RESIDUALS:,}")
    residuals = np.asarray(np.ma.filled(array, np.nan)).reshape(-1)
    if not (sound := np.isfinite(residuals)).all():
        place = int(sound.argmin())
        raise ResidualsError(f"residual {place + 1:,} of {len(residuals):,} is {residuals[place]}")
    if count and len(residuals) != count:
        raise ResidualsError(f"there are {len(residuals):,} residuals, but were {count:,} when the run began")
    return residuals


class LeastSquares:
    """An objective whose loss is the sum of the squares of its `count` residuals. All else is the objective's own."""

    losses = None

    def __init__(self, objective: Any, count: int) -> None:
        self.objective, self._count = objective, count

    def __getattr__(self, name: str) -> Any:
        return getattr(self.objective, name)

    def residuals(self, params: Floats, sample: int) -> Floats:
        return checked_residuals(self.objective.residuals(params, sample), self._count)

    def loss(self, params: Floats, sample: int) -> float:
        return sum_of_squares(self.residuals(params, sample))


def count_by_trying(count_at: Callable[[Floats], int], space: Space) -> int:
    """The number of residuals at the first point that works. Raises ResidualsError with the cause if none does."""
    causes = []
    for point in _trial_points(space):
        try:
            return count_at(point)
        except (Exception, SystemExit) as error:
            causes.append(describe(error))
    raise ResidualsError(
        f"the residuals could not be counted, at the start or at {len(causes) - 1} other points: {causes[0]}"
    )


def _trial_points(space: Space) -> Iterator[Floats]:
    rng, sizes = np.random.default_rng(0), space.extents()[2]
    for distance in TRIAL_DISTANCES:
        point = (space.origin() + distance * sizes * rng.uniform(-1, 1, space.count)).astype(space.dtype)
        space.to_parameters(point)
        yield point
