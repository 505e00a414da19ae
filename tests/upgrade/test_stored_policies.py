"""Policies of release 0.3.0, whose outputs were the actions themselves, on inputs that were scaled once or never."""

import json

import pytest

from seedswarm.core.errors import UserError
from seedswarm.runs.in_process import InProcessRun
from seedswarm.storage.seeds_file import SeedsFile
from seedswarm_cli import export
from seedswarm_cli.selection import select
from seedswarm_coordinator.folder import RunFolder
from support import ROOT
from support.staging import Run

PENDULUM = 'use = "gym"\nenv = "Pendulum-v1"\nreport_episodes = 2\nmax_steps = 30'
# The return that release 0.3.0 reported for each.
RETURNS = {"0.3.0-policy.seeds": -224.64863620627386, "0.3.0-policy-normalized.seeds": -234.08009567081405}


def released(name):
    return select(ROOT / "tests/released" / name, None, False, None, {})


@pytest.mark.parametrize("name", RETURNS)
def test_it_has_the_same_return_and_so_has_a_new_run_that_starts_from_its_export(name, tmp_path, capsys):
    export.evaluate(released(name), 1, as_json=True)
    assert json.loads(capsys.readouterr().out)["report"]["return"] == pytest.approx(RETURNS[name], rel=1e-9)
    export.export(released(name), tmp_path / "x.json")
    solo = InProcessRun.of(Run(tmp_path).read(objective=PENDULUM, top='start = "x.json"'))
    assert solo.report()["return"] == pytest.approx(RETURNS[name], rel=1e-9)
    renewed = solo.problem.objective.renewed_scaling(solo.parameters.current(), 0)
    assert renewed[2:] == pytest.approx(solo.parameters.scaling[2:])


def test_its_steps_are_no_start_for_a_new_run(tmp_path):
    top = f"start = {json.dumps(str(ROOT / 'tests/released/0.3.0-policy.seeds'))}"
    with pytest.raises(UserError, match=r"export it as \.json"):
        InProcessRun.of(Run(tmp_path).read(objective=f"{PENDULUM}\nnormalize = false", top=top))


def test_a_later_stage_of_it_keeps_its_meaning(tmp_path, capsys):
    model, run = SeedsFile.read(ROOT / "tests/released/0.3.0-policy.seeds"), Run(tmp_path)
    first = "population = 4\nlearning_rate = 0.2", PENDULUM, 'seed = 1\nname = "plain"'
    with RunFolder.claim(run.path) as folder:
        folder.adopt(run.read(*first))
        folder.store.set_notes(genesis=model.genesis.data.decode())
    run.train(12)
    assert run.amend('use = "cma"', *first[1:]).amendment
    export.evaluate(select(run.path, None, False, None, {}), 1, as_json=True)
    returned = json.loads(capsys.readouterr().out)["report"]["return"]
    assert returned == pytest.approx(RETURNS["0.3.0-policy.seeds"], rel=1e-4)
