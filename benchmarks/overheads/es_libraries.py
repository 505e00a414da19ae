"""The time and memory of `minimize`, beside the evolution strategies of evosax and EvoTorch.

Each library runs in a process of its own. They take turns, so that a slow minute of the machine's is not one's alone.
It needs Linux, for /proc.

Extra: rivals
"""

import importlib
import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import chdir, contextmanager
from functools import partial
from itertools import product
from statistics import median
from typing import Any
from unittest import mock

import click
import numpy as np

from benchmarks.overheads import contenders
from benchmarks.overheads.contenders import common
from benchmarks.shared import options
from benchmarks.shared.paths import IMAGES, ROOT
from benchmarks.shared.pictures import time_against_parameters
from seedswarm.objectives.builtin.supervised.classify import Classify

RIVALS = ("evosax", "evotorch")
SEEDS = range(3)
SIZES = (200, 2000, 20_000, 200_000)
GRID = {
    "digits": {"population": (32, 64), "rate": (0.005, 0.01, 0.02), "sigma": (0.005, 0.05)},
    "cartpole": {"population": (16, 32), "rate": (0.02, 0.1), "sigma": (0.02, 0.2)},
}
# The fewest evaluations on that grid, as `--tune` finds them.
TUNED = {
    ("evosax", "digits"): (32, 0.01, 0.05),
    ("evosax", "cartpole"): (16, 0.1, 0.2),
    ("evotorch", "digits"): (32, 0.005, 0.05),
    ("evotorch", "cartpole"): (16, 0.1, 0.02),
}


def contend(name: str, task: str, number: int, **settings: object) -> dict[str, Any]:
    """No library is held to fewer threads than it would take."""
    env = {key: value for key, value in os.environ.items() if not key.endswith("_NUM_THREADS")}
    env["PYTHONPATH"] = str(ROOT)
    command = [
        sys.executable,
        "-m",
        f"{contenders.__name__}.with_{name}",
        task,
        str(number),
        json.dumps(settings),
    ]
    start = time.perf_counter()
    found = json.loads(subprocess.check_output(command, env=env).splitlines()[-1])
    return {"wall": time.perf_counter() - start, **found}


def generation(turns: int, draw: bool) -> None:
    """A generation of 256 on a sphere of 200,000 parameters. The picture has smaller ones too."""
    measure = partial(contend, task="sphere", number=SIZES[-1], smaller=SIZES[:-1])
    rows = [{name: measure(name) for name in ("seedswarm", *RIVALS)} for _ in range(turns)]
    found = {
        name: {key: np.median([turn[name][key] for turn in rows], axis=0) for key in first}
        for name, first in rows[0].items()
    }
    each = (min(turn[name]["seconds"] for name in RIVALS) / turn["seedswarm"]["seconds"] for turn in rows)
    print("seedswarm's ratio in each turn:", ", ".join(f"{ratio:.0f}×" for ratio in each))
    quickest, least = (min(found[name][key] for name in RIVALS) for key in ("seconds", "bytes"))
    for name, one in found.items():
        ratios = f"{quickest / one['seconds']:.0f}× faster, in {one['bytes'] / least:.2f} of the memory"
        print(
            f"{name:20}{one['seconds'] * 1e3:8.1f} ms{one['bytes'] / 1e6:8.0f} MB  {ratios * (name not in RIVALS)}"
        )
        times = zip(SIZES, 1e3 * one["series"], strict=True)
        print(" " * 20, ", ".join(f"{each:.2f} ms for {size:,}" for size, each in times))
    if draw:
        times = {name.replace("evotorch", "EvoTorch"): 1e3 * one["series"] for name, one in found.items()}
        time_against_parameters(SIZES, times).savefig(IMAGES / "speed.png")


@contextmanager
def with_digits() -> Iterator[None]:
    objective = Classify(dataset="digits")
    train, test = objective._data.train, objective._data.test
    x, x_test = (np.ascontiguousarray(objective._columns(part.x).T) for part in (train, test))
    starts = np.stack([objective.initial(seed) for seed in SEEDS])
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        np.savez("digits.npz", x=x, y=train.y, x_test=x_test, y_test=test.y, starts=starts)
        yield


def tuned(name: str, task: str) -> tuple[float, ...]:
    """The settings on the grid with which a rival needs the fewest evaluations."""
    run = getattr(importlib.import_module(f"{contenders.__name__}.with_{name}"), task)
    # Settings that need more are far from the best.
    with mock.patch.dict(common.MOST_EVALUATIONS, digits=20_000, cartpole=600):
        grid = product(*GRID[task].values())
        return min(grid, key=lambda values: sum(run(seed, *values) or np.inf for seed in SEEDS[:2]))


def race(tune: bool) -> None:
    """From the command's start to 94% on digits, or to a solved CartPole: medians of three seeds."""
    with with_digits():
        chosen = {pair: tuned(*pair) for pair in TUNED} if tune else TUNED
        for task, name in product(GRID, ("seedswarm", *RIVALS)):
            settings = dict(zip(GRID[task], chosen.get((name, task), ()), strict=False))
            runs = [contend(name, task, seed, **settings) for seed in SEEDS]
            seconds, counts = median(run["wall"] for run in runs), [run["evaluations"] for run in runs]
            usual = median(count or np.inf for count in counts)
            print(
                f"{task:10}{name:10}{seconds:6.1f} s  {usual:7,} evaluations {counts} {settings or ''}",
                flush=True,
            )


PARTS = [generation, race]
OPTIONS = [
    options.count("--turns", 3, "How often each library's generation is timed."),
    click.Option(
        ["--tune"], is_flag=True, help="Search for the rivals' best settings again before the race."
    ),
    options.draw("speed.png"),
]
