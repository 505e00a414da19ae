"""Liars, and honest machines that differ, in whole swarms in virtual time."""

import pytest

import audits
import liars
from seedswarm_harness.scenario import Group, Scenario
from support import alone, by_name, play, run_text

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
