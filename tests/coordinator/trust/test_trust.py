"""Liars, and honest machines that differ, in whole swarms in virtual time."""

import random

import numpy as np
import pytest

from benchmarks.faults import audits, liars
from benchmarks.shared.sphere_swarms import finish, run_to, swarm_of
from seedswarm.runs.runfile import RunFile
from seedswarm.storage.stored_chain import StoredChain
from seedswarm_coordinator.trust import agreement, answers, tally
from seedswarm_harness.scenario import Group, Machine, Scenario
from seedswarm_harness.virtual import machines, trials
from seedswarm_harness.virtual.adversaries import Adversary
from seedswarm_harness.virtual.swarm import VirtualSwarm
from seedswarm_harness.virtual.trial_settings import VARIANTS, searches
from support import alone, by_name, events, play, run_text
from support.newcomers import newcomer_cost

GRADIENT = VARIANTS["gradient"][1][0]
LYING = [
    "population = 32",
    'probes = "slopes"',
    'probes = "one-sided"',
    'use = "vote", population = 16',
    'use = "subspace", dimensions = 8',
    'use = "snake", samples = 2',
]


def caught(node):
    return node["state"] != "trusted" and bool(node["reason"])


@pytest.mark.parametrize("strategy", LYING)
def test_those_who_lie_from_the_start_are_set_aside_and_change_nothing(strategy):
    text = run_text(40, strategy)
    result = play(text, Scenario.simple(8, dishonest=("1:flip", "1:random", "1:lazy", "1:huge", "1:nan")))
    assert result["head"] == alone(text)[0]
    for node in result["nodes"]:
        assert caught(node) == ("liar" in node), node
        assert not node.get("lies_committed")


def test_only_slopes_that_keep_opposing_an_anchors_are_a_ban():
    text = run_text(60, 'probes = "backprop", samples = 4', 'use = "classify", dataset = "digits"')
    result = play(text, Scenario.simple(4, dishonest=("1:flip", "1:random")))
    assert result["head"] == alone(text)[0]
    assert [node["state"] for node in result["nodes"]] == [
        "anchor",
        "trusted",
        "trusted",
        "banned",
        "probation",
    ]


@pytest.mark.parametrize("kind", ["1:sleeper", "2:collude"])
@pytest.mark.parametrize("strategy", LYING)
def test_those_who_lie_once_trusted_are_caught_and_their_unchecked_work_is_listed(strategy, kind):
    for node in play(run_text(60, strategy), Scenario.simple(6, dishonest=(kind,)))["nodes"]:
        assert caught(node) == ("liar" in node), node
        if kind == "1:sleeper" and node.get("lies_committed"):
            assert node["unchecked"]


def test_a_sybil_returns_and_is_banned_again_and_a_subtle_liar_does_no_harm():
    text = run_text(150, "population = 32", "dimensions = 40")
    result = play(text, Scenario.simple(6, dishonest=("1:sybil", "1:subtle")))
    nodes = by_name(result)
    assert nodes["sybil-1"]["state"] == nodes["sybil-1.2"]["state"] == "banned"
    assert nodes["subtle-1"]["lies_committed"] > 0
    assert result["loss"] < 10 * play(text, Scenario(()))["loss"]


def test_undefended_flips_ruin_digits_and_checking_saves_it():
    assert liars.named("gradient", "10:flip", 0, defended=False, generations=50)["report"]["accuracy"] < 0.5
    assert liars.named("gradient", "10:flip", 0, generations=50)["report"]["accuracy"] > 0.8


@pytest.mark.parametrize(
    "seed",
    [
        pytest.param(10 * n + n % 3, marks=[pytest.mark.slow] * (n in (12, 13, 14)))
        for n in range(len(searches()))
    ],
)
def test_a_generated_adversary_finds_no_fault(seed):
    assert trials.judge(*trials.draw(seed)).faults == []


@pytest.mark.slow
def test_a_trial_finds_a_tolerance_that_an_answer_sets_for_itself(monkeypatch):
    def distance(round, unit, one, other):
        """Compares only a pair's difference, with slack for the rounding of the larger answer."""
        slack = 1e-5 * max(np.abs(one).max(), np.abs(other).max())
        one, other = (np.diff(each) if len(each) > 1 else each for each in (one, other))
        return max(0.0, float(np.abs(one - other).max() - slack)) if np.isfinite(slack) else np.inf

    lifter = SETTING, Adversary(**FAST_PAIR, probes=(("oppose", 1e6), ("add", 1e12)))
    for module in (agreement, answers, tally):
        monkeypatch.setattr(module, "distance", distance)
    with np.errstate(all="ignore"):
        assert trials.play(*lifter).slowdown > trials.SLOWDOWN_ALLOWED


