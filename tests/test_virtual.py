"""Whole swarms in virtual time: faults, scheduling and liars."""

import pytest

import audits
import growth
import liars
from seedswarm.errors import UserError
from seedswarm.hub.store import HubStore
from seedswarm.runfile import RunFile
from seedswarm_harness.scenario import Group, Scenario
from seedswarm_harness.virtual.chaos import BrokenPromiseError, Chaos
from seedswarm_harness.virtual.swarm import VirtualSwarm
from support import ROOT, alone, by_name, play, run_text


@pytest.mark.parametrize("seed", range(16))
def test_faults_never_change_the_chain(seed):
    Chaos(seed).run()


def test_the_simulation_notices_a_coordinator_that_sends_before_it_stores(monkeypatch):
    save = HubStore.save
    monkeypatch.setattr(
        HubStore, "save", lambda store, changes: changes.entries.clear() or save(store, changes)
    )
    with pytest.raises(BrokenPromiseError, match=r"seed 1: .*sent before it was stored"):
        Chaos(1).run()


@pytest.mark.parametrize(
    "strategy",
    [
        "population = 32",
        'probes = "one-sided", samples = 2',
        'probes = "slopes", bits = 1',
        'use = "vote", population = 16, unit = 4',
        'use = "vote", population = 16, runoff = false',
        'use = "subspace", dimensions = 8, population = 8',
        'use = "snake", samples = 2',
    ],
)
def test_the_head_depends_on_the_run_file_alone(strategy):
    text = run_text(25, strategy)
    mixed = (
        Group(nodes=2, link="dialup"),
        Group(slowdown=30),
        Group(workers=4, up_s=3),
        Group(join_after_s=2),
    )
    for groups in ((), (Group(),), mixed):
        result = play(text, Scenario(groups))
        assert (result["head"], result["digest"]) == alone(text)
        assert not any(node["reason"] for node in result["nodes"])


def test_a_seed_repeats_a_simulation_exactly():
    scenario = Scenario.read(ROOT / "examples/scenarios/volunteers.toml")
    assert play(run_text(15, 'population = "auto"'), scenario) == play(
        run_text(15, 'population = "auto"'), scenario
    )


def test_simulate_reports_seconds_idle_share_and_bytes(shell):
    shell.write("run.toml", run_text(10, objective="dimensions = 10, wait = 60"))
    result = shell.json("simulate", "run.toml", "--virtual", "--link", "dialup", "--nodes", 2)
    assert result["virtual"]
    assert 10 * 18 * 60 / 3 < result["seconds"] < 10 * 18 * 60 * 1.5
    assert 0 < result["idle_share"] < 0.7
    assert result["bytes_down"] == sum(node["bytes_down"] for node in result["nodes"]) > 0


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('[[group]]\nlink = "modem"', "not a preset"),
        ("[[group]]\n[[group]]\nspeed = 2", "group 2.speed is not a known key"),
        ('[[group]]\nliar = "fib"', "not a kind of liar"),
        ("[[group]]\nnodes = 9000\n[[group]]\nnodes = 9000", "up to 10,000 nodes"),
    ],
)
def test_a_bad_scenario_names_its_cause(text, cause):
    with pytest.raises(UserError, match=cause):
        Scenario.parse(text)


def settled(*extra):
    """Seconds a generation, and each node's evaluations, for 16 nodes on dial-up and 100 ms evaluations."""
    run = RunFile.parse(run_text(22, "population = 700, unit = 1"))
    swarm, times = (
        VirtualSwarm(run, Scenario((Group(nodes=16, link="dialup"), *extra), evaluation_ms=100)),
        [],
    )
    swarm.coordinator.core.observers.append(lambda round, answers: times.append(swarm.clock.now))
    swarm.run()
    return (times[-1] - times[0]) / (len(times) - 1), by_name(swarm.result())


@pytest.mark.slow
def test_stragglers_cost_under_a_tenth_of_the_pace():
    seconds, nodes = settled()
    assert max(nodes[f"node-{i}"]["idle_share"] for i in range(1, 17)) < 0.2
    for extra in (
        Group(name="x", link="dialup", slowdown=100),
        Group(name="x", link="dialup", liar="silent"),
    ):
        assert settled(extra)[0] < seconds / 0.9


def test_leases_follow_each_nodes_speed():
    groups = (Group(name="fast", workers=4), Group(name="plain"), Group(name="slow", slowdown=4))
    nodes = by_name(play(run_text(40, "population = 400", top="trust = { check = false }"), Scenario(groups)))
    assert nodes["fast-1"]["evaluations"] / nodes["plain-1"]["evaluations"] == pytest.approx(4, rel=0.15)
    assert nodes["plain-1"]["evaluations"] / nodes["slow-1"]["evaluations"] == pytest.approx(4, rel=0.15)


def test_an_automatic_population_follows_the_swarm_and_a_run_with_no_nodes_waits():
    run = RunFile.parse(run_text(None, 'population = "auto"', "dimensions = 5000", "generation_seconds = 2"))
    swarm, rounds = VirtualSwarm(run, Scenario((Group(nodes=15, join_after_s=20),), evaluation_ms=50)), []
    swarm.coordinator.core.observers.append(lambda round, answers: rounds.append(round.evaluations))
    swarm.run(20)
    few = rounds[-1]
    swarm.run(50)
    assert rounds[-1] == pytest.approx(16 * few, rel=0.15)
    for node in swarm.nodes.values():
        node.crash()
    swarm.run(60)
    done = len(rounds)
    swarm.run(200)
    assert (len(rounds), swarm.coordinator.core.situation()) == (done, "waiting for nodes")
    swarm.nodes["anchor"].start()
    swarm.run(300)
    assert rounds[-1] == pytest.approx(few, rel=0.15)


