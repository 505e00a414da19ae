"""Installs seedswarm outside the checkout, as users do. This downloads the dependencies four times.

Another Python is taken from SEEDSWARM_OTHER_PYTHON, or else is `python3.13` on the PATH.
"""

import os
import re
import shutil
import signal
import subprocess
import sys
import tomllib
import urllib.request

import pytest

from benchmarks.shared.commands import Command, free_address, wait_for
from benchmarks.shared.tab_driver import Tab
from support import ROOT, run_text
from support.pages import launched

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("release"), pytest.mark.timeout(900)]
ENV = {key: value for key, value in os.environ.items() if key != "PYTHONPATH"}


class Installed:
    def __init__(self, folder, python, *packages):
        self.folder, self._program = folder, folder / "env/bin/seedswarm"
        subprocess.run([python, "-m", "venv", folder / "env"], check=True)
        install = folder / "env/bin/python", "-m", "pip", "install", "--quiet", "--no-compile", *packages
        subprocess.run(install, check=True, env=ENV)

    def start(self, *words):
        return Command([self._program, *words], self.folder, self.folder / words[0], ENV)

    def train(self):
        """The main job, with its page. Returns the digest."""
        self.start("init").succeed()
        command, opener = (
            self.start("simulate", "run.toml", "--dir", "run", "--page", address := free_address()),
            urllib.request.build_opener(urllib.request.ProxyHandler({})),
        )
        wait_for(lambda: "watch the run" in command.err or command.process.poll() is not None)
        for path, mark in {
            "": b"Leaderboard",
            "charts.js": b"Plotly",
            "plotly.js": b"plotly",
            "metrics": b"seedswarm_state",
        }.items():
            with opener.open(f"http://{address}/{path}") as response:
                assert mark in response.read()
        digest = re.search(r"digest +(\w{64})", command.succeed())[1]
        self.start("export", "run", "-o", "model.seeds").succeed()
        return digest

    def replay(self, other):
        words = str(other.folder / "model.seeds"), "--objective", f"{other.folder}/objective.py:Curve"
        return re.search(r"digest +(\w{64})", self.start("verify", *words).succeed())[1]


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheel")
    subprocess.run(
        [sys.executable, "-m", "pip", "wheel", "--quiet", "--no-deps", "-w", folder, ROOT],
        check=True,
        env=ENV,
    )
    return next(folder.glob("*.whl"))


@pytest.fixture(scope="module")
def made(wheel, tmp_path_factory):
    installed = Installed(tmp_path_factory.mktemp("made"), sys.executable, wheel)
    return installed, installed.train()


def test_a_browser_helps_a_run_that_the_wheel_serves(made, tmp_path, monkeypatch):
    installed, _ = made
    monkeypatch.setitem(ENV, "XDG_CACHE_HOME", str(tmp_path))
    (installed.folder / "tabs.toml").write_text(run_text(40, objective="dimensions = 40, wait = 0.01"))
    places = "--listen", free_address(), "--page", free_address()
    server = installed.start("serve", "tabs.toml", "--browser", "--wait-for", "1", *places)
    try:
        wait_for(lambda: "/join#" in server.out or server.process.poll() is not None)
        assert "fetching Python for browsers" in server.err
        with launched("chromium") as browser:
            link = installed.start("invite", "runs/tabs", "--link").succeed().strip()
            tab = Tab(browser.new_context(), link).start().reach("finished")
            assert tab.evaluations and len(tab.digest) == 64 and tab.digest in server.succeed()
    finally:
        server.kill()


def test_another_python_installs_from_git_and_each_replays_the_others_model(made, tmp_path):
    python = shutil.which(os.environ.get("SEEDSWARM_OTHER_PYTHON", "python3.13"))
    if not python or subprocess.run([python, "-c", ""], capture_output=True).returncode:
        pytest.skip("needs another Python")
    (first, digest), other = made, Installed(tmp_path, python, f"seedswarm @ git+{ROOT.as_uri()}")
    assert other.train() == first.replay(other)
    assert other.replay(first) == digest


def test_the_oldest_numpy_and_numba_replay_the_same_bits(made, wheel, tmp_path):
    needs = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"]
    oldest = [need.replace(">=", "==") for need in needs if need.startswith(("numpy", "numba"))]
    (first, digest), old = made, Installed(tmp_path, sys.executable, wheel, *oldest)
    assert old.replay(first) == digest
    assert old.train() == first.replay(old)


@pytest.mark.skipif(not shutil.which("uv"), reason="needs uv on the PATH")
def test_the_invitations_uv_line_works_in_an_empty_home(shell):
    shell.write("run.toml", run_text(10, top='description = "For science"'))
    server = shell.serve("--wait-for", 1)
    shell.invites(server)
    note = shell.run("invite", "run", "--message", "--from", ROOT.as_uri())
    line = next(line for line in note.splitlines() if "uv tool install" in line)
    (home := shell.folder / "empty home").mkdir()
    # With these two at hand, the line fetches only packages.
    (tools := shell.folder / "tools").mkdir()
    (tools / "uv").symlink_to(shutil.which("uv"))
    (tools / "python3").symlink_to(os.path.realpath(sys.executable))
    env = {key: value for key, value in ENV.items() if not key.startswith(("XDG_", "VIRTUAL_ENV"))}
    env |= {"HOME": str(home), "PATH": f"{tools}:{os.defpath}", "UV_PYTHON_DOWNLOADS": "never"}
    node = Command(["sh", "-c", line], home, shell.folder / "pasted", env)
    try:
        node.succeed(800)
    finally:
        node.signal_all(signal.SIGKILL)
    server.succeed()
    assert shell.status()["digest"] in node.out and "Its owner says: For science" in node.err
    assert (home / ".local/bin/seedswarm").exists()
