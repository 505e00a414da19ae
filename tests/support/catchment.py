"""Calibrates examples/catchment through a kit, on nodes with three workers each, and checks every recorded loss."""

import csv
import io
import json
import math
import re
import shutil
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from pathlib import Path
from typing import NamedTuple

from benchmarks.shared.commands import Shell

EXAMPLE = Path(__file__).parents[2] / "examples/catchment"
TRUTH = {"impervious": 42, "infiltration": 6.5, "roughness": 0.018, "width": 310}


class Found(NamedTuple):
    reason: str
    values: dict[str, float]
    points: int
    by_volunteers: int
    wrong: list[dict[str, str]]
    """The rows of `history --points` whose loss is not what that point gives when it is run alone."""


@cache
def loss_alone(line: str) -> float:
    """Run the wrapper by hand, in a copy of the example."""
    with tempfile.TemporaryDirectory() as folder:
        shutil.copytree(EXAMPLE, folder, dirs_exist_ok=True)
        printed = subprocess.check_output([sys.executable, "fit.py"], input=line, cwd=folder, text=True)
    return sum(float(word) ** 2 for word in re.search(r"^residuals = (.*)", printed, re.MULTILINE)[1].split())


def calibrate(shell: Shell) -> Found:
    shutil.copytree(EXAMPLE, shell.folder, dirs_exist_ok=True)
    (shell.folder / "catchment.toml").rename(shell.folder / "run.toml")
    shell.run("pack", "run.toml")
    server = shell.serve("--workers", 3, "--wait-for", 2)
    (invite,) = shell.invites(server)
    nodes = [shell.join(invite, name, "--kit", "run.kit", "--yes", "--workers", 3) for name in "ab"]
    for command in (server, *nodes):
        command.succeed(1200)
    shell.run("export", "run", "--best", "-o", "best.json")
    rows = list(csv.DictReader(io.StringIO(shell.run("history", "run", "--points"))))
    with ThreadPoolExecutor(2) as pool:
        losses = list(
            pool.map(loss_alone, (" ".join(f"{name}={row[name]}" for name in TRUTH) for row in rows))
        )
    wrong = [
        row
        for row, loss in zip(rows, losses, strict=True)
        # A quick evaluation's loss may travel as a float32 difference from its round's reference.
        if not math.isclose(float(row["loss"] or "nan"), loss, rel_tol=1e-6)
    ]
    best = json.loads((shell.folder / "best.json").read_text())
    values = {name: best[name] for name in TRUTH}
    return Found(
        shell.status()["reason"], values, len(rows), sum(row["node"] != "anchor" for row in rows), wrong
    )
