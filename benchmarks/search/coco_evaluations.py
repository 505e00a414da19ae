"""The share of COCO's targets that one worker reaches in so many evaluations, beside pycma.

Both have default settings, and are scored by COCO's own log of the loss without noise. Each starts at the centre of
the box, is told the box and which parameters are whole, and starts again elsewhere if it stops early.

Extra: rivals
"""

from __future__ import annotations

from collections.abc import Sequence
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from itertools import product
from typing import Any

import cma
import numpy as np

from benchmarks.shared import options
from benchmarks.shared.coco import Case, Loss, Solver, shares, with_seedswarm
from seedswarm.core.arrays import Floats

# Defaults were chosen on instances 4 and 5.
CASES = {
    "bbob": Case("bbob", 10, (1000, 10_000), (1, 2, 3)),
    "bbob-40": Case("bbob", 40, (40_000,), (1,)),
    "noisy": Case("bbob-noisy", 10, (10_000,), (1,)),
    "mixint": Case("bbob-mixint", 10, (10_000,), (1,)),
}


def with_cma(loss: Loss, problem: Any, start: Floats, seed: int) -> None:
    """It has no default step; its manual advises about a quarter of the range. Restarts double the population."""
    settings = {
        "bounds": [problem.lower_bounds.tolist(), problem.upper_bounds.tolist()],
        "CMA_stds": (problem.upper_bounds - problem.lower_bounds) / 10,
        "integer_variables": list(range(problem.number_of_integer_variables)),
    }
    cma.fmin2(loss, start, 2.5, settings | {"seed": seed, "verbose": -9}, restarts=9)


SOLVERS: dict[str, Solver] = {
    "seedswarm": with_seedswarm,
    "pycma": with_cma,
    "gradient": partial(with_seedswarm, strategy="gradient"),
}


def table(solver: Solver, case: Case, instances: Sequence[int]) -> Floats:
    """A row for each budget, and a column for each function."""
    functions = range(1, 31 if case.suite == "bbob-noisy" else 25)
    pairs = [(function, instance) for function in functions for instance in instances]
    with ProcessPoolExecutor() as pool:
        found = list(pool.map(partial(shares, solver, case), *zip(*pairs, strict=True)))
    return np.reshape(found, (len(functions), len(instances), -1)).mean(axis=1).T


def main(solver: tuple[str, ...], case: tuple[str, ...], instance: tuple[int, ...]) -> None:
    for suite, name in product(case, solver):
        chosen = CASES[suite]
        rows = table(SOLVERS[name], chosen, instance or chosen.instances)
        for budget, row in zip(chosen.budgets, rows, strict=True):
            each = " ".join(f"{100 * share:3.0f}" for share in row)
            print(f"{suite:11}{name:10}{budget:>7,}{row.mean():>7.1%}   by function: {each}", flush=True)


PARTS = [main]
OPTIONS = [
    options.choices("--solver", SOLVERS, ["seedswarm", "pycma"]),
    options.choices("--case", CASES),
    options.counts("--instance", (), "In place of the case's own."),
]
