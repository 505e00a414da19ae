"""Runs solvers on COCO's test functions, and scores them by the share of its 51 targets that they reach.

The targets go from 100 down to 1e-8 above the optimum. A solver has a budget either of evaluations or of turns.
"""

from __future__ import annotations

import tempfile
import warnings
from collections.abc import Callable, Generator
from contextlib import chdir, suppress
from itertools import count
from pathlib import Path
from typing import Any, NamedTuple

import cocoex
import numpy as np

import seedswarm
from seedswarm.core.arrays import Floats


class Case(NamedTuple):
    suite: str
    dimensions: int
    budgets: tuple[int, ...]
    instances: tuple[int, ...]


TARGETS = np.logspace(2, -8, 51)

Loss = Callable[[Floats], float]
Solver = Callable[[Loss, Any, Floats, int], object]


class DoneError(Exception):
    pass


def with_seedswarm(loss: Loss, problem: Any, start: Floats, seed: int, **settings: Any) -> None:
    bounds = np.column_stack([problem.lower_bounds, problem.upper_bounds])
    whole = np.arange(len(start)) < problem.number_of_integer_variables
    seedswarm.minimize(loss, start, bounds=bounds, integrality=whole, maxfev=1e7, seed=seed, **settings)


def shares(solver: Solver, case: Case, function: int, instance: int) -> list[float]:
    """The share of the targets that are reached within each budget."""
    cocoex.log_level("error")
    warnings.simplefilter("ignore")
    options = f"dimensions: {case.dimensions} function_indices: {function}"
    # The suite and the observer must outlive the problem.
    suite = cocoex.Suite(case.suite, f"instances: {instance}", options)
    problem = suite[0]

    def loss(x: Floats) -> float:
        if problem.evaluations >= case.budgets[-1] or problem.final_target_hit:
            raise DoneError
        return float(problem(x))

    low, high, rng = problem.lower_bounds, problem.upper_bounds, np.random.default_rng(0)
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        observer = cocoex.Observer("bbob", "result_folder: run")
        problem.observe_with(observer)
        start = (low + high) / 2
        with suppress(DoneError):
            for seed in count(100 * instance):
                solver(loss, problem, start, seed)
                start = low + (high - low) * rng.uniform(0.1, 0.9, len(low))
        problem.free()
        (log,) = Path().rglob("*.dat")
        evaluations, excesses = np.loadtxt(log, comments="%", usecols=(0, 2), ndmin=2).T
    return [float(np.mean(excesses[evaluations <= budget].min() <= TARGETS)) for budget in case.budgets]


TURNS, BOX = (30, 100), 5.0

AskAndTell = Generator[Floats, Floats, None]
"""Yields candidates, one a row, and is sent their losses."""


def seedswarm_by_turns(dimensions: int, workers: int, seed: int) -> AskAndTell:
    optimizer = seedswarm.Optimizer(np.zeros(dimensions), bounds=(-BOX, BOX), parallel=workers, seed=seed)
    while True:
        optimizer.tell((yield optimizer.ask()))


def shares_by_turns(
    make: Callable[..., AskAndTell], dimensions: int, workers: int, function: int, instance: int
) -> list[float]:
    """The share of the targets that are reached within each number of turns."""
    problem, solver = (
        cocoex.BareProblem("bbob", function, dimensions, instance),
        make(dimensions, workers, 100 * instance),
    )
    candidates, lowest = next(solver), list[float]()
    while len(lowest) < TURNS[-1] and min(lowest, default=1) > TARGETS[-1]:
        losses = np.array([problem(candidate) for candidate in candidates])
        lowest += [
            losses[at : at + workers].min() - problem.best_value() for at in range(0, len(losses), workers)
        ]
        candidates = solver.send(losses)
    return [float(np.mean(min(lowest[:turns]) <= TARGETS)) for turns in TURNS]
