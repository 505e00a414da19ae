"""How well a lab of ten unequal desktops is used, beside pycma.

Each has four cores, and takes 18, 36 or 90 s over an evaluation. All times are virtual, over three seeds.

Extra: rivals
"""

import heapq
from statistics import median

import cma
import numpy as np

from benchmarks.shared.desktops import (
    CORES,
    DESKTOPS,
    SECONDS,
    TARGET,
    Valley,
    lab,
    played,
    useful_share,
    valley,
)

SEEDS = range(1, 4)


def with_seedswarm(shape: str, seed: int, trusted: bool) -> float:
    stop = f"loss = {TARGET}, minutes = 6000"
    result = played(
        valley(shape, seed), 'use = "auto", population = "auto"', stop, lab(seed, trusted)
    ).result()
    return result["seconds"] / 60 if result["loss"] <= TARGET else np.inf


def pool_seconds(population: int) -> float:
    """How long a perfect pool of the lab's cores, and the anchor's, takes over one generation."""
    cores = [SECONDS, *(SECONDS * slowdown for count, slowdown in DESKTOPS for _ in range(count * CORES))]
    return heapq.nsmallest(population, (turn * each for each in cores for turn in range(1, population + 1)))[
        -1
    ]


def with_pycma(shape: str, seed: int, population: int) -> float:
    problem, generations = Valley(shape, seed), 0
    for restart in range(5):
        options = {"popsize": population, "seed": seed + 100 * restart, "ftarget": TARGET, "verbose": -9}
        search = cma.CMAEvolutionStrategy(problem.initial(seed), 1.0, options).optimize(problem.loss)
        generations += search.countiter
        if search.result.fbest <= TARGET:
            return generations * pool_seconds(population) / 60
    return np.inf


def capacity() -> None:
    """The share of the lab that steps use, on a noisy problem of 5,000 parameters."""
    for trusted in (False, True):
        for spread in (1, 10):
            shares = [useful_share(lab(seed, trusted, spread)) for seed in SEEDS]
            print(f"{trusted=}, times vary {spread}-fold: {min(shares):.0%} to {max(shares):.0%} is used")


def race() -> None:
    """The minutes to a loss of 1e-6 with 20 parameters, beside pycma with its best population."""
    for shape in ("bowl", "rosenbrock"):
        times = {size: median(with_pycma(shape, seed, size) for seed in SEEDS) for size in (12, 17, 46, 75)}
        best = min(times.values())
        print(f"{shape}: pycma {best:.0f} minutes, with a population of {min(times, key=times.__getitem__)}")
        for trusted in (False, True):
            minutes = median(with_seedswarm(shape, seed, trusted) for seed in SEEDS)
            print(
                f"  seedswarm, {trusted=}: {minutes:.0f} minutes, {minutes / best:.2f} times as long",
                flush=True,
            )


PARTS = [race, capacity]
