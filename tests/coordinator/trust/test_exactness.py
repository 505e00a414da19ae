"""Audits of a portable program, in virtual time. A Python objective with the same mark stands in for it."""

import math

import numpy as np
import pytest

from seedswarm.core.rounds.kinds import Kind
from seedswarm.core.rounds.round import Round
from seedswarm.runs.runfile import RunFile
from seedswarm_coordinator.trust.answers import are_same
from seedswarm_harness import Liar
from seedswarm_harness.scenario import Group, Machine, Scenario
from seedswarm_harness.virtual.swarm import VirtualSwarm
from support import by_name

OBJECTIVE = """
import random
from seedswarm.objectives.compare import PORTABLE
from seedswarm_harness.virtual import problems

class Marked:
    def __init__(self, portable, jitter, share):
        super().__init__(floor=1.0)
        self._marks, self._jitter, self._share = {PORTABLE: "00" * 8} if portable else {}, jitter, share
        self._clock = random.Random(0)

    def digests(self):
        return self._marks

    def factor(self):
        return 1 + self._jitter * self._clock.random() * (self._clock.random() < self._share)

class Valley(Marked, problems.Valley):
    def loss(self, params, sample):
        return super().loss(params, sample) * self.factor()

class Decay(Marked, problems.Decay):
    def residuals(self, params, sample):
        return super().residuals(params, sample) * self.factor()
"""


class Shaver(Liar):
    """Takes the last bit off each loss, in the precision in which that travels."""

    def lie(self, round, unit, honest):
        if unit < round.parents:
            return np.nextafter(honest, -math.inf)
        losses = round.plain(unit, honest)
        losses[:] = np.nextafter(losses.astype(float if round.kind.is_precise else np.float32), -math.inf)
        return honest


class LateShaver(Shaver):
    def lie(self, round, unit, honest):
        return super().lie(round, unit, honest) if self.trusted else honest


def finished(
    folder, name="Valley", lie=None, portable=True, jitter=0.0, share=1.0, strategy="", nodes=4, seed=0
):
    (folder / "marked.py").write_text(OBJECTIVE)
    keys = f"use = 'marked.py:{name}', portable = {str(portable).lower()}, jitter = {jitter}, share = {share}"
    text = f"objective = {{ {keys} }}\nstrategy = {{ {strategy} }}\nstop = {{ generations = 40 }}\n"
    groups = Group(nodes=nodes), Group(name="liar", liar="sleeper" if lie else None)
    scenario = Scenario(groups, Machine(), seed, evaluation_ms=1000)
    swarm = VirtualSwarm(RunFile.parse(text, folder), scenario)
    for each, node in swarm.nodes.items():
        if lie and each.startswith("liar"):
            node.liar = lie(node.rng, 0.05)
    swarm.run()
    return swarm


def set_aside(swarm):
    return [member.name for member in swarm.coordinator.folder.store.members() if member.lies]


def states(swarm):
    return {node["state"] for name, node in by_name(swarm.result()).items() if name != "anchor"}


@pytest.mark.parametrize("lie", [Shaver, LateShaver])
@pytest.mark.parametrize(
    ("name", "strategy", "nodes"),
    [("Valley", "", 4), ("Valley", "", 1), ("Decay", "", 4), ("Valley", "use = 'gradient'", 4)],
)
def test_a_node_that_shaves_one_bit_is_set_aside_only_if_the_program_is_portable(
    tmp_path, lie, name, strategy, nodes
):
    keys = {"lie": lie, "strategy": strategy, "nodes": nodes}
    (caught,) = set_aside(finished(tmp_path, name, **keys))
    assert caught.startswith("liar")
    assert not set_aside(finished(tmp_path, name, portable=False, **keys))


@pytest.mark.parametrize(("jitter", "share"), [(1e-12, 1.0), (1e-7, 1.0), (1e-12, 0.2)])
@pytest.mark.parametrize("name", ["Valley", "Decay"])
def test_honest_nodes_are_trusted_if_a_portable_program_does_not_repeat(tmp_path, name, jitter, share):
    swarm = finished(tmp_path, name, jitter=jitter, share=share)
    assert not set_aside(swarm) and states(swarm) == {"trusted"}


def test_exact_audits_cost_an_honest_swarm_nothing(tmp_path):
    def evaluations(portable):
        return [node["evaluations"] for node in finished(tmp_path, portable=portable).result()["nodes"]]

    assert evaluations(True) == evaluations(False)


def test_projections_may_differ_by_their_rounding_and_no_more():
    round = Round(0, 0, 0, Kind.PAIRS, 0, 0.01, 0, 8, 1, 1, 2, False, 10.0, projections=2)
    answer = np.array([0.5, -0.5, 0.25, 1e-17, 0.125, -0.75])
    assert are_same(round, 2, answer, answer + np.array([0, 0, 2.0**-25, 1e-16, 0, 0]))
    assert not are_same(round, 2, answer, answer + np.array([0, 0, 1e-6, 0, 0, 0]))
    assert not are_same(round, 2, answer, answer + np.array([2.0**-24, 0, 0, 0, 0, 0]))
