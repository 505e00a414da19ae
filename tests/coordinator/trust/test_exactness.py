"""Audits of a portable program, in virtual time. A Python objective with the same mark stands in for it."""

import json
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
    def __init__(self, portable=True, jitter=0.0, share=1.0):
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


def finished(folder, name="Valley", lie=None, strategy="", nodes=4, behind=None, seed=0, **keys):
    """A swarm of honest nodes and one that may lie. `keys` are the objective's."""
    (folder / "marked.py").write_text(OBJECTIVE)
    keys = ", ".join(f"{key} = {json.dumps(value)}" for key, value in keys.items())
    text = f"objective = {{ use = 'marked.py:{name}'{keys and ', '}{keys} }}\nstrategy = {{ {strategy} }}\n"
    groups = [Group(name=behind, relay=True)] if behind else []
    groups += Group(nodes=nodes, behind=behind), Group(name="liar", liar=lie and "sleeper", behind=behind)
    scenario = Scenario(tuple(groups), Machine(), seed, evaluation_ms=1000)
    swarm = VirtualSwarm(RunFile.parse(text + "stop = { generations = 40 }", folder), scenario)
    for each, node in swarm.nodes.items():
        if lie and each.startswith("liar"):
            node.liar = lie(node.rng, 0.05)
    swarm.run()
    return swarm


def set_aside(swarm, hub=None):
    return [member.name for member in (hub or swarm.coordinator).folder.store.members() if member.lies]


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


def test_a_relay_sets_its_own_shaver_aside(tmp_path):
    swarm = finished(tmp_path, lie=Shaver, behind="relay")
    (relay,) = swarm._relays.values()
    (caught,) = set_aside(swarm, relay.hub)
    assert caught.startswith("liar") and not set_aside(swarm)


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