def test_an_automatic_population_stops_widening_at_what_the_links_carry():
    def last_round(link):
        run = RunFile.parse(
            run_text(
                40, 'population = "auto", probes = "slopes"', "dimensions = 5000", "generation_seconds = 2"
            )
        )
        scenario = Scenario((Group(nodes=2, link=link),), evaluation_ms=4)
        swarm, rounds = VirtualSwarm(run, scenario), []
        swarm.coordinator.core.observers.append(lambda round, answers: rounds.append(round))
        swarm.run()
        return rounds[-1]

    thin, wide = last_round("dsl,down.bandwidth_kbps=8"), last_round("dsl")
    assert thin.width < 400 < wide.width
    assert thin.samples > wide.samples == 1


@pytest.mark.parametrize("use", ["gradient", "vote"])
@pytest.mark.slow
def test_more_nodes_learn_sooner(use):
    assert growth.seconds_to_target(use, 8, 0, 20) < growth.seconds_to_target(use, 1, 0, 20)


LYING = [
    "population = 32",
    'probes = "slopes"',
    'probes = "one-sided"',
    'use = "vote", population = 16',
    'use = "subspace", dimensions = 8',
    'use = "snake", samples = 2',
]


@pytest.mark.parametrize("strategy", LYING)
def test_those_who_lie_from_the_start_are_banned_and_change_nothing(strategy):
    text = run_text(40, strategy)
    result = play(text, Scenario.simple(8, dishonest=("1:flip", "1:random", "1:lazy", "1:huge", "1:nan")))
    assert result["head"] == alone(text)[0]
    for node in result["nodes"]:
        assert (node["state"] == "banned") == ("liar" in node), node
        assert not node.get("lies_committed")


def test_false_gradients_are_caught():
    text = run_text(12, 'probes = "backprop", samples = 4', 'use = "classify", dataset = "digits"')
    result = play(text, Scenario.simple(3, dishonest=("1:flip",)))
    assert result["head"] == alone(text)[0]
    assert [node["state"] for node in result["nodes"]] == ["anchor", "trusted", "trusted", "banned"]


@pytest.mark.parametrize("kind", ["1:sleeper", "2:collude"])
@pytest.mark.parametrize("strategy", LYING)
def test_those_who_lie_once_trusted_are_banned_and_their_unchecked_work_is_listed(strategy, kind):
    for node in play(run_text(60, strategy), Scenario.simple(6, dishonest=(kind,)))["nodes"]:
        assert (node["state"] == "banned") == ("liar" in node), node
        if kind == "1:sleeper" and node.get("lies_committed"):
            assert 0 < node["unchecked"][0][0] <= node["unchecked"][-1][1] <= node["banned_at"]


def test_a_sybil_returns_and_is_banned_again_and_a_subtle_liar_does_no_harm():
    text = run_text(150, "population = 32", "dimensions = 40")
    result = play(text, Scenario.simple(6, dishonest=("1:sybil", "1:subtle")))
    nodes = by_name(result)
    assert nodes["sybil-1"]["state"] == nodes["sybil-1.2"]["state"] == "banned"
    assert nodes["subtle-1"]["lies_committed"] > 0
    assert result["loss"] < 10 * play(text, Scenario(()))["loss"]


def test_undefended_flips_ruin_digits_and_checking_saves_it():
    assert liars.play("gradient", "10:flip", 0, defended=False, generations=50)["report"]["accuracy"] < 0.5
    assert liars.play("gradient", "10:flip", 0, generations=50)["report"]["accuracy"] > 0.8


@pytest.mark.parametrize("error", [audits.rounding, audits.true_noise])
@pytest.mark.parametrize("strategy", [audits.GRADIENT, audits.VOTE])
def test_honest_machines_that_differ_are_trusted_and_not_banned(strategy, error):
    states = [node["state"] for node in audits.finish(audits.swarm_of(strategy, audits.ROUGH, 40, 1, error))]
    assert "banned" not in states
    assert states.count("trusted") >= 12


def test_a_flip_is_caught_through_true_noise():
    assert audits.bans("flip", range(1), audits.true_noise, 400)[0] < 400


def test_audits_settle_to_a_small_share():
    repeats, _, trusted = audits.audit_share(20, 20, 10)
    assert trusted == 20
    assert 0.05 < repeats < 0.15


def test_an_exam_that_decides_nothing_is_followed_by_another_in_a_long_round():
    # With this tolerance, most slopes are too small for a match to prove anything.
    text = run_text(1, "population = 2000, unit = 1", top="trust = { tolerance = 0.7 }")
    nodes = by_name(play(text, Scenario((Group(nodes=8), Group(name="flip", liar="flip")))))
    assert nodes["anchor"]["evaluations"] < 0.4 * 2000
    assert [node["state"] for name, node in nodes.items() if name.startswith("node")] == ["trusted"] * 8
    assert nodes["flip-1"]["state"] == "probation"
    assert nodes["flip-1"]["lies_committed"] == 0
