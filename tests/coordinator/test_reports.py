"""A report that fails, the residuals that are kept, and the report on which an amended run ends."""

import pytest

from seedswarm.runs.runfile import RunFile
from seedswarm_cli.output import summaries
from seedswarm_coordinator.folder import RunFolder
from seedswarm_harness.scenario import Group, Scenario
from seedswarm_harness.virtual.swarm import VirtualSwarm
from support import run_text

OWN = """
import pathlib

class Own:
    def __init__(self, label="first"):
        self.label = label

    def initial(self, seed):
        return [1.0] * 3

    def %s

    def report(self, params):
        assert not pathlib.Path(__file__).with_name("fail").exists(), "no disk"
        return {self.label: params[0]} if self.label else {}
"""
LOSS, COMPARE = "loss(self, p, sample): return p @ p", "compare(self, a, b, sample): return a @ a - b @ b"
RESIDUALS = "residuals(self, p, sample): return p"


def test_status_tells_of_a_report_that_fails_and_of_its_recovery(tmp_path, capsys):
    (tmp_path / "own.py").write_text(OWN % LOSS)
    run = RunFile.parse(run_text(None, "population = 4", 'use = "own.py:Own"'), tmp_path)
    swarm = VirtualSwarm(run, Scenario((Group(nodes=1),), evaluation_ms=100))
    swarm.coordinator.core.reports.begin()
    swarm.run(until=6)
    (tmp_path / "fail").touch()
    swarm.run(until=14)
    failing = swarm.result()
    at, failed_at = failing["report_generation"], failing["report_error_generation"]
    assert 0 < at < failed_at and "no disk" in failing["report_error"]
    summaries.show(failing, as_json=False)
    printed = capsys.readouterr().out
    assert f"report at {at}: first" in printed and f"no report at {failed_at}  " in printed
    (tmp_path / "fail").unlink()
    swarm.run(until=40)
    assert swarm.result()["report_error"] is None and swarm.result()["report_generation"] > failed_at


def test_worse_residuals_do_not_replace_the_best_after_a_restart(tmp_path):
    (tmp_path / "own.py").write_text(OWN % RESIDUALS)
    run = RunFile.parse(run_text(None, "population = 4", 'use = "own.py:Own"'), tmp_path)
    with RunFolder.claim(tmp_path / "run") as folder:
        swarm = VirtualSwarm(run, Scenario((Group(nodes=1),), evaluation_ms=100), folder)
        swarm.run(until=3)
        swarm.coordinator.crash(silently=False)
        folder.store.set_notes(residuals=(best := {"generation": 0, "loss": 1e-30, "values": [1e-15]}))
        swarm.coordinator.start()
        swarm.coordinator.core.reports.begin()
        swarm.run(until=20)
        assert swarm.result()["report_generation"] and folder.store.note("residuals") == best


@pytest.mark.slow
def test_the_residuals_of_an_amended_objective_replace_better_ones_of_the_old(shell):
    losses = []
    for generations, shift in (2, 0), (4, 100):
        shell.write("own.py", OWN % f"{RESIDUALS} + {shift}")
        shell.write("run.toml", run_text(generations, "population = 4", 'use = "own.py:Own"'))
        shell.serve(*["--amend"] if shift else []).succeed()
        with RunFolder.claim(shell.folder / "run") as folder:
            losses.append(folder.store.note("residuals")["loss"])
    assert losses[0] < 10 < 10_000 < losses[1]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("method", "strategy", "label"),
    [(COMPARE, 'use = "spsa"', "second"), (LOSS, "population = 4", "")],
    ids=["only compares", "has no report"],
)
def test_a_run_that_ends_at_its_amendment_ends_on_the_new_stages_report(shell, method, strategy, label):
    shell.write("own.py", OWN % method)
    shell.write("run.toml", run_text(2, strategy, 'use = "own.py:Own"'))
    assert "first" in shell.json("simulate", "run.toml", "--virtual", "--dir", "run", "--nodes", 0)["report"]
    shell.write("run.toml", run_text(2, strategy, f'use = "own.py:Own", label = "{label}"'))
    shell.serve("--amend").succeed()
    report = shell.status()["report"]
    assert "first" not in report and (label in report if label else not report)
