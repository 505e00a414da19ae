"""A report that fails, and the report on which an amended run ends."""

import pytest

from seedswarm.runs.runfile import RunFile
from seedswarm_cli.output import summaries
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
