"""Checks that examples/water_network gives the same bits under another Python, such as Windows' under Wine.

python examples/water_network/build.py
scripts/platforms/wine FOLDER
python scripts/platforms/same_bits.py FOLDER/python
"""

import json
import os
import platform
import subprocess
import sys
from pathlib import Path

import numpy as np

from seedswarm.core.rounds.projections import sum_of_squares
from seedswarm.runs.building import build_unchecked
from seedswarm.runs.runfile import RunFile

RUN_FILE = Path(__file__).parents[2] / "examples/water_network/water_network.toml"
POINTS = 50


def evaluate() -> dict[str, object]:
    """The run's digests, and at each point the bits of the loss and of every residual."""
    run = RunFile.read(RUN_FILE)
    problem, rows = build_unchecked(run.proposal, run.local), []
    for point in np.random.default_rng(0).random((POINTS, problem.description.count)):
        residuals = problem.objective.residuals(point, 0)
        rows.append([value.hex() for value in (sum_of_squares(residuals), *residuals.tolist())])
    return {
        "system": f"{platform.system()} {platform.machine()}",
        "digests": problem.description.digests,
        "rows": rows,
    }


def compare(python: list[str]) -> bool:
    # A relative path means the same under Wine.
    words = [*python, os.path.relpath(__file__), "--print"]
    here, there = evaluate(), json.loads(subprocess.check_output(words, stdin=subprocess.DEVNULL))
    differing = np.count_nonzero(np.array(here["rows"]) != np.array(there["rows"]))
    print(f"{here['system']} and {there['system']}, at {POINTS} points:")
    print(f"{differing} of {np.size(here['rows']):,} losses and residuals differ in any bit")
    print(f"the runs' digests {'are the same' if here['digests'] == there['digests'] else 'differ'}")
    return not differing and here["digests"] == there["digests"]


if __name__ == "__main__":
    if sys.argv[1:] == ["--print"]:
        print(json.dumps(evaluate()))
    else:
        sys.exit(not compare(sys.argv[1:]) if sys.argv[1:] else __doc__)
