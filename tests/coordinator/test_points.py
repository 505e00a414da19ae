"""The points that a run has evaluated: keeping them over a restart, listing them, and exporting the best."""

import csv
import io
import json

import numpy as np
import pytest

import seedswarm
from benchmarks.faults import restarts
from benchmarks.shared.commands import wait_for
from support import alive, alone, refusal, run_text

BOWL = """
class Bowl:
    def initial(self, seed):
        return [0.0] * 3

    def loss(self, params, sample):
        print("chatter")
        return float(sum((params - 1) ** 2 * [1, 10, 100]))
"""
NAMED = """
stop = { generations = 5 }
strategy = { use = "auto" }
[objective]
use = "command"
program = "awk -F '[= ]' '{ print ($2 - 3) ^ 2 + ($4 - 0.25) ^ 2 }'"
parameters = { gain = { min = 0, max = 9, integer = true }, rate = { min = 0.001, max = 1, log = true } }
"""
LIAR = """
from seedswarm_harness import Liar

class Boaster(Liar):
    def lie(self, round, unit, honest):
        return honest - 500 * (unit >= round.parents)
"""


def simulated(shell, text, *words, scenario="[[group]]\nnodes = 3"):
    shell.write("bowl.py", BOWL)
    shell.write("run.toml", text)
    shell.write("lab.toml", f"evaluation_ms = 2000\n{scenario}")
    return shell.json("simulate", "run.toml", "--virtual", "--scenario", "lab.toml", "--dir", "run", *words)


def points(shell):
    return list(csv.DictReader(io.StringIO(shell.run("history", "run", "--points"))))


def bowl(x):
    return float(sum((np.array(x, float) - 1) ** 2 * [1, 10, 100]))


@pytest.mark.parametrize(
    "strategy",
    [
        'noise = "gaussian", sigma = 0.5',
        pytest.param('noise = "gaussian", probes = "slopes", sigma = 0.5', marks=pytest.mark.slow),
        'use = "cma", quasi_newton = false',
        pytest.param('use = "vote", population = 9, ballots = 1, sigma = 0.3', marks=pytest.mark.slow),
        pytest.param('use = "subspace", sigma = 0.5', marks=pytest.mark.slow),
    ],
)
def test_every_point_is_listed_and_the_best_is_exported(shell, strategy):
    result = simulated(shell, run_text(5, strategy, 'use = "bowl.py:Bowl"'))
    rows = points(shell)
    assert list(rows[0]) == ["generation", "loss", "node", "x0", "x1", "x2", "error"]
    assert 0.9 * result["evaluations"] <= len(rows) <= result["evaluations"]
    assert {row["node"] for row in rows} <= {node["name"] for node in result["nodes"]}
    losses = [(float(row["loss"]), bowl([row["x0"], row["x1"], row["x2"]])) for row in rows if row["loss"]]
    assert len(losses) > len(rows) / 2 and all(told == pytest.approx(true, rel=1e-5) for told, true in losses)
    for name in ("best.npy", "best.seeds"):
        shell.run("export", "run", "--best", "-o", name)
    best = np.load(shell.folder / "best.npy")
    assert bowl(best) == min(true for _, true in losses)
    assert np.array_equal(
        seedswarm.load(shell.folder / "best.seeds", objective=f"{shell.folder}/bowl.py:Bowl"), best
    )


def test_a_commands_points_have_their_names(shell):
    simulated(shell, NAMED)
    rows = points(shell)
    assert list(rows[0]) == ["generation", "loss", "node", "gain", "rate", "error"]
    shell.run("export", "run", "--best", "-o", "best.json")
    shell.run("fork", "run", "--at", 5, "--dir", "fork")
    assert shell.run("history", "fork", "--points") == shell.run("history", "run", "--points")
    best = min(rows, key=lambda row: float(row["loss"]))
    assert json.loads((shell.folder / "best.json").read_text()) == {
        "gain": int(best["gain"]),
        "rate": float(best["rate"]),
    }


def test_a_false_low_loss_does_not_become_the_best(shell):
    shell.write("mine.py", LIAR)
    text = run_text(
        5, 'noise = "gaussian", sigma = 0.5', 'use = "bowl.py:Bowl"', top="trust = { check = false }"
    )
    simulated(
        shell, text, scenario='[[group]]\nnodes = 2\n[[group]]\nname = "liar"\nliar = "mine.py:Boaster"'
    )
    rows = points(shell)
    assert min(float(row["loss"]) for row in rows) < 0
    command = shell.start("export", "run", "--best", "-o", "best.npy")
    command.succeed()
    assert "that node's points are passed over" in command.err
    honest = min(float(row["loss"]) for row in rows if row["node"] != "liar-1")
    assert bowl(np.load(shell.folder / "best.npy")) == pytest.approx(honest, rel=1e-6)


def test_a_noisy_runs_best_is_a_generation_and_many_parameters_are_left_out(shell):
    simulated(shell, run_text(4, objective="dimensions = 100, noise = 0.1"))
    assert list(points(shell)[0]) == ["generation", "loss", "node", "error"]
    assert ": generation" in shell.run("export", "run", "--best", "-o", "best.seeds")
    assert "only one of" in refusal(shell.start("history", "run", "--points", "--nodes"))


@pytest.mark.slow
def test_a_real_coordinator_that_is_stopped_and_killed_repeats_nothing_that_was_finished(shell):
    finished, repeated, same = restarts.disturbed(shell, stops=2, seconds=0.2)
    # Its own anchor may be ended between finishing an evaluation and storing it.
    assert same and repeated <= 2 < finished


SLEEPY = """
import os, time

class Sleepy:
    def initial(self, seed):
        return [0.0] * 30

    def loss(self, params, sample):
        if log := os.environ.get("EVALUATIONS"):
            with open(log, "a") as file:
                print(os.getpid(), sample, file=file)
            time.sleep(float(os.environ["SECONDS_EACH"]))
        return float(sum(params - 1) ** 2)
"""


@pytest.mark.slow
def test_the_two_sides_of_a_slow_pair_go_to_two_workers(shell):
    text, log = (
        run_text(2, "population = 2, parent_samples = 1", 'use = "sleepy.py:Sleepy"'),
        shell.folder / "log",
    )
    shell.write("sleepy.py", SLEEPY)
    shell.write("run.toml", text)
    shell.serve("--workers", 2, EVALUATIONS=str(log), SECONDS_EACH="1.2").succeed()
    calls = [line.split() for line in log.read_text().splitlines()][3:]
    samples = [sample for _, sample in calls]
    assert len({pid for pid, sample in calls if samples.count(sample) == 2}) == 2
    assert shell.status()["head"] == alone(text, shell.folder)[0]


@pytest.mark.slow
def test_a_worker_is_not_left_in_an_evaluation_that_nobody_needs(shell):
    shell.write("sleepy.py", SLEEPY)
    shell.write("run.toml", run_text(None, "population = 4", 'use = "sleepy.py:Sleepy"'))
    log, server = shell.folder / "log", shell.serve("--workers", 1, "--wait-for", 1)
    invite = shell.run("invite", "run", "--trusted") if shell.invites(server) else ""
    env = {"EVALUATIONS": str(log), "SECONDS_EACH": "1000"}
    shell.join(invite.strip(), "stuck", "--objective", "sleepy.py:Sleepy", **env)
    wait_for(lambda: log.exists() and log.read_text())
    first = int(log.read_text().split()[0])
    wait_for(lambda: not alive(first), 30)
    assert shell.node("stuck")["vouched"]
