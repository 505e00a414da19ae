"""The functions of the core's `adaptation.py` as numba loops. They must give its bits, so none may use fast-math."""

from __future__ import annotations

import numpy as np

from seedswarm.core.arithmetic import adaptation
from seedswarm.core.arithmetic.adaptation import State
from seedswarm.core.arrays import Floats, Integers
from seedswarm.core.limits import MAX_COORDINATE, MAX_STEP_SIZE, TINY
from seedswarm.kernels.compiling import inlined, kernel


@inlined
def _settled(value: float, limit: float) -> float:
    """Clip a value to ±`limit`, and flush it."""
    return 0.0 if abs(value) < TINY else min(max(value, -limit), limit)


@inlined
def _add_times(total: Floats, factor: float, row: Floats) -> None:
    for j in range(len(total)):
        total[j] += factor * row[j]


@kernel
def transform(directions: Floats, matrix: Floats) -> Floats:
    steps = np.zeros_like(directions)
    # A row of the matrix is read once for all directions, since a large matrix does not fit a core's cache.
    for place in range(len(matrix)):
        for pair in range(len(directions)):
            _add_times(steps[pair], directions[pair, place], matrix[place])
    return steps


@kernel
def spreads(matrix: Floats) -> Floats:
    squares = np.zeros(len(matrix))
    for place in range(len(matrix)):
        row = matrix[place]
        for j in range(len(row)):
            squares[j] += row[j] * row[j]
    return np.sqrt(squares)


@kernel
def sample(
    mean: Floats, sigma: float, steps: Floats, low: Floats, high: Floats
) -> tuple[Floats, Floats, bool]:
    free, inside, cut = np.empty((2 * len(steps), len(mean))), np.empty((2 * len(steps), len(mean))), False
    for row in range(len(free)):
        for j in range(len(mean)):
            offset = sigma * steps[row >> 1, j]
            free[row, j] = mean[j] - offset if row & 1 else mean[j] + offset
            inside[row, j] = _settled(min(max(free[row, j], low[j]), high[j]), np.inf)
            cut |= inside[row, j] != free[row, j]
    return free, inside, cut


def adapt(state: State, directions: Floats, steps: Floats, ranking: Integers, sigma: float) -> None:
    found = adaptation.rates(len(ranking), len(state[0]))
    constants = found.path, found.path_gain, found.rank_one, found.rank_mu, found.keep
    _adapt(*state, directions, steps, ranking, sigma, found.weights, constants)


@kernel
def _adapt(
    mean: Floats,
    path: Floats,
    matrix: Floats,
    directions: Floats,
    steps: Floats,
    ranking: Integers,
    sigma: float,
    weights: Floats,
    rates: tuple[float, float, float, float, float],
) -> None:
    path_rate, path_gain, rank_one, rank_mu, keep = rates
    count, lean, stretch = len(mean), np.zeros(len(steps)), np.zeros(len(steps))
    for rank in range(len(ranking)):
        weight, pair = weights[rank], ranking[rank] >> 1
        if weight > 0:
            lean[pair] += -weight if ranking[rank] & 1 else weight
            stretch[pair] += weight
        else:
            squares = 0.0
            for j in range(count):
                squares += directions[pair, j] * directions[pair, j]
            stretch[pair] += weight * (count / squares)
    shift, turn, along = np.zeros(count), np.zeros(count), np.zeros(count)
    for pair in range(len(steps)):
        _add_times(shift, lean[pair], steps[pair])
        _add_times(turn, lean[pair], directions[pair])
    for j in range(count):
        mean[j] = _settled(mean[j] + sigma * shift[j], MAX_COORDINATE)
        path[j] = _settled((1 - path_rate) * path[j] + path_gain * turn[j], np.inf)
        _add_times(along, path[j], matrix[j])
    for place in range(count):
        row, factor = matrix[place], rank_one / 2 * path[place]
        for j in range(count):
            row[j] = keep * row[j] + factor * along[j]
        for pair in range(len(steps)):
            _add_times(row, rank_mu / 2 * stretch[pair] * directions[pair, place], steps[pair])
        for j in range(count):
            row[j] = _settled(row[j], MAX_STEP_SIZE)
