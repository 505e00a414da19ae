"""What the contenders share. Each is a program of its own, which imports its own library alone.

PROGRAM sphere PARAMETERS                  seconds a generation, and peak memory
PROGRAM digits|cartpole SEED [SETTINGS]    evaluations to the target
"""

import json
import statistics
import sys
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

POPULATION = 256
ACCURACY, RETURN = 0.94, 475
# Accuracy is looked at this often, in generations.
LOOK = 10
MOST_EVALUATIONS = {"digits": 150_000, "cartpole": 5000}
UNSEEN = 1 << 31
SHAPES = ((32, 64), (32,), (10, 32), (10,))


def layers(params: Any) -> Iterator[Any]:
    """seedswarm's 64-32-10 network, from one vector or from rows of them."""
    at = 0
    for shape in SHAPES:
        size = int(np.prod(shape))
        yield params[..., at : at + size].reshape(*params.shape[:-1], *shape)
        at += size


class Digits:
    """The examples, split and scaled as by `classify`, which es_libraries.py has left in the current folder."""

    def __init__(self, seed: int) -> None:
        with np.load("digits.npz") as saved:
            self.x, self.y, self._x, self._y = (saved[name] for name in ("x", "y", "x_test", "y_test"))
            self.start = saved["starts"][seed]

    def solved(self, params: Any) -> bool:
        first, bias, second, last = layers(np.asarray(params))
        scores = np.maximum(self._x @ first.T + bias, 0) @ second.T + last
        return bool(np.mean(scores.argmax(axis=1) == self._y) >= ACCURACY)


class CartPole:
    """A linear policy, on Gymnasium's environment without its wrappers."""

    start = np.zeros(8)

    def __init__(self) -> None:
        import gymnasium

        self._env = gymnasium.make("CartPole-v1").unwrapped

    def loss(self, params: Any, sample: int) -> float:
        weights, seen = np.asarray(params, float).reshape(2, 4), self._env.reset(seed=sample)[0]
        for steps in range(1, 501):
            seen, _, fallen, *_ = self._env.step(int(weights.dot(seen).argmax()))
            if fallen:
                return -steps
        return -500

    def solved(self, params: Any) -> bool:
        """On 100 unseen episodes. It gives up as soon as the steps lost are far more than their share."""
        lost = 0.0
        for episode in range(100):
            lost += 500 + self.loss(params, UNSEEN + episode)
            if lost > (500 - RETURN) * min(100, 2 * episode + 6):
                return False
        return True


def peak_bytes() -> int:
    return 1024 * int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0])


class Clock:
    """Times generations, after two that warm up, for about two seconds."""

    def __init__(self) -> None:
        self._times = [time.perf_counter()]

    def tick(self) -> bool:
        """Whether to go on."""
        self._times.append(time.perf_counter())
        return len(self._times) < 6 or self._times[-1] < self._times[2] + 2

    @property
    def seconds(self) -> float:
        return float(statistics.median(np.diff(self._times[2:])))


def main(sphere: Callable[..., None], races: dict[str, Callable[..., int | None]]) -> None:
    task, number, settings = sys.argv[1], int(sys.argv[2]), json.loads((sys.argv[3:] or ["{}"])[0])
    if task == "sphere":
        seconds = []
        for count in (*settings.pop("smaller", ()), number):
            sphere(count, clock := Clock(), **settings)
            seconds.append(clock.seconds)
        print(json.dumps({"seconds": seconds[-1], "series": seconds, "bytes": peak_bytes()}))
    else:
        print(json.dumps({"evaluations": races[task](number, **settings)}))
