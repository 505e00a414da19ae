"""Search quality on COCO's suites, with default settings and equal budgets. It needs the `peers` extra.

A score is the share of COCO's 51 targets, from 100 down to 1e-8 above the optimum, that a solver reaches, by COCO's own
log of the loss without noise. Each starts at the centre of the box, is told the box and which parameters are whole, and
starts again elsewhere if it stops early.
"""

from __future__ import annotations

import argparse
import os
import tempfile
import warnings
from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor
from contextlib import chdir, suppress
from functools import partial
from itertools import count
from pathlib import Path
from typing import Any, NamedTuple

os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

import cocoex
import numpy as np

import seedswarm
from seedswarm.core.arrays import Floats


class Case(NamedTuple):
    suite: str
    dimensions: int
    budgets: tuple[int, ...]
    instances: tuple[int, ...]


# Defaults were chosen on instances 4 and 5.
CASES = {
    "bbob": Case("bbob", 10, (1000, 10_000), (1, 2, 3)),
    "bbob-40": Case("bbob", 40, (40_000,), (1,)),
    "noisy": Case("bbob-noisy", 10, (10_000,), (1,)),
    "mixint": Case("bbob-mixint", 10, (10_000,), (1,)),
    "largescale": Case("bbob-largescale", 80, (80_000,), (1,)),
}
TARGETS = np.logspace(2, -8, 51)

Loss = Callable[[Floats], float]
Solver = Callable[[Loss, Any, Floats, int], object]


class DoneError(Exception):
    pass


def with_seedswarm(loss: Loss, problem: Any, start: Floats, seed: int, **settings: Any) -> None:
    bounds = np.column_stack([problem.lower_bounds, problem.upper_bounds])
    whole = np.arange(len(start)) < problem.number_of_integer_variables
    seedswarm.minimize(loss, start, bounds=bounds, integrality=whole, maxfev=1e7, seed=seed, **settings)


def with_cma(loss: Loss, problem: Any, start: Floats, seed: int) -> None:
    """It has no default step; its manual advises about a quarter of the range. Restarts double the population."""
    import cma

    options = {
        "bounds": [problem.lower_bounds.tolist(), problem.upper_bounds.tolist()],
        "CMA_stds": (problem.upper_bounds - problem.lower_bounds) / 10,
        "integer_variables": list(range(problem.number_of_integer_variables)),
    }
    cma.fmin2(loss, start, 2.5, options | {"seed": seed, "verbose": -9}, restarts=9)


SOLVERS: dict[str, Solver] = {
    "seedswarm": with_seedswarm,
    "pycma": with_cma,
    "gradient": partial(with_seedswarm, strategy="gradient"),
}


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


def table(solver: Solver, case: Case, instances: Sequence[int], workers: int) -> Floats:
    """A row for each budget, and a column for each function."""
    functions = range(1, 31 if case.suite == "bbob-noisy" else 25)
    pairs = [(function, instance) for function in functions for instance in instances]
    with ProcessPoolExecutor(workers) as pool:
        found = list(pool.map(partial(shares, solver, case), *zip(*pairs, strict=True)))
    return np.reshape(found, (len(functions), len(instances), -1)).mean(axis=1).T


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--solver", choices=SOLVERS, action="append")
    parser.add_argument("--case", choices=CASES, action="append")
    parser.add_argument("--instance", type=int, action="append")
    parser.add_argument("--workers", type=int, default=2)
    chosen = parser.parse_args()
    for name in chosen.case or CASES:
        case = CASES[name]
        for solver in chosen.solver or ("seedswarm", "pycma"):
            rows = table(SOLVERS[solver], case, chosen.instance or case.instances, chosen.workers)
            for budget, row in zip(case.budgets, rows, strict=True):
                each = " ".join(f"{100 * share:3.0f}" for share in row)
                print(f"{name:11}{solver:10}{budget:>7,}{row.mean():>7.1%}   by function: {each}", flush=True)


if __name__ == "__main__":
    main()
