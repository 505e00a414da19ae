"""The time of the simulator EPANET as WebAssembly, beside its native build.

Each runs through the `command` objective. Build both first, with `python examples/water_network/build.py --native`.
"""

import sys
import time
import tomllib
from pathlib import Path
from statistics import median

import numpy as np

from benchmarks.shared.paths import EXAMPLES
from seedswarm.objectives.builtin.command.objective import Command
from seedswarm.objectives.local import Named

EXAMPLE = EXAMPLES / "water_network"
POINTS = 100


def command(program: str, folder: Path = EXAMPLE) -> Command:
    """The example's objective, with another build of its program."""
    keys = tomllib.loads((folder / "water_network.toml").read_text("utf-8"))["objective"]
    line = keys["program"].replace("model.wasm", program)
    return Command(program=Named(line, folder), parameters=keys["parameters"])


def main() -> None:
    if not all((EXAMPLE / name).exists() for name in ("model.wasm", "model.exe")):
        sys.exit("error: EPANET is not built. Run: .venv/bin/python examples/water_network/build.py --native")
    began = time.perf_counter()
    wasm = command("model.wasm")
    compiling, native = time.perf_counter() - began, command("./model.exe")
    times: dict[Command, list[float]] = {native: [], wasm: []}
    for point in np.random.default_rng(0).random((POINTS, len(wasm.initial(0)))):
        for objective, taken in times.items():
            began = time.perf_counter()
            objective.residuals(point, 0)
            taken.append(1000 * (time.perf_counter() - began))
    ratio = median(np.divide(times[wasm], times[native]))
    print(f"native       {median(times[native]):6.1f} ms an evaluation, as the median of {POINTS} points")
    print(f"WebAssembly  {median(times[wasm]):6.1f} ms, after {compiling:.1f} s to compile")
    print(f"ratio        {ratio:6.2f}")


PARTS = [main]
