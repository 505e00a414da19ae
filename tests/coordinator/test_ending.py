"""How a run ends: on convergence, on a flat loss or never; and what it says of its result and its failures."""

import csv
import io
import statistics

import numpy as np
import pytest

import seedswarm
from benchmarks.shared.problems import easy
from seedswarm.core.errors import UserError
from seedswarm.runs.in_process import InProcessRun
from seedswarm.runs.runfile import RunFile
from seedswarm_coordinator.hub import evaluation_store
from seedswarm_harness.scenario import Group, Scenario
from seedswarm_harness.virtual.swarm import VirtualSwarm
from support import events, refusal

OBJECTIVES = """
import numpy as np

class Bowl:
    def __init__(self, first=5.0, noise=0.0, declare=False, floor=1.0):
        self.first, self.noise, self.noisy, self.floor = first, noise, declare, floor

    def initial(self, seed):
        return np.full(2, self.first)

    def loss(self, x, sample):
        draws = self.noise * np.random.default_rng(sample).normal(size=3)
        return self.floor + np.sum((x - [3, 7] - draws[:2]) ** 2) + draws[2]

class Flat(Bowl):
    def loss(self, x, sample):
        return 4.2

class Tiny(Bowl):
    def loss(self, x, sample):
        return 1.5e-100

class Solved(Bowl):
    def initial(self, seed):
        return np.array([3.0, 7.0])

class Whole(Bowl):
    def bounds(self):
        return -0.499, 10.499

    def grains(self):
        return 1

    def loss(self, x, sample):
        return super().loss(np.rint(x), sample)

class Rounded(Bowl):
    '''A simulator's own rounding, which keeps two descents from ending on the same digits.'''
    def loss(self, x, sample):
        return super().loss(x, sample) + 1e-8 * np.sin(1e9 * (x @ [1, 2]))

class Cliff(Bowl):
    def loss(self, x, sample):
        if x[0] < 3.5:
            raise ValueError(f"=diverged at {float(x[0])!r}")
        return super().loss(x, sample)

class Match:
    def initial(self, seed):
        return np.zeros(2)

    def compare(self, a, b, sample):
        return np.sum((a - 1) ** 2) - np.sum((b - 1) ** 2)
"""


def text(name="Bowl", keys="", more=""):
    return f'{more}\n[objective]\nuse = "objectives.py:{name}"\n{keys}\n'


@pytest.fixture
def swarm(shell):
    shell.write("objectives.py", OBJECTIVES)

    def make(*parts, nodes=2, **named):
        groups = (Group(nodes=nodes),) if nodes else ()
        return VirtualSwarm(RunFile.parse(text(*parts, **named), shell.folder), Scenario(groups))

    return make


def simulate(shell, *words):
    return shell.json("simulate", "run.toml", "--virtual", "--nodes", 2, "--dir", "run", *words)


@pytest.mark.parametrize(
    ("name", "keys", "most"),
    [
        ("Bowl", "", 200),
        ("Bowl", "floor = 0.0", 200),
        ("Solved", "", 1500),
        ("Whole", "", 500),
        ("Rounded", "", 1500),
    ],
)
def test_a_run_with_only_an_objective_stops_at_the_optimum(swarm, name, keys, most):
    played = swarm(name, keys)
    assert played.run(1e4)
    result = played.result()
    assert result["reason"] == f"converged: {result['converged']}" and result["stop"] == {"converged": True}
    assert list(result["best"]["values"].values()) == pytest.approx(
        [3, 7], abs=0.5 if name == "Whole" else 1e-3
    )
    assert (
        result["best"]["loss"] == pytest.approx(0 if keys else 1, abs=1e-6) and result["evaluations"] < most
    )
    settings = played.coordinator.folder.store.genesis().contents.strategy
    assert (settings["use"], settings["population"]) == ("cma", "auto")


@pytest.mark.parametrize("strategy", ["cma", "gradient", "vote"])
def test_a_swarm_and_minimize_converge_in_the_same_generation(swarm, strategy):
    played = swarm(more=f'strategy = {{ use = "{strategy}", population = 16, noise = "coordinate" }}')
    assert played.run(1e4)
    loss, result = played.world.problem.objective.loss, played.result()
    alone = seedswarm.minimize(
        lambda x: loss(x, 0), [5.0, 5.0], strategy=strategy, population=16, noise="coordinate"
    )
    assert alone.success and (alone.message, alone.nit) == (result["converged"], result["generation"])


def test_hidden_stairs_and_tiny_valleys_are_solved_before_the_search_has_converged():
    for number in (175, 197, 267, 623, 971):
        run = RunFile.parse(f"objective = {{ use = '{easy.__file__}:Easy', number = {number} }}")
        assert easy.Easy(number).solved(InProcessRun.of(run).run(run.stop).parameters.current())


def test_a_run_with_another_stop_says_once_that_it_has_converged_and_goes_on(swarm):
    played = swarm("Whole", more="stop.generations = 150")
    assert played.run(1e4)
    assert (played.result()["generation"], bool(played.result()["converged"])) == (150, True)
    assert sum("the search has converged" in line for line in events(played)) == 1


@pytest.mark.parametrize("name", ["Bowl", "Solved"])
def test_a_converged_run_stays_finished_until_its_stop_is_changed(shell, swarm, name):
    shell.write("run.toml", text(name))
    first = simulate(shell)
    assert f"run: finished, converged: {first['converged']}" in shell.run("status", "run")
    assert simulate(shell)["head"] == first["head"]
    shell.write("run.toml", text(name, more=f"stop.generations = {first['generation'] + 3}"))
    assert simulate(shell)["generation"] == first["generation"] + 3


