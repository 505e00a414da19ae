"""What `minimize` gains by reusing a candidate's memory when the function has kept no view of it."""

import time
from contextlib import nullcontext
from statistics import median
from typing import Any
from unittest import mock

import numpy as np

import seedswarm
from seedswarm.api import threads
from seedswarm.core.arrays import aligned

PARAMETERS, POPULATION, GENERATIONS, TURNS = 200_000, 256, 30, 9


def without_reuse(buffer: Any, count: int) -> Any:
    return aligned((count, PARAMETERS), np.dtype(np.float32))


def seconds(change: Any) -> float:
    with change:
        start = time.perf_counter()
        keys = {"population": POPULATION, "workers": 2, "maxiter": GENERATIONS}
        seedswarm.minimize(lambda x: x @ x, np.ones(PARAMETERS, np.float32), **keys)
        return (time.perf_counter() - start) / GENERATIONS


if __name__ == "__main__":
    changes = {
        "as it is": nullcontext(),
        "without reuse": mock.patch.object(threads._CandidateBuffer, "take", without_reuse),
    }
    turns = [[seconds(change) for change in changes.values()] for _ in range(TURNS + 1)][1:]
    times = [median(column) for column in zip(*turns, strict=True)]
    for name, each in zip(changes, times, strict=True):
        print(f"{name:16}{1e3 * each:6.1f} ms a generation, {each / times[0]:.2f} times as long")
