"""Whole runs, by tabs in a real browser beside a native node."""

import shlex
import shutil
import subprocess
import sys

import numpy as np
import pytest

from benchmarks.shared.commands import wait_for
from support import ROOT
from support.registered import REGISTER, paying

# In a browser, its start differs in the last bit, and so may all that comes from `exp`.
DECAY = {
    "decay.py": """
import time
import numpy as np
from curves import decay

class Decay:
    local = ("data",)
    def __init__(self, data):
        self.times, self.seen = np.loadtxt(data, unpack=True)
    def initial(self, seed):
        return np.array([1.0, 1.0, 0.0]) * (1 + 2e-16 * (np.intp(0).itemsize == 4))
    def bounds(self):
        return -np.logspace(0.1, 1.3, 3), np.exp(np.linspace(1.7, 3.1, 3))
    def loss(self, params, sample):
        time.sleep(0.02)
        return np.sum((decay(self.times, *params) - self.seen) ** 2)
    def report(self, params):
        import scipy
        return {"rate": params[1]}
""",
    "curves.py": "from numpy import exp\n\ndef decay(t, size, rate, floor):\n    return size * exp(-rate * t) + floor",
    "seen.txt": "".join(f"{t / 4} {3 * np.exp(-0.7 * t / 4) + 0.5 + 0.01 * (-1) ** t}\n" for t in range(30)),
}
# Gymnasium needs the installed `cloudpickle`.
REGISTERED = {"own/register.py": REGISTER.replace("paying", "cloudpickle"), "own/cloudpickle.py": paying(1)}
WAITING = "dimensions = 30, wait = 0.01"
# An objective, a strategy, and whether evaluations are so slow that a tab gets its share beside a native node.
RUNS = {
    "default": ('"decay.py:Decay", data = "seen.txt"', "", True),
    "gradient": (f'"sphere", noise = 0.01, {WAITING}', 'use = "gradient"', True),
    "vote": (f'"rosenbrock", {WAITING}', 'use = "vote", population = 16', True),
    "subspace": (f'"ellipsoid", {WAITING}', 'use = "subspace"', True),
    "snake": (f'"ackley", {WAITING}', 'use = "snake"', True),
    "gym": ('"gym", env = "CartPole-v1"', "", False),
    "register": ('"gym", env = "Paying-v0", register = "own/register.py"', "", False),
    "digits": ('"classify", dataset = "digits"', 'use = "gradient", noise = "rank-one"', False),
}
pytestmark = pytest.mark.slow


def finish_together(shell, owner, browser, text, is_shared=True):
    """Have two tabs and a native node work until all are trusted, and then for some generations more."""
    shell.write("run.toml", f"stop = {{ converged = false }}\n{text}")
    server = owner.serve("--wait-for", 3)
    tabs = [owner.tab(browser).start(name) for name in ("left", "right")]
    _, _, invite, *own_copies = next(shlex.split(line) for line in server.out.splitlines() if "ssw1" in line)
    node = shell.join(invite, "native", *own_copies)
    for tab in tabs:
        tab.evaluate_more()
    names = ("left", "right", "native")
    wait_for(
        lambda: all(
            each["state"] == "trusted" and each["checked"] >= is_shared for each in map(shell.node, names)
        )
    )

    owner.stop()
    last = shell.status()["generation"] + 5
    shell.write("run.toml", f"stop = {{ generations = {last} }}\n{text}")
    owner.serve("--wait-for", 3).succeed()

    status = shell.status()
    assert status["digest"] in node.succeed() and status["generation"] == last
    for tab in tabs:
        assert (tab.reach("finished").digest, tab.errors) == (status["digest"], [])
    for member in map(shell.node, names):
        assert (member["state"], member["digest"]) == ("trusted", status["digest"])
    assert "set aside" not in server.err + owner.server.err


@pytest.mark.parametrize(
    ("browser", "run"),
    [
        *(("chromium", run) for run in ("default", "gradient", "vote", "subspace", "snake")),
        *(("chromium", run) for run in ("gym", "register", "digits")),
        ("firefox", "default"),
    ],
    indirect=["browser"],
)
def test_two_tabs_and_a_native_node_end_trusted_and_on_one_digest(shell, owner, browser, run):
    (shell.folder / "own").mkdir()
    for name, text in (DECAY | REGISTERED).items():
        shell.write(name, text)
    objective, strategy, is_shared = RUNS[run]
    text = f"objective = {{ use = {objective} }}\nstrategy = {{ {strategy} }}"
    finish_together(shell, owner, browser, text, is_shared)


@pytest.mark.timeout(900)
@pytest.mark.parametrize("browser", ["chromium", "firefox"], indirect=True)
def test_they_do_so_on_epanet_where_audits_allow_no_difference(shell, owner, browser):
    shutil.copytree(ROOT / "examples/water_network", shell.folder, dirs_exist_ok=True)
    subprocess.run([sys.executable, shell.folder / "build.py"], check=True)
    finish_together(shell, owner, browser, (shell.folder / "water_network.toml").read_text())
