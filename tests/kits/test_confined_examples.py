"""Each example, and some libraries that ask much of the system, work through a kit in a sandbox."""

import re
import shutil

import pytest

from seedswarm.runs.runfile import RunFile
from support import ROOT, alone, run_text
from support.sandboxes import anchor_with_kit, needs_sandbox

pytestmark = needs_sandbox

QUICK = "catchment", "transistor"
# These two must first be installed or built, which their own tests do.
EXAMPLES = [
    pytest.param(path, id=path.stem, marks=[] if path.stem in QUICK else [pytest.mark.slow])
    for path in sorted((ROOT / "examples").rglob("*.toml"))
    if "[objective]" in (text := path.read_text("utf-8")) and path.stem != "charges" and ".wasm" not in text
]
LIBRARIES = {
    "DataLoader": """
import torch
from torch.utils.data import DataLoader, TensorDataset

def total():
    batches = DataLoader(TensorDataset(torch.arange(64.0)), batch_size=8, num_workers=2)
    return sum(float(batch.sum()) for (batch,) in batches)
""",
    "joblib": """
from joblib import Parallel, delayed

def total():
    return sum(Parallel(n_jobs=2)(delayed(abs)(number) for number in range(64)))
""",
}
OBJECTIVE = """
class Fit:
    def initial(self, seed):
        return [1.0, 2.0]

    def loss(self, params, sample):
        return float(params @ params) + total()
"""


def run_confined(shell):
    packing = shell.start("pack", "run.toml")
    assert "tried in a volunteer's sandbox" in packing.succeed(900) and "is confined" not in packing.err
    server, node = anchor_with_kit(shell)
    node.succeed(1200)
    server.succeed()
    assert "Its code runs in a sandbox" in node.err and "is confined, and" not in node.err
    status = shell.status()
    assert status["state"] == "finished" and not status["report_error"]
    return status


@pytest.mark.timeout(1800)
@pytest.mark.parametrize("path", EXAMPLES)
def test_an_example_runs_confined(shell, path):
    if path.stem.startswith("fashion") and not RunFile.read(path).local.named("data").path().exists():
        pytest.skip("needs Debian's dataset-fashion-mnist")
    if path.stem == "transistor" and not shutil.which("ngspice"):
        pytest.skip("needs ngspice")
    shutil.copytree(path.parent, shell.folder, dirs_exist_ok=True)
    unstopped = re.sub(r"\[stop\][^\[]*", "", path.read_text("utf-8"))
    shell.write("run.toml", f"{unstopped}\n[stop]\ngenerations = 1\n")
    assert run_confined(shell)["failures"] == 0
    if "causal_lm" in unstopped:
        shell.start("export", "node", "-o", "tuned/").succeed(600)
        assert (shell.folder / "tuned/model.safetensors").stat().st_size > 10**8


@pytest.mark.parametrize("library", ["DataLoader", pytest.param("joblib", marks=pytest.mark.slow)])
def test_a_library_with_processes_of_its_own_runs_confined(shell, library):
    shell.write("fit.py", LIBRARIES[library] + OBJECTIVE)
    shell.write("run.toml", run_text(2, "population = 2", 'use = "fit.py:Fit"'))
    status = run_confined(shell)
    shell.write("fit.py", f"total = lambda: 2016\n{OBJECTIVE}")
    assert status["digest"] == alone((shell.folder / "run.toml").read_text(), shell.folder)[1]


@pytest.mark.slow
def test_a_kits_module_with_an_installed_packages_name_runs_confined_and_in_spawned_processes(shell):
    pooled = """
import multiprocessing, numba

def total():
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        return pool.apply(numba.answer)
"""
    (shell.folder / "code").mkdir()
    shell.write("code/numba.py", "def answer():\n    return 42\n")
    shell.write("code/fit.py", pooled + OBJECTIVE)
    strategy = 'strategy = { use = "gradient", population = 2 }'
    shell.write("run.toml", f'objective.use = "code/fit.py:Fit"\n{strategy}\nstop.generations = 1\n')
    status = run_confined(shell)
    assert status["failures"] == 0 and 42 < status["loss"] < 50
