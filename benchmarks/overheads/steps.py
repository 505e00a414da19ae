"""The time of a `rank-one` step on 3.5 million weights, beside a `walsh` step and EGGROLL's update.

All run on one core, and each time is the least of many.

Target: it takes no longer than a `walsh` step, and at most a tenth of EGGROLL's matrix product. 16,384 directions take
at most 1.5 times as long as 16.

Extra: torch
"""

from __future__ import annotations

import math
import time
from collections.abc import Callable
from itertools import count as counting

import numpy as np
import torch

from benchmarks.shared.targets import require
from seedswarm.core.arithmetic.moves import Move, Walk
from seedswarm.core.arithmetic.noise import Noise
from seedswarm.core.arithmetic.parameters import Parameters
from seedswarm.core.arithmetic.space import Space
from seedswarm.core.arrays import Integers

RATE = 0.01
# The linear layers of one block of SmolLM2-135M.
SHAPES = [(576, 576), (192, 576), (192, 576), (576, 576), (1536, 576), (1536, 576), (576, 1536)]
COUNT = sum(map(math.prod, SHAPES))


def fastest(*works: Callable[[], object], repeats: int) -> list[float]:
    """Seconds. They take turns, so that a slow spell of the machine spares none of them."""
    best = [np.inf] * len(works)
    for _ in range(repeats):
        for place, work in enumerate(works):
            work()
            start = time.perf_counter()
            work()
            best[place] = min(best[place], time.perf_counter() - start)
    return best


def coefficients(directions: int) -> Integers:
    return np.random.default_rng(0).integers(-127, 128, directions)


def stepper(noise: Noise, directions: int, state: np.ndarray) -> Callable[[], None]:
    rule = Walk(noise, tensors=tuple((*shape, 0.1) for shape in SHAPES if noise == "rank-one"))
    parameters = Parameters(Space(np.zeros(COUNT, np.float32)), rule, 1, state)
    parameters.directions.threads, values, bases = 1, coefficients(directions), counting()
    return lambda: parameters.apply(Move(next(bases), 0, values, RATE))


def matrix_product(directions: int) -> Callable[[], None]:
    """Add Bᵀ·A to each matrix. Drawing the factors and weighing them are left out, in EGGROLL's favour."""
    parts = [(torch.zeros(shape), *(torch.randn(directions, side) for side in shape)) for shape in SHAPES]

    def work() -> None:
        for weights, left, right in parts:
            weights.addmm_(left.T, right, alpha=RATE)

    return work


def main() -> None:
    torch.set_num_threads(1)
    state = np.zeros((1, COUNT), np.float32)
    steppers = [stepper("rank-one", directions, state) for directions in (16, 1024, 16_384)]
    walsh, few, usual, many = fastest(stepper("walsh", 1024, state), *steppers, repeats=100)
    (product,) = fastest(matrix_product(1024), repeats=10)
    print(f"{COUNT:,} weights, 1,024 directions: {usual * 1e3:.2f} ms")
    print(f"a walsh step takes {walsh / usual:.2f}× that, and the matrix product {product / usual:.0f}×")
    print(f"16,384 directions take {many / few:.2f}× what 16 do")
    require(
        beside_walsh=usual <= walsh,
        many_directions=many <= 1.5 * few,
        beside_the_product=product >= 10 * usual,
    )


PARTS = [main]
