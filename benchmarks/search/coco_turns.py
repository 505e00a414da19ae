"""The share of COCO's targets that 8 to 512 workers reach in 30 and 100 turns, beside pycma.

A turn is one evaluation on every worker, so a round that is wider than the swarm takes several. Both solvers begin at
the box's centre. pycma's population is the number of workers, and it begins again elsewhere if it stops.

Extra: rivals
"""

from __future__ import annotations

from concurrent.futures import ProcessPoolExecutor
from functools import partial
from itertools import count, product

import cma
import numpy as np

from benchmarks.shared import options
from benchmarks.shared.coco import BOX, TURNS, AskAndTell, seedswarm_by_turns, shares_by_turns

FUNCTIONS = range(1, 25)


def with_pycma(dimensions: int, workers: int, seed: int) -> AskAndTell:
    start, rng = np.zeros(dimensions), np.random.default_rng(seed)
    for restart in count():
        settings = {"bounds": [-BOX, BOX], "popsize": workers, "seed": seed + restart, "verbose": -9}
        search = cma.CMAEvolutionStrategy(start, BOX / 2, settings)
        while not search.stop():
            candidates = search.ask()
            search.tell(candidates, (yield np.array(candidates)).tolist())
        start = rng.uniform(-0.8 * BOX, 0.8 * BOX, dimensions)


SOLVERS = {"seedswarm": seedswarm_by_turns, "pycma": with_pycma}


def main(
    solver: tuple[str, ...], parameters: int, workers: tuple[int, ...], instance: tuple[int, ...]
) -> None:
    problems = list(product(FUNCTIONS, instance))
    with ProcessPoolExecutor() as pool:
        for name, size in product(solver, workers):
            found = pool.map(
                partial(shares_by_turns, SOLVERS[name], parameters, size), *zip(*problems, strict=True)
            )
            each = (
                f"{share:.1%} after {turns}"
                for turns, share in zip(TURNS, np.mean(list(found), axis=0), strict=True)
            )
            print(f"{name:10}{size:>6,} workers: {', '.join(each)}", flush=True)


PARTS = [main]
OPTIONS = [
    options.choices("--solver", SOLVERS),
    options.count("--parameters", 10, "Of each function."),
    options.counts("--workers", (8, 64, 512), "The size of a swarm."),
    options.counts("--instance", (1, 2, 3), "Defaults were chosen on those from 4."),
]
