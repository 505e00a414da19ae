"""Candidates that are evaluated together must have the losses of the same candidates written out."""

import numpy as np
import pytest

from seedswarm.core.errors import UserError
from seedswarm.objectives.loading import inspect_objective
from seedswarm.runs.building import build
from seedswarm.runs.in_process import InProcessRun
from seedswarm.runs.runfile import RunFile
from seedswarm_harness.scenario import Group, Scenario
from seedswarm_harness.virtual.swarm import VirtualSwarm
from support import ROOT, alone, events, run_text
from support.batches import together_and_written

DIGITS = 'use = "classify", dataset = "digits"'
PLANTS = 'use = "regress", data = "plants.csv", target = "harvest", ignore = ["plot"]'


@pytest.mark.parametrize("keys", [DIGITS, DIGITS + ", hidden = []", PLANTS + ", hidden = [9, 5]"])
def test_a_built_in_network_gives_the_losses_of_written_candidates(keys):
    run = RunFile.parse(run_text(objective=keys), ROOT / "examples")
    np.testing.assert_allclose(*together_and_written(build(run.proposal, run.local)), rtol=2e-5)


class Shaped:
    def initial(self, seed):
        return np.r_[np.full(6, 200.0), np.zeros(2), np.full(4, -3.0), np.full(2, 30.0)]

    def shapes(self):
        return [(2, 3), (2,), (1, 2, 2), (), ()]

    def loss(self, params, sample):
        return float(params @ params)


def test_each_tensor_has_its_own_scale_and_one_of_zeros_the_usual_one():
    layout = inspect_objective(Shaped(), 1, [], {}).description.layout
    assert layout.tensors() == ((2, 3, 200), (1, 2, 30), (1, 4, 3), (1, 1, 30), (1, 1, 30))


@pytest.mark.parametrize("shapes", [[(3, 3)], [(-2, -7)], "text", None])
def test_shapes_that_do_not_hold_the_parameters_are_refused_for_rank_one_alone(shapes):
    objective = Shaped()
    objective.shapes = lambda: shapes
    description = inspect_objective(objective, 1, [], {}).description
    assert RunFile.parse(run_text()).genesis(description).contents.description.layout is None
    with pytest.raises(UserError, match=r"needs an objective whose `shapes\(\)` .* its 14 parameters"):
        RunFile.parse(run_text(strategy='noise = "rank-one"')).genesis(description)


@pytest.mark.parametrize(
    "strategy",
    [
        'use = "gradient"',
        'probes = "backprop"',
        'use = "vote", population = 32',
        'use = "subspace", dimensions = 64, population = 128',
    ],
)
def test_strategies_learn_digits_with_it(strategy):
    run = RunFile.parse(run_text(60, f'{strategy}, noise = "rank-one"', DIGITS))
    solo = InProcessRun.of(run).run(run.stop)
    report = solo.problem.objective.report
    assert report(solo.parameters.current())["accuracy"] > report(solo.problem.space.start)["accuracy"] + 0.25


def test_a_swarm_makes_the_chain_of_one_process():
    text = run_text(12, 'noise = "rank-one"', DIGITS)
    swarm = VirtualSwarm(RunFile.parse(text), Scenario((Group(nodes=2),)))
    assert swarm.run(1e5)
    result = swarm.result()
    assert {(result["head"], node["digest"]) for node in result["nodes"]} == {alone(text)}
    assert not any("hardly differs" in line for line in events(swarm))


def test_the_owner_is_told_when_candidates_tie(tmp_path):
    (tmp_path / "flat.py").write_text(
        "class Flat:\n    def initial(self, seed): return [0.0] * 9\n    def loss(self, params, sample): return 1"
    )
    run = RunFile.parse(run_text(5, "population = 32", 'use = "flat.py:Flat"'), tmp_path)
    swarm = VirtualSwarm(run, Scenario((Group(nodes=1),)))
    assert swarm.run(1e5)
    assert sum("hardly differs" in line for line in events(swarm)) == 1
