"""Projections of residuals in a swarm: on the wire, in audits, and over restarts. All time is virtual."""

import random
from dataclasses import replace

import numpy as np
import pytest

from seedswarm.core.errors import ProtocolError
from seedswarm.core.rounds.kinds import Kind
from seedswarm.core.rounds.pieces import pieces
from seedswarm.core.rounds.round import Round
from seedswarm.core.wire import codec
from seedswarm.core.wire import seedswarm_pb2 as pb
from seedswarm.runs.runfile import RunFile
from seedswarm.search import error_bars
from seedswarm_coordinator.trust import answers
from seedswarm_coordinator.trust.tally import Tally
from seedswarm_harness.scenario import Group, Scenario
from seedswarm_harness.virtual import problems, trials
from seedswarm_harness.virtual.adversaries import Adversary
from seedswarm_harness.virtual.swarm import VirtualSwarm
from seedswarm_harness.virtual.trial_settings import Setting
from seedswarm_node.workers.progress import LeaseProgress
from support import alone, by_name, in_loop, play, run_with_restarts

ROUND = Round(0, 0, 0, Kind.CANDIDATES, 0, 1.0, 0, 3, 2, 1, 1, True, 10.0, projections=2)
RESULTS = [np.array([9.0]), np.array([[11, 0.5, -0.25], [np.nan, 7, 7]]), np.array([[12.5, 1, 0]])]
UNITS = [0, 1, 2]
DECAY = f"objective = {{ use = '{problems.__file__}:Decay', floor = 1.0 }}\n"
FIXED = f'{DECAY}strategy = {{ use = "cma", population = 8 }}\n'
SETTING = Setting(3, 'use = "cma"', "Decay", nodes=7, converges=True)


def reply_to_round():
    reply = pb.Report()
    codec.encode_answers(reply, ROUND, UNITS, list(map(ROUND.answer, UNITS, RESULTS)), None)
    return reply


def test_projections_travel_behind_their_losses_and_a_failure_has_none():
    decoded = codec.decode_answers(reply_to_round(), ROUND, UNITS).answers
    assert [each.tolist() for each in decoded] == [[9], [1, np.inf, 0.5, -0.25, 0, 0], [2.5, 1, 0]]
    assert ROUND.table(decoded).tolist() == [[1, np.inf, 2.5]]
    assert ROUND.projection_table(decoded).tolist() == [[0.5, -0.25], [0, 0], [1, 0]]


def test_a_projection_that_is_no_number_fails_its_evaluation_and_a_wrong_count_the_reply():
    reply = reply_to_round()
    reply.projections[-1] = np.nan
    assert codec.decode_answers(reply, ROUND, UNITS).answers[2].tolist() == [np.inf, 0, 0]
    with pytest.raises(ProtocolError, match="too many or too few projections"):
        codec.decode_answers(reply, replace(ROUND, projections=0), UNITS)
    del reply.projections[-1]
    with pytest.raises(ProtocolError, match="too many or too few projections"):
        codec.decode_answers(reply, ROUND, UNITS)


@pytest.mark.parametrize("changes", [{"projections": 2049}, {"kind": Kind.PAIRS}])
def test_a_node_refuses_a_lease_with_projections_that_it_cannot_give(changes):
    codec.encode_lease(update := pb.Update(), replace(ROUND, **changes), UNITS, None)
    with pytest.raises(ProtocolError, match="out of range"):
        codec.decode_lease(update, 0, 0, None)


def test_the_last_bit_of_a_projection_is_no_difference():
    one = np.array([2.5, 0.7, 0.3], np.float32)
    other = np.append(one[:1], np.nextafter(one[1:], np.float32(1)))
    assert answers.distance(ROUND, 2, one.astype(float), other.astype(float)) == 0
    assert answers.relative_error(ROUND, 2, one.astype(float), one * [1, 1, -1]) == pytest.approx(
        0.6 / 2**0.5
    )


@in_loop
async def test_a_node_that_is_ended_keeps_the_projections_that_it_had(tmp_path):
    parts = pieces(ROUND, UNITS, 2, batched=False)
    before, after = (LeaseProgress(1, ROUND, UNITS, parts, b"") for _ in range(2))
    for piece in parts:
        before.store(tmp_path / "results", piece, RESULTS[piece.unit][piece.start : piece.stop], {})
    after.recall(tmp_path / "results")
    assert [each.tolist() for each in after.done.result().answers][1:] == [
        [1, np.inf, 0.5, -0.25, 0, 0],
        [2.5, 1, 0],
    ]


def reasons_for_lies_in_projections():
    liars = Adversary(nodes=3, wakes_at=0, projections=(("negate", 1.0),))
    swarm = trials.swarm_of(SETTING.run_file("generations = 40"), SETTING, liars)
    swarm.run()
    return {name: node["reason"] for name, node in by_name(swarm.result()).items() if node["reason"]}


def test_a_lie_in_the_projections_alone_is_caught_by_comparing_them(monkeypatch):
    reasons = reasons_for_lies_in_projections()
    assert reasons and all(
        name.startswith("liar") and "projections" in text for name, text in reasons.items()
    )
    monkeypatch.setattr(answers, "_projections_apart", lambda *arguments: 0.0)
    assert not reasons_for_lies_in_projections()


def test_only_anchors_measure_the_error_bars(monkeypatch):
    answerers, close = [], Tally.close

    def noting(tally):
        if error_bars.is_its_round(tally.round):
            answerers.extend(answer.member.name for answer in tally.chosen().values())
        return close(tally)

    monkeypatch.setattr(Tally, "close", noting)
    assert play(DECAY, Scenario((Group(nodes=8, workers=4),), evaluation_ms=1000))["best"]["stderr"]
    assert set(answerers) == {"anchor"}


def test_a_swarm_with_a_relay_makes_the_chain_of_one_process():
    groups = Group(name="relay", relay=True), Group(nodes=3, behind="relay"), Group(name="direct", nodes=2)
    result = play(FIXED, Scenario(groups, evaluation_ms=1000))
    assert result["head"] == alone(FIXED)[0] and all(result["best"]["stderr"].values())
    assert all(node["state"] in ("trusted", "anchor") for node in result["nodes"])


def test_restarts_keep_the_projections_and_the_error_bars_are_still_measured():
    text, rng = f"{FIXED}trust = {{ check = false }}", random.Random(0)
    scenario = Scenario((Group(nodes=2, workers=2),), evaluation_ms=5000)
    swarm = VirtualSwarm(RunFile.parse(text), scenario)
    restarts = run_with_restarts(swarm, rng)
    result, undisturbed = swarm.result(), play(text, scenario)
    assert restarts > 20 and (result["head"], result["best"]) == (undisturbed["head"], undisturbed["best"])
    begun = sum(node.seen.begun for node in swarm.nodes.values())
    assert begun == sum(node["evaluations"] for node in undisturbed["nodes"])
