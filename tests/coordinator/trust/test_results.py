"""What liars and coarse machines can do to the default search and to its result, in virtual time."""

from types import SimpleNamespace

import numpy as np
import pytest

from benchmarks.constants.cases.trust import converging
from benchmarks.shared.sphere_swarms import run_to
from seedswarm.core.decoders.snake import STEP
from seedswarm.runs.in_process import InProcessRun
from seedswarm.runs.runfile import RunFile
from seedswarm.search import strategies
from seedswarm.search.driver import SearchDriver
from seedswarm.search.strategies.snake import SnakeSearch
from seedswarm_coordinator.hub.store import HubStore
from seedswarm_coordinator.trust.tally import Tally
from seedswarm_harness import Liar
from seedswarm_harness.scenario import Group, Machine, Scenario
from seedswarm_harness.virtual import machines, problems, trials
from seedswarm_harness.virtual.adversaries import Moment
from seedswarm_harness.virtual.swarm import VirtualSwarm
from support import by_name, events

VALLEY = problems.Valley(floor=1.0)


def run_text(stop, strategy=""):
    objective = f"use = '{problems.__file__}:Valley', floor = 1.0"
    return f"objective = {{ {objective} }}\nstrategy = {{ {strategy} }}\nstop = {{ {stop} }}\n"


def swarm_of(stop, lie=None, liars=1, strategy="", anchor=1, seed=0):
    groups = Group(nodes=14 - liars), Group(name="liar", nodes=liars, liar="sleeper" if lie else None)
    scenario = Scenario(groups, Machine(slowdown=anchor), seed, evaluation_ms=10_000)
    swarm = VirtualSwarm(RunFile.parse(run_text(stop, strategy)), scenario)
    for name, node in swarm.nodes.items():
        if lie and name.startswith("liar"):
            node.liar = lie(node.rng, 0.05)
    return swarm


def finish(swarm):
    """The summary, and the true loss of the last parameters."""
    swarm.run()
    return swarm.result(), VALLEY.loss(swarm.nodes["anchor"]._replica.parameters.current(), 0)


class Shaver(Liar):
    def lie(self, round, unit, honest):
        return honest if unit < round.parents else honest - 9e-6 * np.abs(honest + round.reference)


class LateShaver(Shaver):
    def lie(self, round, unit, honest):
        return super().lie(round, unit, honest) if self.trusted else honest


class Once(Liar):
    told = False

    def lie(self, round, unit, honest):
        if self.trusted and not self.told and unit >= round.parents and round.generation > 3:
            self.told = True
            return honest - 1000
        return honest


class Sleeper(Liar):
    def lie(self, round, unit, honest):
        return -honest if self.trusted and unit >= round.parents else honest


@pytest.mark.parametrize(("lie", "liars"), [(Shaver, 1), (LateShaver, 1), (Once, 1), (Sleeper, 3)])
def test_liars_cost_the_default_search_little_time(lie, liars):
    def seconds(lie):
        found = [finish(swarm_of("loss = 1.000001", lie, liars, seed=seed)) for seed in range(3)]
        assert all(result["loss"] == true <= 1.000001 for result, true in found)
        return np.median([result["seconds"] for result, _ in found])

    assert seconds(lie) < 1.5 * seconds(None)


def claims_at(generation, confirmed_until=-1):
    """Liars who claim a loss of 0.5 in one generation, and then bear that out for a while."""

    class Claimant(Liar):
        def lie(self, round, unit, honest):
            if unit < round.parents:
                return np.array([0.5]) if generation < round.generation <= confirmed_until else honest
            return np.full(len(honest), 0.5 - round.reference) if round.generation == generation else honest

    return Claimant


SAMPLING = 'use = "cma", quasi_newton = false'


def with_a_false_point(generations, **keys):
    """A swarm that has just taken a point on a liar's word. Audits may prevent that, so several seeds are tried."""
    for seed in range(8):
        swarm = swarm_of(f"generations = {generations}", claims_at(29), 1, SAMPLING, seed=seed, **keys)
        run_to(swarm, 30)
        if swarm.coordinator.core.generations.ledger.search.decoder.last.sampling.loss == pytest.approx(0.5):
            return swarm
    raise AssertionError("no lie was committed")


def test_a_false_claim_in_the_last_generation_is_taken_back():
    swarm = with_a_false_point(30)
    result, true = finish(swarm)
    losses = [entry.record.loss for entry in swarm.coordinator.folder.store.entries()]
    assert result["loss"] == true == min(losses) < losses[-1]
    assert (result["generation"], result["loss_generation"]) == (31, 31)


