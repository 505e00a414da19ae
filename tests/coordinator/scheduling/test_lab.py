"""Slow evaluations: who gets them, what is checked, and that none is made twice. All in virtual time."""

import copy
import random
from collections import Counter

import pytest

from benchmarks.shared import desktops
from seedswarm.core.rounds.kinds import Kind
from seedswarm.core.rounds.pieces import pieces
from seedswarm.core.rounds.round import Round
from seedswarm.runs.runfile import RunFile
from seedswarm_coordinator import admin
from seedswarm_coordinator.closed_rounds import ClosedRound
from seedswarm_harness.scenario import Group, Scenario
from seedswarm_harness.virtual.swarm import VirtualSwarm
from support import UNDER_WINE, alone, by_name, events, play, run_text, run_with_restarts

SLOW_MS = 5000
NOISY = "dimensions = 300, noise = 0.1"


def swarm_of(text, *groups, **scenario):
    return VirtualSwarm(RunFile.parse(text), Scenario(groups, **{"evaluation_ms": SLOW_MS} | scenario))


def begun(swarm):
    return sum(node.seen.begun for node in swarm.nodes.values())


@pytest.mark.parametrize("batched", [False, True])
@pytest.mark.parametrize("workers", [1, 3, 4, 50])
def test_pieces_cover_each_evaluation_once(workers, batched):
    round = Round(0, 0, 0, Kind.PAIRS, 0, 0.1, 0, 19, 4, 1, 2, False, 0.0)
    units = list(range(round.units))
    rows = [
        (unit, row)
        for unit, start, stop in pieces(round, units, workers, batched)
        for row in range(start, stop)
    ]
    assert sorted(rows) == [(unit, row) for unit in units for row in range(round.cost(unit))]


@pytest.mark.parametrize(("name", "minutes"), [("Valley", 12), ("BatchedValley", 14)])
def test_a_lab_of_strangers_makes_twelve_generations_in_good_time(name, minutes):
    assert desktops.fixed_run(desktops.lab(), name)[0] <= minutes


def test_most_of_a_lab_works_for_the_steps():
    assert desktops.useful_share(desktops.lab(), generations=5) >= 0.8


def test_slow_machines_get_their_share_of_an_automatic_population():
    groups = Group(name="fast", nodes=3, workers=2), Group(name="slow", nodes=2, workers=4, slowdown=5)
    text = run_text(5, 'population = "auto"', NOISY)
    nodes = by_name(play(text, Scenario(groups, evaluation_ms=SLOW_MS)))
    assert nodes["slow-1"]["checked"] >= 0.25 * nodes["fast-1"]["checked"]


@pytest.mark.parametrize(
    "strategy", ["population = 16", 'use = "cma"', 'use = "vote", population = 9, ballots = 2']
)
@pytest.mark.parametrize("objective", ["Valley", "BatchedValley"])
def test_the_chain_does_not_depend_on_how_long_points_take(strategy, objective):
    text = run_text(6, strategy, desktops.valley("bowl", 1, objective))
    scenario = Scenario((Group(nodes=4, workers=3),), evaluation_ms=2000, evaluation_spread=10)
    assert play(text, scenario)["head"] == alone(text)[0]


@pytest.mark.parametrize(("population", "told"), [(4, True), (32, False), ('"auto"', False)])
def test_the_owner_is_told_when_a_fixed_population_leaves_workers_idle(population, told):
    swarm = swarm_of(run_text(6, f"population = {population}"), Group(nodes=4, workers=8))
    swarm.run()
    lines = [line for line in events(swarm) if "workers idle" in line]
    assert bool(lines) == told and all('population = "auto"' in line for line in lines)


def test_a_probation_costs_two_slow_evaluations():
    swarm = swarm_of(run_text(3, objective=desktops.valley("bowl", 1)), Group(nodes=5, workers=2))
    swarm.run(until=2 * SLOW_MS / 1000 + 1)
    members = swarm.coordinator.core.roster.members.values()
    assert [(member.counts, member.evaluations) for member in members] == [(True, 2)] * 6


def test_a_lone_volunteer_is_audited_at_the_usual_rate():
    result = play(run_text(40, "population = 64"), Scenario((Group(workers=8),), evaluation_ms=2000))
    assert sum(node["rechecks"] for node in result["nodes"]) < 0.15 * result["evaluations"]