SETTING = trials.Setting(0, GRADIENT, nodes=7)
FAST_PAIR = {"nodes": 2, "speedup": 10, "workers": 4, "colludes": True, "wakes_at": 3}


@pytest.mark.parametrize(
    "fields",
    [
        {"probes": (("oppose", 1e6), ("add", 1e12))},
        {"parents": (("extreme", 0),)},
        {"parents": (("set", 0),)},
        {"probes": (("set", np.inf),), "parents": (("set", np.inf),)},
        {"probes": (("reverse", 0),), "covered": True},
    ],
    ids=["lifted losses", "extreme parents", "a parent of zero", "false failures", "only when unwatched"],
)
@pytest.mark.parametrize("anchor", [{}, {"anchor_slowdown": 10}, {"absence": (5, 60), "flaw": "true noise"}])
def test_two_fast_colluders_neither_spoil_nor_end_a_run(fields, anchor):
    setting = trials.Setting(0, GRADIENT, nodes=7, **anchor)
    assert trials.judge(setting, Adversary(**FAST_PAIR, **fields)).faults == []


def test_the_best_generation_is_one_that_an_anchor_measured():
    """The colluders are all that is left while the anchor is away, so their losses are signed."""
    adversary = Adversary(**FAST_PAIR, parents=(("set", -5.0),))
    swarm = trials.swarm_of(RunFile.parse(run_text(30)), trials.Setting(0, "", nodes=0), adversary)
    run_to(swarm, 3)
    swarm.nodes["anchor"].crash()
    run_to(swarm, 10)
    swarm.nodes["anchor"].start()
    swarm.run()
    store = swarm.coordinator.folder.store
    assert min(entry.record.loss for entry in store.entries()) == -5
    assert StoredChain(store).best() > 25


def test_a_node_that_claims_to_take_no_time_does_not_size_the_round():
    def largest_round(**fields):
        run = RunFile.parse(run_text(25, 'population = "auto"', "dimensions = 5000"))
        swarm, sizes = trials.swarm_of(run, SETTING, Adversary(**fields)), []
        swarm.coordinator.core.observers.append(lambda round, answers: sizes.append(round.evaluations))
        swarm.run()
        return max(sizes)

    assert largest_round(seconds=0.0, claimed_workers=1000) < 2 * largest_round()


@pytest.mark.parametrize("mix", audits.MIXES)
@pytest.mark.parametrize("strategy", [audits.GRADIENT, pytest.param(audits.VOTE, marks=pytest.mark.slow)])
def test_honest_machines_that_differ_are_trusted_and_not_banned(strategy, mix):
    banned, _, trusted = audits.treatment(strategy, audits.MIXES[mix], 40, seed=1)
    assert banned == 0
    # Ballots on rounding alone match less often, which makes exams long.
    assert trusted > (0.75 if strategy == audits.GRADIENT else 0.5)


@pytest.mark.parametrize("check", ["true", "false"])
def test_a_machine_that_fails_for_a_while_is_set_aside_and_comes_back_by_itself(check):
    text = run_text(150, "population = 64, unit = 1", top=f"trust = {{ check = {check} }}")
    swarm = VirtualSwarm(RunFile.parse(text), Scenario((Group(nodes=3), Group(name="broken", workers=8))))
    node, down = swarm.nodes["broken-1"], False
    node.objective = machines.FlawedObjective(node.objective, machines.outages(lambda: down))
    run_to(swarm, 10)
    before, down = by_name(swarm.result())["broken-1"], True
    run_to(swarm, 60)
    during, down = by_name(swarm.result())["broken-1"], False
    assert during["checked"] - before["checked"] < 0.1 * 50 * 64
    cause = "broken-1 is set aside: its evaluations fail where others succeed: OSError: the data's drive"
    assert any(line.startswith(cause) for line in events(swarm))
    swarm.run()
    after = by_name(result := swarm.result())["broken-1"]
    assert (after["state"], after["reason"]) == ("trusted", "")
    assert after["checked"] > during["checked"] + 200
    assert result["head"] == alone(text)[0]


