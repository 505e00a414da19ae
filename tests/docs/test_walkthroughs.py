"""Follows docs/walkthroughs.md as it is written, with real processes."""

import json
import re
import shutil
import sys

import pytest
from test_manual import commands

from benchmarks.shared.commands import wait_for
from seedswarm_cli.own_commit import own_commit
from support import ROOT

SECTIONS = (ROOT / "docs/walkthroughs.md").read_text(encoding="utf-8").split("\n## ")


def follow(shell, title):
    """Write a walk-through's files and run its commands. Returns what each printed."""
    (section,) = [each for each in SECTIONS if each.startswith(title)]
    for text, name in re.findall(r"```(?:python|toml|text)\n(# (\S+)\n.*?)```", section, re.DOTALL):
        shell.write(name, text.replace("python3", "python") if sys.platform == "win32" else text)
    invite, server, printed = None, None, {}
    for name, *words in commands(section):
        if name == "serve":
            server = shell.start(name, *words, "--listen", shell.address, "--page", "127.0.0.1:0")
            (invite,) = shell.invites(server)
            wait_for(lambda server=server: shell.status()["nodes"] and "waiting," in shell.status()["reason"])
            continue
        if name == "invite" and not own_commit():
            words[-1] += "@v1"
        printed[name] = shell.start(name, *(invite if word == "INVITE" else word for word in words)).succeed(
            900
        )
        if name == "invite":
            invite = re.search(r"ssw1\w+", printed[name])[0]
        if name == "join":
            assert re.search(r"digest +(\w{64})", server.succeed())[1] in printed[name]
    return printed


def test_calibrating_a_simulator(shell):
    follow(shell, "Calibrate")
    best = json.loads((shell.folder / "best.json").read_text())
    shown = re.findall(r"^  (\w+) +([\d.]+) +\+/- ([\d.]+)$", SECTIONS[1], re.MULTILINE)
    assert len(shown) == 2
    for name, value, error in shown:
        assert best[name] == pytest.approx(float(value), rel=1e-4)
        assert best["stderr"][name] == pytest.approx(float(error), rel=0.05)


def test_training_a_policy(shell):
    printed = follow(shell, "Train")
    assert "Teach a cart to balance a pole." in printed["invite"]
    assert float(re.search(r"report: return +([\d.]+)", printed["evaluate"])[1]) > 475
    assert json.loads((shell.folder / "policy.json").read_text())["layers"]


@pytest.mark.slow
def test_tuning_a_language_model(shell):
    """It stops early. `scripts/bench lm-reward` runs the example to its end."""
    shutil.copytree(ROOT / "examples/lm", shell.folder, dirs_exist_ok=True)
    text = (shell.folder / "reviews.toml").read_text()
    shell.write("reviews.toml", re.sub(r"generations = \d+", "generations = 2", text))
    printed = follow(shell, "Tune")
    before = shell.json("evaluate", "run", "--at", 0, "--samples", 1)["report"]["reward"]
    assert float(re.search(r"report: reward +([\d.]+)", printed["evaluate"])[1]) > before + 0.1
    assert "good or bad?" in printed["evaluate"]
    assert {"config.json", "model.safetensors", "tokenizer.json"} <= {
        path.name for path in (shell.folder / "tuned").iterdir()
    }
