"""Calibrates examples/water_network through a kit, on an anchor and two volunteers.

Build it first, with `python examples/water_network/build.py`. Run this with scripts/bench on PYTHONPATH.
"""

import csv
import io
import json
import shutil
import tempfile
from pathlib import Path
from typing import NamedTuple

from commands import Shell

EXAMPLE = Path(__file__).parents[2] / "examples/water_network"
TRUTH = {"cast_iron": 85, "concrete": 115, "decay": 0.7, "demand": 1.1, "plastic": 140}


class Found(NamedTuple):
    reason: str
    values: dict[str, float]
    points: int
    by_volunteers: int
    states: list[str]
    """The volunteers' standings at the end."""


def calibrate(shell: Shell, built: Path = EXAMPLE) -> Found:
    for name in ("model.wasm", "network.inp", "observed.csv"):
        shutil.copy(built / name, shell.folder)
    shutil.copy(built / "water_network.toml", shell.folder / "run.toml")
    shell.run("pack", "run.toml")
    server = shell.serve("--workers", 1, "--wait-for", 2)
    (invite,) = shell.invites(server)
    nodes = [shell.join(invite, name, "--kit", "run.kit", "--yes") for name in "ab"]
    for command in (server, *nodes):
        command.succeed(900)
    shell.run("export", "run", "--best", "-o", "best.json")
    rows = list(csv.DictReader(io.StringIO(shell.run("history", "run", "--points"))))
    best = json.loads((shell.folder / "best.json").read_text())
    return Found(
        shell.status()["reason"],
        {name: best[name] for name in TRUTH},
        len(rows),
        sum(row["node"] != "anchor" for row in rows),
        [shell.node(name)["state"] for name in "ab"],
    )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder, Shell(Path(folder)) as shell:
        found = calibrate(shell)
    print(found.reason, *(f"{name} = {found.values[name]:.6g}, of {TRUTH[name]}" for name in TRUTH), sep="\n")
    print(f"volunteers gave {found.by_volunteers:,} of {found.points:,} losses, and are {found.states}")