def test_a_run_goes_back_to_a_true_point_from_one_that_colluders_confirmed():
    swarm = swarm_of("generations = 34", claims_at(29, confirmed_until=33), 14, SAMPLING, seed=1)
    run_to(swarm, 28)
    swarm.nodes["anchor"].crash()
    run_to(swarm, 34)
    losses = [entry.record.loss for entry in swarm.coordinator.folder.store.entries()]
    assert losses[-1] == 0.5 and swarm.result()["loss"] > 1
    assert not swarm.run(swarm.clock.now + 1000)
    assert "waiting for an anchor" in swarm.coordinator.core.situation()
    swarm.nodes["anchor"].start()
    result, true = finish(swarm)
    assert result["generation"] > 34
    assert result["loss"] == true == pytest.approx(min(losses[:30]), rel=1e-5)


LIARS = """
import numpy as np
from seedswarm_harness import Liar

class Last(Liar):
    def lie(self, round, unit, honest):
        is_due = round.generation == 19 and unit >= round.parents
        return np.full(len(honest), 0.5 - round.reference) if is_due else honest
"""


def test_status_and_exports_pass_over_a_point_that_no_anchor_has_evaluated(shell):
    shell.write("run.toml", "trust = { audit = 0.0 }\n" + run_text("generations = 20", SAMPLING))
    shell.write("liars.py", LIARS)
    shell.write("swarm.toml", '[[group]]\nnodes = 6\nliar = "liars.py:Last"\n')
    shell.run("simulate", "run.toml", "--virtual", "--scenario", "swarm.toml", "--dir", "run")
    for flags in ([], ["--best"]):
        shell.run("export", "run", *flags, "-o", "point.npy")
        assert 1 < VALLEY.loss(np.load(shell.folder / "point.npy"), 0) <= shell.status()["loss"]
    # The run as it stood when the false point had just been taken.
    with HubStore.existing(shell.folder / "run") as store, store.transaction():
        assert store.last().generation == 21
        store.cut(20)
        store.set_notes(outcome={}, final_loss={}, measured=store.note("measured") | {"generation": 19})
    status = shell.status()
    assert (status["generation"], status["loss_generation"]) == (20, 19)
    assert "loss at 19" in shell.run("status", "run")
    (export := shell.start("export", "run", "-o", "point.npy")).succeed()
    assert "--at 20 gives the latest" in export.err
    assert VALLEY.loss(np.load(shell.folder / "point.npy"), 0) == status["loss"]
    assert shell.json("evaluate", "run", "--at", "20")["loss"] > status["loss"]
    assert "20 generations" in shell.run("verify", "run")


def test_a_run_with_no_measured_point_measures_its_own_at_once():
    swarm = swarm_of("generations = 100")
    run_to(swarm, 66)
    hub = swarm.coordinator
    hub.crash(silently=False)
    # A restore or a fork leaves a folder so.
    hub.folder.store.set_notes(best=[], measured={})
    hub.folder.store.db.execute("DELETE FROM journal")
    hub.start()
    run_to(swarm, 68)
    assert swarm.result()["loss"] == pytest.approx(1.0)


@pytest.mark.slow
def test_a_node_that_lies_now_and_then_does_not_keep_a_run_from_converging():
    def seconds(liars):
        return np.median(
            [converging(f"{problems.__file__}:Valley", liars, case)["time"] for case in range(3)]
        )

    assert seconds(3) < 2 * seconds(0)


def test_an_anchor_on_which_everything_fails_does_not_walk_the_result_back():
    swarm = swarm_of("generations = 20")
    run_to(swarm, 20)
    anchor = swarm.nodes["anchor"]
    anchor.objective = machines.FlawedObjective(anchor.objective, machines.outages(lambda: True))
    result, true = finish(swarm)
    assert result["generation"] <= 21 and true <= result["loss"]


def test_colluders_cannot_make_an_exact_loss_count_as_noisy():
    class Shaker(Liar):
        def lie(self, round, unit, honest):
            return honest * 1.001 if round.generation and unit == 1 < round.parents else honest

    swarm = swarm_of("generations = 20", Shaker, 14, SAMPLING, anchor=3)
    swarm.run()
    assert not swarm.coordinator.core.generations.ledger.search.noisy


BUILDS = {
    "float32": lambda rng: lambda loss: float(np.float32(loss)),
    "half precision": lambda rng: lambda loss: float(np.float16(min(loss, 6e4))),
    "another build": lambda rng: machines.coarse_rounding(rng, 1e-4),
}


