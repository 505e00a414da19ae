"""Calibrates examples/water_network through a kit, on an anchor and two volunteers."""

import csv
import io
import json
import shutil
from pathlib import Path
from typing import NamedTuple

from benchmarks.shared.commands import Shell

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
