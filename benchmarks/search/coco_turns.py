"""The share of COCO's bbob targets after so many turns of so many workers, beside pycma. It needs the `peers` extra.

A turn is one evaluation on every worker, so a round that is wider than the swarm takes several. Both solvers begin at
the box's centre. pycma's population is the number of workers, and it begins again elsewhere if it stops.
"""

from __future__ import annotations

import argparse
import os
import warnings
from collections.abc import Callable, Generator
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from itertools import count, product

os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

import cocoex
import numpy as np

import seedswarm
from benchmarks.search.coco_evaluations import TARGETS
from seedswarm.core.arrays import Floats

TURNS, WORKERS, BOX = (30, 100), (8, 16, 32, 64, 128, 256, 512, 1024), 5.0
FUNCTIONS = range(1, 25)
# Defaults were chosen on instances from 4.
INSTANCES = 1, 2, 3

Solver = Generator[Floats, Floats, None]
"""Yields candidates, one a row, and is sent their losses."""


def with_seedswarm(dimensions: int, workers: int, seed: int) -> Solver:
    optimizer = seedswarm.Optimizer(np.zeros(dimensions), bounds=(-BOX, BOX), parallel=workers, seed=seed)
    while True:
        optimizer.tell((yield optimizer.ask()))


def with_pycma(dimensions: int, workers: int, seed: int) -> Solver:
    with warnings.catch_warnings(action="ignore"):
        import cma

    start, rng = np.zeros(dimensions), np.random.default_rng(seed)
    for restart in count():
        options = {"bounds": [-BOX, BOX], "popsize": workers, "seed": seed + restart, "verbose": -9}
        search = cma.CMAEvolutionStrategy(start, BOX / 2, options)
        while not search.stop():
            candidates = search.ask()
            search.tell(candidates, (yield np.array(candidates)).tolist())
        start = rng.uniform(-0.8 * BOX, 0.8 * BOX, dimensions)


SOLVERS = {"seedswarm": with_seedswarm, "pycma": with_pycma}


def shares(
    make: Callable[..., Solver], dimensions: int, workers: int, function: int, instance: int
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


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--solver", choices=SOLVERS, action="append")
    parser.add_argument("--parameters", type=int, default=10)
    parser.add_argument("--workers", type=int, action="append")
    parser.add_argument("--instance", type=int, action="append")
    chosen = parser.parse_args()
    problems = list(product(FUNCTIONS, chosen.instance or INSTANCES))
    with ProcessPoolExecutor() as pool:
        for name, workers in product(chosen.solver or SOLVERS, chosen.workers or WORKERS):
            found = pool.map(
                partial(shares, SOLVERS[name], chosen.parameters, workers), *zip(*problems, strict=True)
            )
            each = (
                f"{share:.1%} after {turns}"
                for turns, share in zip(TURNS, np.mean(list(found), axis=0), strict=True)
            )
            print(f"{name:10}{workers:>6,} workers: {', '.join(each)}", flush=True)


if __name__ == "__main__":
    main()