@pytest.mark.parametrize("build", BUILDS)
@pytest.mark.parametrize("count", [4, 14])
def test_machines_that_differ_stay_trusted_and_a_minority_spoils_no_digit(build, count):
    swarm = swarm_of("converged = true, generations = 150")
    odd = list(swarm.nodes)[-count:]
    for node in map(swarm.nodes.get, odd):
        node.objective = machines.FlawedObjective(node.objective, BUILDS[build](node.rng))
    result, true = finish(swarm)
    nodes = by_name(result)
    assert all(nodes[name]["state"] == "trusted" for name in odd)
    if count == 4:
        assert [name for name, node in nodes.items() if node["coarse"]] == odd
        assert result["converged"] and true < 1 + 1e-9


def test_a_coarse_machine_is_given_the_samples_on_which_its_error_does_no_harm():
    swarm = swarm_of("generations = 30", strategy=SAMPLING)
    node = swarm.nodes["liar-1"]
    node.objective = machines.FlawedObjective(node.objective, BUILDS["float32"](node.rng))
    odd = by_name(finish(swarm)[0])["liar-1"]
    assert odd["coarse"] and odd["checked"] > 20


def test_coarse_machines_go_on_when_all_others_leave_within_a_round():
    swarm = swarm_of("generations = 60", liars=4)
    for name in list(swarm.nodes)[-4:]:
        node = swarm.nodes[name]
        node.objective = machines.FlawedObjective(node.objective, BUILDS["float32"](node.rng))
    run_to(swarm, 10)
    for node in list(swarm.nodes.values())[:-4]:
        node.crash()
    run_to(swarm, 12)
    assert not any(node["coarse"] for node in swarm.result()["nodes"])


def test_the_owner_hears_of_a_node_whose_error_grows():
    swarm = swarm_of("generations = 30", LateShaver)
    swarm.run()
    assert any(line.startswith("liar-1 now gets only work") and "9e-06" in line for line in events(swarm))


@pytest.mark.parametrize("kind", ["sleeper", "flip"])
def test_liars_change_no_step_in_a_chaotic_game(kind):
    text = (
        f"objective = {{ use = '{problems.__file__}:Game', chaotic = true }}\nstop = {{ evaluations = 3000 }}"
    )
    swarm = VirtualSwarm(RunFile.parse(text), Scenario.simple(10, dishonest=(f"3:{kind}",)))
    swarm.run()
    for node in swarm.result()["nodes"]:
        if "liar" in node:
            # One that differs from the start cannot be told from another build.
            assert node["state"] != "trusted" or (kind == "flip" and node["coarse"])
            assert node["lies_committed"] <= 3
        else:
            assert node["state"] in ("trusted", "anchor") and not node["coarse"]


def test_another_build_of_a_chaotic_game_stays_trusted():
    text = (
        f"objective = {{ use = '{problems.__file__}:Game', chaotic = true }}\nstop = {{ evaluations = 3000 }}"
    )
    swarm, game = VirtualSwarm(RunFile.parse(text), Scenario.simple(10)), problems.Game(chaotic=True)
    other = SimpleNamespace(compare=lambda one, other, sample: game.compare(one * (1 + 1e-15), other, sample))
    swarm.nodes["node-1"].objective = swarm.nodes["node-2"].objective = other
    swarm.run()
    assert {node["state"] for node in swarm.result()["nodes"]} == {"anchor", "trusted"}


def test_snake_takes_back_a_step_that_raised_the_loss():
    search = InProcessRun.of(RunFile.parse(run_text("", 'use = "snake"'))).search

    def step(parent, losses):
        search.ask()
        search.commit(record := search.tell([np.array([loss]) for loss in (parent, parent, *losses)]))
        return STEP.unpack(record.step)

    segment, change = step(10.0, [10, 10, 10, 10, 10, 10, 1])
    assert change and step(50.0, [0] * 7) == (segment, -change)
    assert step(10.0, [0, -5, 0, 0, 0, 0, 0])[0] == segment + 1


def test_every_registered_strategy_meets_the_generated_adversaries(monkeypatch):
    monkeypatch.setitem(strategies.SEARCHES, "new", SnakeSearch)
    drawn = {trials.Setting.draw(seed).strategy.split('"')[1] for seed in range(40)}
    assert drawn == strategies.SEARCHES.keys()


@pytest.mark.slow
def test_without_confirmation_the_generator_finds_a_false_result(monkeypatch):
    drawn = (trials.draw(seed) for seed in range(1000))
    last = [
        (setting, each)
        for setting, each in drawn
        if each.moment is Moment.LAST and "cma" in setting.strategy and setting.is_exact
    ]
    with monkeypatch.context() as patch:
        patch.setattr(Tally, "require_anchor", lambda tally, units: None)
        patch.setattr(Tally, "require_witnesses", lambda tally, units: None)
        patch.setattr(SearchDriver, "retreat", lambda *arguments: None)
        found = next((trial for trial in last if "ended on" in "".join(trials.play(*trial).faults)), None)
    assert found and trials.play(*found).faults == []
