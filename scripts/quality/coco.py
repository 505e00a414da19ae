"""Search quality on COCO's bbob and bbob-largescale suites, with default settings and equal budgets.

A score is the share of COCO's 51 targets, from 100 down to 1e-8 above the optimum, that a solver reaches. Each
starts at the centre of the box [-5, 5], is told the box, and starts again elsewhere if it stops early. It needs the
`peers` extra.
"""

from __future__ import annotations

import argparse
import sys
import time
import warnings
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from itertools import count
from typing import Any

import cocoex
import numpy as np

import seedswarm
from seedswarm.util.arrays import Floats

# A suite's dimensions, evaluations and instances. Defaults were chosen on instances 4 and 5.
SUITES = {"bbob": (10, 10_000, (1, 2)), "bbob-largescale": (80, 8000, (1,))}
GROUPS = {
    "separable": range(1, 6),
    "moderate": range(6, 10),
    "ill-conditioned": range(10, 15),
    "multimodal": range(15, 20),
    "weak structure": range(20, 25),
}
TARGETS = np.logspace(2, -8, 51)

Loss = Callable[[Floats], float]
Solver = Callable[[Loss, Floats, int, int], object]


class DoneError(Exception):
    pass


def with_seedswarm(loss: Loss, start: Floats, budget: int, seed: int, **settings: Any) -> None:
    seedswarm.minimize(loss, start, bounds=[(-5, 5)], maxfev=2 * budget, seed=seed, **settings)


def with_cma(loss: Loss, start: Floats, budget: int, seed: int, diagonal: bool) -> None:
    """It has no default step; its manual advises about a quarter of the range. Restarts double the population."""
    import cma

    options = {"bounds": [-5, 5], "CMA_diagonal": diagonal, "seed": seed, "verbose": -9}
    cma.fmin2(loss, start, 2.5, options, restarts=9)


def with_nevergrad(loss: Loss, start: Floats, budget: int, seed: int) -> None:
    import nevergrad

    space = nevergrad.p.Array(init=start, lower=-5, upper=5)
    space.random_state.seed(seed)
    search = nevergrad.optimizers.NGOpt(space, budget)
    while True:
        candidate = search.ask()
        search.tell(candidate, loss(candidate.value))


SOLVERS: dict[str, Solver] = {
    "seedswarm": with_seedswarm,
    "cma": partial(with_cma, diagonal=False),
    "cma-diagonal": partial(with_cma, diagonal=True),
    "nevergrad": with_nevergrad,
}


def score(solver: Solver, problem: Any, budget: int) -> float:
    def loss(x: Floats) -> float:
        if problem.evaluations >= budget or problem.final_target_hit:
            raise DoneError
        return float(problem(x))

    start, rng = np.zeros(problem.dimension), np.random.default_rng(0)
    with suppress(DoneError):
        for seed in count(1):
            solver(loss, start, budget, seed)
            start = rng.uniform(-4, 4, problem.dimension)
    # Both suites give a function's instance the same optimal value, in any dimension.
    optimum = cocoex.BareProblem("bbob", problem.id_function, 2, problem.id_instance).best_value()
    return float(np.mean(problem.best_observed_fvalue1 - optimum <= TARGETS))


def row(solver: Solver, suite: str, instances: Sequence[int] | None = None) -> str:
    dimensions, budget, usual = SUITES[suite]
    listed = ",".join(map(str, instances or usual))
    scores: dict[int, list[float]] = {}
    for problem in cocoex.Suite(suite, f"instances: {listed}", f"dimensions: {dimensions}"):
        start, share = time.process_time(), score(solver, problem, budget)
        print(f"{problem.id}: {share:.0%} in {time.process_time() - start:.0f} s", file=sys.stderr)
        scores.setdefault(problem.id_function, []).append(share)
    groups = (*GROUPS.values(), scores)
    return "".join(f"{np.mean([scores[function] for function in group]):>16.0%}" for group in groups)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--solver", choices=SOLVERS, action="append")
    parser.add_argument("--suite", choices=SUITES, action="append")
    parser.add_argument("--instance", type=int, action="append")
    chosen = parser.parse_args()
    warnings.simplefilter("ignore")
    for suite in chosen.suite or SUITES:
        print(f"{suite:16}" + "".join(f"{group:>16}" for group in (*GROUPS, "all")))
        for name in chosen.solver or SOLVERS:
            print(f"{name:16}{row(SOLVERS[name], suite, chosen.instance)}", flush=True)


if __name__ == "__main__":
    main()
