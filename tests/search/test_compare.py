"""Objectives that can only compare two candidates."""

import csv
import io
import json
import shutil
import subprocess
import sys

import numpy as np
import pytest

from benchmarks.search import game_engines
from seedswarm.core.errors import UserError
from seedswarm.runs.in_process import InProcessRun
from seedswarm.runs.runfile import RunFile
from seedswarm_harness.scenario import Group, Scenario
from seedswarm_harness.virtual.swarm import VirtualSwarm
from support import ROOT, alone, run_text

ENGINE = f"use = '{game_engines.__file__}:Engine', shape = 'even', number = 1"


@pytest.mark.parametrize("shape", game_engines.SHAPES)
def test_the_defaults_tune_an_engine_at_least_as_well_as_spsa(shape):
    ours, theirs = (
        np.mean([tune(shape, seed, 2000) for seed in (1, 2)])
        for tune in (game_engines.with_seedswarm, game_engines.with_spsa)
    )
    assert ours >= max(theirs, game_engines.START_ELO / 2)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (run_text(1, 'use = "gradient"', ENGINE), "`gradient` needs an objective's `loss`"),
        (run_text(1, 'use = "spsa"'), "`spsa` needs an objective's `compare`"),
        (run_text(1, 'use = "spsa", noise = "coordinate"', ENGINE), "does not suit spsa"),
        (run_text(None, 'use = "auto"', ENGINE, top="stop = { loss = 0.0 }"), "stop.loss cannot be reached"),
    ],
)
def test_settings_that_need_the_other_kind_of_objective_are_refused(text, cause):
    with pytest.raises(UserError, match=cause):
        InProcessRun.of(RunFile.parse(text))


def test_whole_numbers_are_rounded_at_random_and_rightly_on_average():
    run = InProcessRun.of(RunFile.parse(run_text(1, 'use = "spsa", population = 2000, sigma = 0.01', ENGINE)))
    objective, seen = run.problem.objective, []
    objective.grains = lambda: 0.1
    objective.compare = lambda a, b, sample: seen.append(np.rint(a * 10) / 10) or 0.0
    run.find()
    assert np.mean(seen, axis=0) == pytest.approx(objective.initial(0), abs=0.005)


def test_probes_shrink_when_every_match_fails():
    run = InProcessRun.of(RunFile.parse(run_text(1, 'use = "auto"', ENGINE)))
    run.problem.objective.compare = lambda a, b, sample: a[0] - b[0] if abs(a[0] - b[0]) < 0.1 else np.nan
    run.commit(run.find())
    assert run.parameters.current()[0] < run.problem.objective.initial(0)[0]


def test_a_swarm_makes_the_same_chain_from_matches_that_repeat():
    text = run_text(10, 'use = "spsa"', ENGINE)
    swarm = VirtualSwarm(RunFile.parse(text), Scenario((Group(nodes=3, workers=2),), evaluation_ms=2000))
    swarm.run()
    assert swarm.result()["head"] == alone(text)[0]


@pytest.mark.parametrize("seed", range(3))
def test_matches_that_do_not_repeat_cost_honest_nodes_little(seed):
    scenario = Scenario((Group(nodes=6, workers=2),), seed=seed, evaluation_ms=2000)
    swarm, rng = (
        VirtualSwarm(RunFile.parse(run_text(40, 'use = "auto", population = "auto"', ENGINE)), scenario),
        np.random.default_rng(seed),
    )
    objective = swarm.world.problem.objective
    compare = objective.compare
    objective.compare = lambda a, b, sample: compare(a, b, int(rng.integers(1 << 31)))
    swarm.run()
    result = swarm.result()
    assert {node["state"] for node in result["nodes"]} == {"anchor", "trusted"}
    assert sum(node["evaluations"] for node in result["nodes"]) < 1.3 * result["evaluations"]


@pytest.mark.slow
def test_the_example_gains_strength_and_its_run_can_be_read(shell):
    for name in ("connect4.py", "connect4.toml"):
        shutil.copy(ROOT / "examples" / name, shell.folder)
    shell.write("run.toml", (shell.folder / "connect4.toml").read_text().replace("4000", "800"))
    shown = shell.serve("--workers", 1).succeed()
    assert "report: timely_threat" in shown and "loss" not in shown
    shell.run("export", "run", "--best", "-o", "tuned.json")
    measured = subprocess.check_output(
        [sys.executable, "connect4.py", "tuned.json"], cwd=shell.folder, text=True
    )
    assert int(measured.split()[0]) > 50
    rows = list(csv.DictReader(io.StringIO(shell.run("history", "run", "--points"))))
    assert (
        len(rows) == shell.status()["evaluations"] >= 800
        and {"result", "a.centre", "b.centre"} < rows[0].keys()
    )
    evaluated = shell.json("evaluate", "run")
    assert (evaluated["loss"], evaluated["report"]) == (
        None,
        json.loads((shell.folder / "tuned.json").read_text()),
    )
    shell.run("plot", "run", "-o", "plot.svg")
    assert "timely_threat" in (shell.folder / "plot.svg").read_text()