def test_a_lab_behind_a_relay_does_most_of_the_work():
    groups = Group(name="relay", relay=True), Group(nodes=4, workers=4, behind="relay")
    text = run_text(10, 'use = "auto", population = "auto"', 'use = "rastrigin", dimensions = 16')
    nodes = by_name(play(text, Scenario(groups, evaluation_ms=SLOW_MS)))
    assert nodes["relay-1"]["checked"] > 2 * nodes["anchor"]["checked"]


def test_a_vouched_lab_is_trusted_at_once_while_a_stranger_is_checked():
    groups = Group(name="lab", nodes=3, workers=2, trusted=True), Group(name="stranger", liar="flip")
    swarm = swarm_of(run_text(12, "population = 32"), *groups)
    swarm.run(until=1)
    assert sum(member.counts for member in swarm.coordinator.core.roster.members.values()) == 4
    swarm.run()
    result = swarm.result()
    nodes = by_name(result)
    assert nodes["stranger-1"]["lies_committed"] == 0 < nodes["stranger-1"]["lies_told"]
    assert sum(nodes[f"lab-{number}"]["rechecks"] for number in (1, 2, 3)) < 0.05 * result["evaluations"]


def test_a_vouched_machine_that_is_wrong_is_still_set_aside():
    groups = Group(nodes=2, trusted=True), Group(name="odd", trusted=True, liar="random")
    result = play(run_text(150, "population = 32"), Scenario(groups, evaluation_ms=50))
    assert by_name(result)["odd-1"]["state"] != "trusted"


def test_revoking_a_trusted_invite_has_its_members_audited():
    swarm = swarm_of(run_text(30), Group(nodes=3, trusted=True), evaluation_ms=100)
    swarm.run(until=1)
    hub = swarm.coordinator
    admin.revoke(hub.folder, "trusted", ban=False)
    hub.core.control(hub.folder.store.controls(swarm.clock.now))
    swarm.run()
    assert [(node["state"], node["vouched"]) for node in swarm.result()["nodes"][1:]] == [
        ("trusted", False)
    ] * 3


@pytest.mark.parametrize(
    "strategy", ["population = 16", 'use = "cma"', 'use = "vote", population = 9, ballots = 2']
)
@pytest.mark.parametrize("seed", range(3))
def test_restarts_of_the_coordinator_repeat_no_evaluation(strategy, seed):
    text = run_text(6, strategy, desktops.valley("bowl", 1), top="trust = { check = false }")
    swarm, rng = swarm_of(text, Group(nodes=3, workers=2), seed=seed), random.Random(seed)
    hub = swarm.coordinator
    hub.on_poll = lambda: hub.core.dispatcher.check()
    restarts = run_with_restarts(swarm, rng)
    result = swarm.result()
    assert restarts > 5 and result["head"] == alone(text)[0]
    assert begun(swarm) == result["evaluations"] + result["best"]["samples"]


def test_a_restart_within_an_automatic_generation_keeps_its_size_and_its_audits():
    swarm = swarm_of(run_text(4, 'population = "auto"', NOISY), Group(nodes=4, workers=2))
    hub = swarm.coordinator
    while not (hub.core.generations and hub.core.generations.ledger.generation == 2):
        swarm.clock.step()
    swarm.run(until=swarm.clock.now + 1)
    while not hub.core.dispatcher.tally.chosen():
        swarm.clock.step()
    swarm.run(until=swarm.clock.now + 0.1)
    before = hub.core.dispatcher.tally
    hub.crash(silently=False)
    hub.start()
    after, answered = hub.core.dispatcher.tally, before.chosen()
    assert after.round == before.round and answered and after.chosen().keys() == answered.keys()
    assert [after.audits(unit) for unit in answered] == [before.audits(unit) for unit in answered]
    assert swarm.run()


def test_a_node_whose_link_breaks_delivers_its_lease():
    text = run_text(3, top="trust = { check = false }")
    swarm = swarm_of(text, Group(nodes=2, workers=2), evaluation_ms=20_000)
    swarm.run(until=95)
    node = swarm.nodes["node-1"]
    node.stream.close_up()
    node.closed(node.stream)
    swarm.run()
    result = swarm.result()
    assert "node-1 dropped out" in events(swarm)
    assert begun(swarm) == result["evaluations"] + result["best"]["samples"]


