"""Whole swarms in virtual time: faults and scheduling."""

import pytest

from seedswarm.core.errors import UserError
from seedswarm.runs.runfile import RunFile
from seedswarm_coordinator.hub.store import HubStore
from seedswarm_harness.scenario import Group, Scenario
from seedswarm_harness.virtual.chaos import BrokenPromiseError, Chaos
from seedswarm_harness.virtual.swarm import VirtualSwarm
from support import ROOT, alone, by_name, growth, play, run_text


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
        ("# nothing yet\n", "the scenario is empty"),
        ('[[group]]\nname = "../old"', "group 1.name: '../old' should be 1 to 33 bytes of printable text"),
        (f'[[group]]\nname = "{"é" * 17}"', "should be 1 to 33 bytes"),
        ('[[group]]\nlink = "modem"', "not a preset"),
        ("[[group]]\n[[group]]\nspeed = 2", "group 2.speed is not a known key"),
        ("[group]\nnodes = 2", r"is written \[\[group\]\]"),
        ('[[group]]\nliar = "fib"', "not a kind of liar"),
        ("[[group]]\nnodes = 9000\n[[group]]\nnodes = 9000", "up to 10,000 nodes"),
    ],
)
def test_a_bad_scenario_names_its_cause(text, cause):
    with pytest.raises(UserError, match=cause):
        Scenario.parse(text)


def test_a_group_may_be_named_in_words():
    scenario = Scenario.parse('[[group]]\nname = "Zoë\'s old laptop"\nnodes = 2e0')
    assert list(scenario.nodes()) == ["anchor", "Zoë's old laptop-1", "Zoë's old laptop-2"]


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


def test_a_silent_node_gets_no_second_long_wait():
    run = RunFile.parse(run_text(4, "population = 700, unit = 1", "dimensions = 1000"))
    groups = Group(nodes=16, link="dialup"), Group(name="x", link="dialup", liar="silent")

    def slowing(seed):
        swarm, ends = VirtualSwarm(run, Scenario(groups, evaluation_ms=100, seed=seed)), []
        swarm.coordinator.core.observers.append(lambda round, answers: ends.append(swarm.clock.now))
        swarm.run()
        return (ends[1] - ends[0]) / (ends[3] - ends[2])

    assert max(map(slowing, range(3))) < 1.2


def test_a_round_does_not_wait_for_long_copies_when_all_nodes_are_a_little_late():
    run = RunFile.parse(run_text(9, "population = 700, unit = 1", "dimensions = 1000"))
    swarm, ends = VirtualSwarm(run, Scenario((Group(nodes=16, link="dialup"),), evaluation_ms=100)), []

    def slow_down(round, answers):
        ends.append(swarm.clock.now)
        for number in range(1, 17) if len(ends) == 8 else ():
            node = swarm.nodes[f"node-{number}"]
            node.group = node.group.model_copy(update={"slowdown": 1.4 + number / 200})

    swarm.coordinator.core.observers.append(slow_down)
    swarm.run()
    assert 1.4 < (ends[8] - ends[7]) / (ends[7] - ends[6]) < 1.9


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


@pytest.mark.slow
def test_an_automatic_population_stops_widening_at_what_the_links_carry():
    def last_round(link):
        run = RunFile.parse(
            run_text(
                40,
                'population = "auto", probes = "slopes"',
                "dimensions = 5000, noise = 0.1",
                "generation_seconds = 2",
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
