"""Who is leased what, told as transcripts: no streams, and the test holds the clock."""

import random
from collections import Counter

import numpy as np
import pytest

from seedswarm.core.rounds.kinds import Kind
from seedswarm.core.rounds.round import Round, Work
from seedswarm.core.wire.trust_settings import Trust
from seedswarm_coordinator.scheduling.dispatcher import Dispatcher
from seedswarm_coordinator.trust.judge import Judge
from seedswarm_coordinator.trust.members import Member, Standing

PARENTS, PROBES = 2, 60


class Bench:
    """Each node is given as its standing and the seconds that it takes over an evaluation."""

    def __init__(self, trust=None, **nodes):
        self.dispatcher = Dispatcher(Judge(trust or Trust(check=False)), random.Random(0))
        self.now, self.generation, self.seconds, self.nodes = 0.0, 0, {}, {}
        for name, (standing, self.seconds[name]) in nodes.items():
            self.nodes[name] = self.dispatcher.join(
                Member(name, name, "", standing, confirmations=0), 1, 0.01
            )
            self.dispatcher.set_available(self.nodes[name], True)

    def begin(self):
        self.dispatcher.begin(
            Round(0, self.generation, 0, Kind.PAIRS, 0, 0.01, 0, PROBES, 1, 1, 2, False, 9.0)
        )
        self.generation += 1

    def play(self, claimed=None):
        """Runs one round, and returns how many units each node answered."""
        self.begin()
        dispatcher, out, answered = self.dispatcher, {}, Counter()
        while not dispatcher.done:
            for lease in dispatcher.assign(self.now):
                out[lease] = self.now + 0.01 + lease.cost * self.seconds[lease.node.member.name]
            dispatcher.check()
            self.now = min(dispatcher.deadline, *out.values(), np.inf)
            assert self.now < np.inf, "the round has stalled"
            for lease in [lease for lease, end in out.items() if end <= self.now]:
                took = out.pop(lease) - lease.issued
                busy = took if claimed is None else claimed
                dispatcher.settle(lease, Work(list(map(truth, lease.units)), busy), self.now)
                answered[lease.node.member.name] += len(lease.units)
            dispatcher.take_news()
        assert [each.tolist() for each in dispatcher.tally.close()] == [
            truth(unit).tolist() for unit in range(PARENTS + PROBES)
        ]
        dispatcher.end()
        return answered


def truth(unit):
    return np.array([9.0] if unit < PARENTS else [unit / 64, -unit / 64])


@pytest.mark.parametrize("claimed", [None, 0.0, 1e30])
def test_work_follows_the_speed_that_the_hub_saw_whatever_nodes_claim(claimed):
    bench = Bench(fast=(Standing.TRUSTED, 0.1), slow=(Standing.TRUSTED, 0.3))
    *_, answered = (bench.play(claimed) for _ in range(4))
    assert answered.total() == PARENTS + PROBES
    assert answered["fast"] / answered["slow"] == pytest.approx(3, rel=0.15)


def test_the_units_of_a_frozen_node_go_to_another_and_it_is_then_passed_over():
    bench = Bench(one=(Standing.TRUSTED, 0.1), other=(Standing.TRUSTED, 0.1), frozen=(Standing.TRUSTED, 0.1))
    bench.play()
    bench.seconds["frozen"], times = np.inf, []
    for _ in range(4):
        began = bench.now
        bench.play()
        times.append(bench.now - began)
    alone = (2 * PROBES + PARENTS) * 0.1 / 2
    assert times[0] < 1.5 * alone
    assert times[-1] < 1.05 * alone


def test_a_node_that_has_missed_a_lease_gets_no_allowance_for_wobble():
    def allowed(misses):
        bench = Bench(one=(Standing.TRUSTED, 0.1), other=(Standing.TRUSTED, 0.1))
        bench.play()
        for node in bench.nodes.values():
            node.pace.wobble = 0.25
        bench.nodes["other"].pace.misses = misses
        bench.begin()
        (lease,) = [each for each in bench.dispatcher.assign(bench.now) if each.node.member.name == "other"]
        return (lease.due - lease.issued) / lease.expected

    assert allowed(misses=1) < 1.25 < 1.5 < allowed(misses=0)


def test_the_units_of_a_node_that_leaves_are_leased_again_at_once():
    bench = Bench(stays=(Standing.TRUSTED, 0.1), leaves=(Standing.TRUSTED, 0.1))
    bench.begin()
    (lease,) = [lease for lease in bench.dispatcher.assign(0.0) if lease.node is bench.nodes["leaves"]]
    assert set(lease.units).isdisjoint(bench.dispatcher.backlog.for_anyone)
    bench.dispatcher.leave(lease.node)
    assert set(lease.units) <= set(bench.dispatcher.backlog.for_anyone)


def test_a_newcomer_sits_copies_of_an_anchors_units_and_no_round_waits_for_it():
    nodes = {"anchor": (Standing.ANCHOR, 0.1), "new": (Standing.PROBATION, np.inf)}
    bench = Bench(Trust(), **nodes)
    bench.begin()
    anchors, exam = bench.dispatcher.assign(0.0)
    assert (exam.node.member.name, exam.trial, exam.awaited) == ("new", True, [])
    assert set(exam.units) <= set(anchors.units)
    assert Bench(Trust(), **nodes).play() == {"anchor": PARENTS + PROBES}


def test_a_newcomer_that_matches_is_put_to_work_in_the_same_round():
    bench = Bench(Trust(), anchor=(Standing.ANCHOR, 0.1), new=(Standing.PROBATION, 0.1))
    assert bench.play()["new"] > PROBES / 3
    assert bench.nodes["new"].member.standing is Standing.TRUSTED
