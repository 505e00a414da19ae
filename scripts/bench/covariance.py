"""The time that CMA-ES itself takes over a generation, by ask and tell. It needs the `peers` extra."""

import os
import time
from collections.abc import Callable
from statistics import median

os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

import cma
import cmaes
import numpy as np

import seedswarm

TURNS, GENERATIONS = 5, 40

Generation = Callable[[], None]


def losses(rows: object) -> list[float]:
    """An ellipsoid, on which no contender converges within the benchmark. Its time is a few percent of the least."""
    rows = np.asarray(rows)
    return (np.square(rows - 1) @ np.arange(1.0, 1 + rows.shape[1]) ** 4).tolist()


def ours(count: int, population: int) -> Generation:
    search = seedswarm.Optimizer(np.zeros(count), strategy="cma", quasi_newton=False, population=population)
    return lambda: search.tell(losses(search.ask()))


def pycma(count: int, population: int) -> Generation:
    search = cma.CMAEvolutionStrategy(np.zeros(count), 1, {"popsize": population, "verbose": -9})
    return lambda: search.tell(rows := search.ask(), losses(rows))


def the_cmaes_package(count: int, population: int) -> Generation:
    search = cmaes.CMA(np.zeros(count), 1.0, population_size=population)
    return lambda: search.tell(
        list(zip(rows := [search.ask() for _ in range(population)], losses(rows), strict=True))
    )


def seconds(generation: Generation) -> float:
    start = time.perf_counter()
    for _ in range(GENERATIONS):
        generation()
    return (time.perf_counter() - start) / GENERATIONS


if __name__ == "__main__":
    for count, population in ((10, 10), (100, 16), (500, 22)):
        contenders = {make.__name__: make(count, population) for make in (ours, pycma, the_cmaes_package)}
        turns = [[seconds(each) for each in contenders.values()] for _ in range(TURNS + 1)][1:]
        times = [median(column) for column in zip(*turns, strict=True)]
        cells = (
            f"{name} {1e3 * each:.2f} ms ({each / times[0]:.1f}×)"
            for name, each in zip(contenders, times, strict=True)
        )
        print(f"{count} parameters: {', '.join(cells)}", flush=True)