def test_a_node_cannot_hold_a_round_up_by_reconnecting():
    text = run_text(6, objective=desktops.valley("bowl", 1), top="trust = { check = false }")
    swarm = swarm_of(text, Group(nodes=3))
    swarm.run(until=70)
    node = swarm.nodes["node-1"]
    while not swarm.run(until=swarm.clock.now + 3) and swarm.clock.now < 1000:
        if node.stream:
            node._begun = None
            node.stream.close_up()
            node.closed(node.stream)
    assert swarm.clock.now < 600


def counted(swarm):
    """Counts each point that the swarm evaluates, from now on."""
    objective, points = swarm.world.problem.objective, Counter()
    loss = copy.copy(objective).loss

    def counting(params, sample):
        points[
            tuple(objective.by_name(params).values()) if hasattr(objective, "by_name") else params.tobytes()
        ] += 1
        return loss(params, sample)

    objective.loss = counting
    objective.losses = lambda rows, sample: [counting(row, sample) for row in rows]
    return points


@pytest.mark.parametrize(("noise", "most"), [(0, 4), (0.1, 18)])
def test_one_parameter_has_two_probes_unless_the_loss_is_noisy(noise, most):
    text = run_text(
        9, "population = 16, unit = 1", f"dimensions = 1, noise = {noise}", top="trust = { check = false }"
    )
    swarm = swarm_of(text, Group(nodes=2))
    points = counted(swarm)
    swarm.run()
    result = swarm.result()
    assert points.total() == 18 + 8 * most + result["best"]["samples"] and result["head"] == alone(text)[0]


WHOLE = """
    seed = 2
    strategy = { use = "auto", population = 6 }
    stop = { generations = 40 }
    trust = { check = false }
    [objective]
    use = "command"
    program = "awk -F '[= ]' '{ print ($2 - 3) ^ 2 + ($4 - 40) ^ 2 / 7 }'"
    parameters = { a = { min = 0, max = 5, integer = true }, b = { min = 1, max = 60, integer = true, log = true } }
"""


@pytest.mark.skipif(UNDER_WINE, reason="Wine takes too long to start awk hundreds of times")
def test_whole_numbers_are_evaluated_once_but_for_the_parent_even_over_a_restart():
    swarm = swarm_of(WHOLE, Group(nodes=2))
    points = counted(swarm)
    swarm.run(until=100)
    swarm.coordinator.crash(silently=False)
    swarm.coordinator.start()
    swarm.run()
    result = swarm.result()
    parents = sum(closed.round.parents for closed in closed_rounds(swarm))
    assert result["head"] == alone(WHOLE)[0]
    # One was in hand at the crash. A probe that is lower than the parent is not borne out, and so not remembered.
    assert points.total() <= len(points) + parents + 2 < result["evaluations"] / 2


def closed_rounds(swarm):
    return list(map(ClosedRound.unpack, swarm.coordinator.folder.store.evaluations.rounds(0, 1 << 32)))


def test_a_folder_keeps_the_latest_rounds_and_the_best(monkeypatch):
    monkeypatch.setattr("seedswarm_coordinator.hub.evaluation_store.MAX_KEPT_BYTES", 5000)
    monkeypatch.setattr("seedswarm_coordinator.hub.evaluation_store.BEST_KEPT_ROUNDS", 1)
    monkeypatch.setattr("seedswarm_coordinator.hub.evaluation_store._PRUNING_BYTES", 1)
    strategy = 'population = 16, adapt = false, learning_rate = 50.0, optimizer = "sgd"'
    swarm = swarm_of(run_text(60, strategy), Group(nodes=1), evaluation_ms=1)
    swarm.run()
    kept = [closed.round.generation for closed in closed_rounds(swarm)]
    assert kept[0] == 0 and kept[1:] == list(range(kept[1], 60)) and 5 < len(kept) < 30


def test_a_damaged_journal_is_passed_over():
    text = run_text(3)
    swarm = swarm_of(text, Group(nodes=2))
    swarm.run(until=25)
    hub = swarm.coordinator
    hub.crash(silently=False)
    damage = "UPDATE journal SET data = CAST(replace(data, '1', '2') AS BLOB) WHERE number > 1"
    assert hub.folder.store.db.execute(damage).rowcount
    hub.start()
    swarm.run()
    assert swarm.result()["head"] == alone(text)[0]