@pytest.mark.parametrize(("others", "fault"), [(1, "fails"), (1, "says zero"), (2, "fails")])
def test_a_passing_fault_while_the_anchor_is_away_leaves_nobody_idle(others, fault):
    text = run_text(None, "population = 32, unit = 1")
    swarm = VirtualSwarm(RunFile.parse(text), Scenario((Group(nodes=others), Group(name="broken"))))
    node, sound = swarm.nodes["broken-1"], swarm.world.problem.objective
    run_to(swarm, 10)
    swarm.nodes["anchor"].crash()
    flaw = machines.outages(lambda: True) if fault == "fails" else lambda loss: 0.0
    node.objective = machines.FlawedObjective(sound, flaw)
    swarm.run(swarm.clock.now + 20)
    assert ("answers of broken-1, node-1 differ" in swarm.coordinator.core.situation()) == (others == 1)
    node.objective, before = sound, by_name(swarm.result())["broken-1"]["checked"]
    swarm.run(swarm.clock.now + 40)
    after = by_name(swarm.result())["broken-1"]
    assert (after["state"], after["checked"] > before + 200) == ("trusted", True)


def test_an_anchors_failure_is_not_blamed_on_a_volunteer():
    swarm = VirtualSwarm(RunFile.parse(run_text(40, "population = 32, unit = 1")), Scenario((Group(),)))
    run_to(swarm, 10)
    anchor = swarm.nodes["anchor"]
    anchor.objective = machines.FlawedObjective(anchor.objective, machines.outages(lambda: True))
    swarm.run(1000)
    assert not [line for line in events(swarm) if "set aside" in line]


def test_a_simulation_goes_on_without_a_liar_that_breaks_the_protocol():
    text = run_text(10, 'use = "vote", population = 8')
    swarm = VirtualSwarm(RunFile.parse(text), Scenario.simple(3, dishonest=("1:flip",)))
    swarm.nodes["flip-1"].liar.lie = lambda round, unit, honest: -3 * honest
    assert swarm.run(1000)
    assert swarm.result()["head"] == alone(text)[0]
    assert any("flip-1 was refused: a ballot names a child" in line for line in events(swarm))


def test_nobody_is_banned_where_the_steps_have_sunk_below_every_machines_rounding():
    strategy = 'use = "vote", population = 8, ballots = 6, sigma = 1e-8'
    swarm = swarm_of(strategy, (Group(nodes=8),), 60, 0, audits.MIXES["coarse rounding"])
    assert "banned" not in [node["state"] for node in finish(swarm)]


def test_one_glitch_does_not_loosen_the_tolerance_for_good():
    swarm = swarm_of(audits.GRADIENT, (Group(nodes=6),), 60, 0)
    anchor = swarm.nodes["anchor"]
    sound = anchor.objective
    run_to(swarm, 5)
    anchor.objective = machines.FlawedObjective(sound, machines.glitches(random.Random(0), rate=0.5))
    run_to(swarm, 10)
    anchor.objective = sound
    assert "banned" not in [node["state"] for node in finish(swarm)]
    assert not any(each.noise for each in swarm.coordinator.core.dispatcher.judge.comparer._measures.values())


def test_a_flip_is_caught_through_true_noise():
    assert audits.generations_to_catch(0, (lambda rng: machines.true_noise(rng, 0.0005),), settled=20) < 40


@pytest.mark.slow
@pytest.mark.parametrize("anchor", [1, 10])
def test_a_slow_newcomer_does_not_set_the_pace(anchor):
    assert newcomer_cost(anchor, 40) < 0.05


def test_nor_does_a_slow_anchor_once_others_are_trusted():
    def seconds(slowdown):
        scenario = Scenario((Group(nodes=8),), Machine(slowdown=slowdown))
        swarm = VirtualSwarm(RunFile.parse(run_text(None, "population = 64, unit = 1")), scenario)
        run_to(swarm, 10)
        began = swarm.clock.now
        run_to(swarm, 50)
        return swarm.clock.now - began

    assert seconds(100) < 1.4 * seconds(1)


def test_audits_settle_to_a_small_share():
    repeats, _, trusted = audits.audit_share(20, 30, 20)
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
