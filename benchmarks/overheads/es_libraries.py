"""seedswarm beside evosax and EvoTorch, each in a process of its own. Run this file to tune the peers."""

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
from pathlib import Path
from statistics import median
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from seedswarm.objectives.builtin.supervised.classify import Classify

CONTENDERS = Path(__file__).with_name("contenders")
PEERS = ("evosax", "evotorch")
SEEDS = range(3)
# The contenders take turns, so that a slow minute of the machine's is not one contender's alone.
TURNS = 5
SIZES = (200, 2000, 20_000, 200_000)
GRID = {
    "digits": {"population": (32, 64), "rate": (0.005, 0.01, 0.02), "sigma": (0.005, 0.05)},
    "cartpole": {"population": (16, 32), "rate": (0.02, 0.1), "sigma": (0.02, 0.2)},
}
# The fewest evaluations on that grid.
TUNED = {
    ("evosax", "digits"): (32, 0.01, 0.05),
    ("evosax", "cartpole"): (16, 0.1, 0.2),
    ("evotorch", "digits"): (32, 0.005, 0.05),
    ("evotorch", "cartpole"): (16, 0.1, 0.02),
}


def contend(name: str, task: str, number: int, **settings: object) -> dict[str, Any]:
    """No library is held to fewer threads than it would take."""
    env = {key: value for key, value in os.environ.items() if not key.endswith("_NUM_THREADS")}
    command = [sys.executable, CONTENDERS / f"with_{name}.py", task, str(number), json.dumps(settings)]
    start = time.perf_counter()
    found = json.loads(subprocess.check_output(command, env=env).splitlines()[-1])
    return {"wall": time.perf_counter() - start, **found}


def generation() -> None:
    """A generation of 256 on a sphere of 200,000 parameters. Smaller ones go into docs/images/speed.png."""
    measure = partial(contend, task="sphere", number=SIZES[-1], smaller=SIZES[:-1])
    turns = [
        {
            "seedswarm": measure("seedswarm"),
            "seedswarm, 1 worker": measure("seedswarm", workers=1),
            **{name: measure(name) for name in PEERS},
        }
        for _ in range(TURNS)
    ]
    found = {
        name: {key: np.median([turn[name][key] for turn in turns], axis=0) for key in first}
        for name, first in turns[0].items()
    }
    each = (min(turn[name]["seconds"] for name in PEERS) / turn["seedswarm"]["seconds"] for turn in turns)
    print("seedswarm's ratio in each turn:", ", ".join(f"{ratio:.0f}×" for ratio in each))
    quickest, least = (min(found[name][key] for name in PEERS) for key in ("seconds", "bytes"))
    figure = Figure((7, 3.8), layout="constrained")
    axes = figure.subplots()
    for name, one in found.items():
        ratios = f"{quickest / one['seconds']:.0f}× faster, in {one['bytes'] / least:.2f} of the memory"
        print(
            f"{name:20}{one['seconds'] * 1e3:8.1f} ms{one['bytes'] / 1e6:8.0f} MB  {ratios * (name not in PEERS)}"
        )
        times = 1e3 * one["series"]
        axes.loglog(SIZES, times, "o--" if "," in name else "o-", label=name.replace("evotorch", "EvoTorch"))
    axes.set(xlabel="parameters", ylabel="ms a generation of 256")
    axes.grid(alpha=0.3)
    axes.legend()
    figure.savefig(Path(__file__).parents[2] / "docs/images/speed.png", dpi=110)


@contextmanager
def with_digits() -> Iterator[None]:
    objective = Classify(dataset="digits")
    train, test = objective._data.train, objective._data.test
    x, x_test = (np.ascontiguousarray(objective._columns(part.x).T) for part in (train, test))
    starts = np.stack([objective.initial(seed) for seed in SEEDS])
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        np.savez("digits.npz", x=x, y=train.y, x_test=x_test, y_test=test.y, starts=starts)
        yield


def race() -> None:
    """From the command's start to 94% on digits, or to a solved CartPole: medians of three seeds."""
    with with_digits():
        for task, name in product(GRID, ("seedswarm", *PEERS)):
            settings = dict(zip(GRID[task], TUNED.get((name, task), ()), strict=False))
            runs = [contend(name, task, seed, **settings) for seed in SEEDS]
            seconds, counts = median(run["wall"] for run in runs), [run["evaluations"] for run in runs]
            print(
                f"{task:10}{name:10}{seconds:6.1f} s  {median(c or np.inf for c in counts):7,} evaluations {counts}"
            )


def tune() -> None:
    sys.path.append(str(CONTENDERS))
    # Settings that need more are far from the best.
    importlib.import_module("common").MOST_EVALUATIONS.update(digits=20_000, cartpole=600)
    with with_digits():
        for name, task in product(PEERS, GRID):
            run = getattr(importlib.import_module(f"with_{name}"), task)
            totals = {
                values: sum(run(seed, *values) or np.inf for seed in SEEDS[:2])
                for values in product(*GRID[task].values())
            }
            print(name, task, sorted(totals.items(), key=lambda item: item[1])[:3], flush=True)


if __name__ == "__main__":
    tune()
