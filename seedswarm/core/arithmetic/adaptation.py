"""Matrix adaptation in plain NumPy and Python, which gives `cma` the bits of docs/reference/format.md.

The method is Beyer and Sendhoff's MA-ES ("Simplify your covariance matrix adaptation evolution strategy", 2017), with
the weights and rates of Hansen's tutorial ("The CMA evolution strategy", 2016). The kernels must equal these functions.
Row `a` of a `matrix` is what entry `a` of a Gaussian direction adds to a candidate.
"""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import lru_cache, reduce
from operator import add

import numpy as np

from seedswarm.core.arrays import Floats, Integers, flush
from seedswarm.core.limits import MAX_COORDINATE, MAX_STEP_SIZE

_LOG_TERMS = 20

State = tuple[Floats, Floats, Floats]
"""The mean, the path and the matrix."""


@dataclass(frozen=True, eq=False)
class Rates:
    """The constants of an update, which follow from the population and the number of coordinates."""

    weights: Floats
    """By rank. Those of the better half are positive, and add up to one."""
    path: float
    """The share of the path that each generation replaces."""
    path_gain: float
    rank_one: float
    rank_mu: float
    keep: float
    selection_mass: float


def portable_log(value: float) -> float:
    """The natural logarithm of a number of at least one, from sums and products alone."""
    fraction, exponent = math.frexp(value)
    return _log_series(2 * fraction) + (exponent - 1) * _log_series(2.0)


def _log_series(value: float) -> float:
    ratio, total = (value - 1) / (value + 1), 0.0
    for term in reversed(range(_LOG_TERMS)):
        total = total * (ratio * ratio) + 1 / (2 * term + 1)
    return 2 * ratio * total


def _sum(values: list[float]) -> float:
    """Add from left to right. What `sum` does depends on the version of Python."""
    return reduce(add, values, 0.0)


@lru_cache(maxsize=16)
def rates(population: int, count: int) -> Rates:
    half, middle = population // 2, portable_log((population + 1) / 2)
    raw = [middle - portable_log(rank + 1.0) for rank in range(population)]
    gain, loss = _sum(raw[:half]), -_sum(raw[half:])
    mass = gain * gain / _sum([weight * weight for weight in raw[:half]])
    negative_mass = loss * loss / _sum([weight * weight for weight in raw[half:]])
    path = (mass + 2) / (count + mass + 5)
    rank_one = 2 / ((count + 1.3) * (count + 1.3) + mass)
    rank_mu = min(1 - rank_one, 2 * (mass + 1 / mass - 1.75) / ((count + 2) * (count + 2) + mass))
    negative = min(
        1 + rank_one / rank_mu,
        1 + 2 * negative_mass / (mass + 2),
        (1 - rank_one - rank_mu) / (count * rank_mu),
    )
    weights = [weight / gain for weight in raw[:half]] + [negative * weight / loss for weight in raw[half:]]
    # The two sides of a pair cancel, so random selection moves the mean less than it would without mirroring.
    variance = 1 / mass - (1 - 1 / mass) / (population - 1)
    keep = 1 - (rank_one + rank_mu * (1 - negative)) / 2
    return Rates(
        np.array(weights), path, math.sqrt(path * (2 - path) / variance), rank_one, rank_mu, keep, mass
    )


def transform(directions: Floats, matrix: Floats) -> Floats:
    """The product of the two, with each sum taken in the order of the matrix's rows."""
    steps = np.zeros_like(directions)
    for place, row in enumerate(matrix):
        steps = steps + directions[:, place, None] * row
    return steps


def spreads(matrix: Floats) -> Floats:
    """Each coordinate's standard deviation, for a step size of one."""
    return np.sqrt(reduce(add, matrix * matrix, 0.0))


def sample(
    mean: Floats, sigma: float, steps: Floats, low: Floats, high: Floats
) -> tuple[Floats, Floats, bool]:
    """Both sides of each step from the mean; the same within the bounds and flushed; and whether the two differ."""
    offsets = sigma * steps
    free = np.stack((mean + offsets, mean - offsets), axis=1).reshape(-1, len(mean))
    inside = flush(np.minimum(np.maximum(free, low), high))
    return free, inside, bool((inside != free).any())


def adapt(state: State, directions: Floats, steps: Floats, ranking: Integers, sigma: float) -> None:
    """Update the state in place. Candidates `2j` and `2j + 1` are ±`steps[j]`."""
    mean, path, matrix = state
    count, constants = len(mean), rates(len(ranking), len(mean))
    lean, stretch = np.zeros(len(steps)), np.zeros(len(steps))
    for weight, candidate in zip(constants.weights.tolist(), ranking.tolist(), strict=True):
        pair = candidate // 2
        if weight > 0:
            lean[pair] += -weight if candidate % 2 else weight
            stretch[pair] += weight
        else:
            stretch[pair] += weight * (count / _sum((directions[pair] * directions[pair]).tolist()))
    shift, turn = (reduce(add, lean[:, None] * rows, 0.0) for rows in (steps, directions))
    mean[:] = flush(np.clip(mean + sigma * shift, -MAX_COORDINATE, MAX_COORDINATE))
    path[:] = flush((1 - constants.path) * path + constants.path_gain * turn)
    adapted = constants.keep * matrix + (constants.rank_one / 2 * path)[:, None] * transform(
        path[None], matrix
    )
    for pair, step in enumerate(steps):
        adapted = adapted + (constants.rank_mu / 2 * stretch[pair] * directions[pair])[:, None] * step
    matrix[:] = flush(np.clip(adapted, -MAX_STEP_SIZE, MAX_STEP_SIZE))
