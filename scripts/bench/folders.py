"""What a private folder adds to an evaluation, beside the same `command` in one shared folder."""

import os
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from statistics import median
from types import SimpleNamespace

import numpy as np

from seedswarm.objectives.builtin.command.objective import Command
from seedswarm.objectives.local import Named

EVALUATIONS = 500
SMALL_FILES, SMALL_BYTES, LARGE_BYTES = 20, 10_000, 1 << 30
READER = "echo 1 > model.out; echo 1"
# The worst case for small files: each must be copied anew.
WRITER = "for file in in/small*; do echo >> $file; done; echo 1"


def milliseconds(*evaluations: Callable[[], object]) -> list[float]:
    """The median time of each, taking them in turn."""
    times: list[list[float]] = [[] for _ in evaluations]
    for _ in range(EVALUATIONS):
        for evaluate, taken in zip(evaluations, times, strict=True):
            began = time.perf_counter()
            evaluate()
            taken.append(1000 * (time.perf_counter() - began))
    return list(map(median, times))


def command(folder: Path) -> Command:
    return Command(
        program=Named("sh sim.sh", folder), files=Named("in/", folder), parameters={"x": {"min": 0, "max": 1}}
    )


def row(title: str, script: str, large: bool) -> None:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "in").mkdir()
        (folder / "sim.sh").write_text(script)
        for number in range(SMALL_FILES):
            (folder / f"in/small{number}").write_bytes(os.urandom(SMALL_BYTES))
        if large:
            (folder / "in/large").write_bytes(os.urandom(1 << 20) * (LARGE_BYTES >> 20))
        began = time.perf_counter()
        (own := command(folder)).loss(np.zeros(1), 0)
        first, usual = time.perf_counter() - began, command(folder)
        usual._program._folder = SimpleNamespace(take=lambda: folder, clear=lambda: None, temporary=folder)
        private, shared = milliseconds(*(partial(each.loss, np.zeros(1), 0) for each in (own, usual)))
    print(f"{title:34}{private:8.2f}{shared:8.2f}{private - shared:8.2f}{first:14.2f}", flush=True)


if __name__ == "__main__":
    print(f"{'ms an evaluation':34}{'private':>8}{'shared':>8}{'added':>8}{'first, in s':>14}")
    row("20 small files", READER, large=False)
    row("and a 1 GB input", READER, large=True)
    row("20 small files, each written to", WRITER, large=False)