@pytest.mark.parametrize("strategy", ["auto", "gradient", "vote", "snake"])
def test_a_flat_loss_is_said_early_and_is_never_converged(swarm, strategy):
    played = swarm("Flat", more=f'strategy.use = "{strategy}"\nstop.generations = 10')
    assert played.run(1e4) and any(
        line.startswith("the loss never changes: it is 4.2") for line in events(played)
    )
    assert "the loss never changes" in played.result()["reason"]
    with pytest.raises(UserError, match="the loss never changes"):
        (played := swarm("Flat", more=f'strategy.use = "{strategy}"')).run(1e4)
    assert (played.result()["state"], played.result()["converged"]) == ("failed", None)


def test_a_loss_too_small_for_float32_is_flat_too(swarm):
    with pytest.raises(UserError, match="the loss never changes"):
        swarm("Tiny").run(1e4)


@pytest.mark.parametrize(
    ("parts", "cause"),
    [
        (("Bowl", "", "stop.converged = false"), "[stop] sets no limit"),
        (("Bowl", "noise = 0.1"), "its loss is noisy"),
        (("Bowl", "declare = true"), "its loss is noisy"),
        (("Match",), "comparisons cannot show"),
    ],
)
def test_a_run_that_has_no_way_to_end_says_so_as_it_starts(shell, swarm, parts, cause):
    played = swarm(*parts)
    while not any("no way to end" in line for line in events(played)):
        assert not played.run(played.clock.now + 0.01) and played.result()["generation"] <= 2
    shell.write("run.toml", text(*parts))
    line = refusal(shell.start("simulate", "run.toml", "--virtual"))
    assert cause in line and "--dir" in line


@pytest.mark.parametrize("keys", ["noise = 0.3", "noise = 0.3\ndeclare = true"], ids=["measured", "declared"])
def test_under_noise_the_best_is_the_latest_estimate_with_a_mean_loss(shell, swarm, keys):
    shell.write("run.toml", text("Bowl", keys, "stop.evaluations = 600"))
    result = simulate(shell)
    (best := shell.start("export", "run", "--best", "-o", "best.npy")).succeed()
    shell.run("export", "run", "-o", "last.npy")
    found, told = np.load(shell.folder / "best.npy"), result["best"]
    assert found.tolist() == np.load(shell.folder / "last.npy").tolist() == list(told["values"].values())
    assert (
        told["samples"] >= 30
        and result["loss"] == told["loss"]
        and f"{told['loss']:.6g} (mean of" in best.err
    )


def test_the_loss_of_a_noisy_result_is_unbiased(swarm):
    def error(x, loss):
        return loss - (1 + 2 * 0.3**2 + np.sum((np.array(x) - [3, 7]) ** 2))

    by_swarm, by_minimize = [], []
    for seed in range(20):
        (played := swarm("Bowl", "noise = 0.3", f"seed = {seed}\nstop.evaluations = 200", nodes=0)).run()
        best = played.result()["best"]
        by_swarm.append(error(list(best["values"].values()), best["loss"]))
        alone = seedswarm.minimize(
            played.world.problem.objective.loss, [5.0, 5.0], noisy=True, maxfev=200, seed=seed
        )
        assert alone.nfev <= 200
        by_minimize.append(error(alone.x, alone.fun))
    for errors in (by_swarm, by_minimize):
        # One sample's deviation is over 0.3, and the luckiest of 200 is off by twice that.
        assert abs(statistics.mean(errors)) < 0.08 and statistics.stdev(errors) < 0.2


@pytest.mark.parametrize(
    "scenario",
    [
        "[[group]]\nnodes = 2\nworkers = 3",
        '[[group]]\nname = "r"\nrelay = true\n[[group]]\nnodes = 2\nbehind = "r"',
    ],
    ids=["nodes", "a relay"],
)
def test_each_failed_point_is_counted_and_keeps_its_own_cause(shell, swarm, scenario):
    shell.write("run.toml", text("Cliff", more="stop.generations = 25\nstrategy.unit = 3"))
    shell.write("lab.toml", f"evaluation_ms = 2000\n[anchor]\nslowdown = 3\n{scenario}")
    result = shell.json("simulate", "run.toml", "--virtual", "--scenario", "lab.toml", "--dir", "run")
    rows = list(csv.DictReader(io.StringIO(shell.run("history", "run", "--points"))))
    failed = [row for row in rows if float(row["x0"]) < 3.5]
    assert result["failures"] == len(failed) > 5 and {row["node"] for row in failed} - {"anchor"}
    assert all(
        row["error"].startswith(f"ValueError: =diverged at {row['x0']} ") and not row["loss"]
        for row in failed
    )
    assert not any(row["error"] for row in rows if row not in failed)
    assert f"{len(failed)}, which `seedswarm history DIR --points` lists" in shell.run("status", "run")


def test_only_the_latest_causes_are_kept_and_all_failures_are_counted(swarm, monkeypatch):
    (whole := swarm("Cliff", more="stop.generations = 25")).run()
    monkeypatch.setattr(evaluation_store, "MAX_KEPT_FAILURES", 4)
    (cut := swarm("Cliff", more="stop.generations = 25")).run()
    errors = [list(played.coordinator.folder.store.evaluations.errors().items()) for played in (whole, cut)]
    assert cut.result()["failures"] == len(errors[0]) > 4 and errors[1] == errors[0][-4:]
