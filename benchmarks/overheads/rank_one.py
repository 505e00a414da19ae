"""A `rank-one` step beside a `walsh` step and beside EGGROLL's update, on one core. Times are the least of many."""

from __future__ import annotations

import math
import sys
from collections.abc import Callable
from itertools import count as counting

import numpy as np
import torch

from benchmarks.overheads.steps import RATE, coefficients, fastest
from seedswarm.core.arithmetic.moves import Move, Walk
from seedswarm.core.arithmetic.noise import Noise
from seedswarm.core.arithmetic.parameters import Parameters
from seedswarm.core.arithmetic.space import Space

# The linear layers of one block of SmolLM2-135M.
SHAPES = [(576, 576), (192, 576), (192, 576), (576, 576), (1536, 576), (1536, 576), (576, 1536)]
COUNT = sum(map(math.prod, SHAPES))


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
    if usual > walsh or many > 1.5 * few or product < 10 * usual:
        sys.exit("missed")


if __name__ == "__main__":
    main()
