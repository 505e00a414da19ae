"""The one test that runs an earlier release's code beside today's."""

import os
import shutil
import subprocess

import pytest

from support import ROOT, refusal, shorten_roll_call

RELEASE_0_3_0 = "7b51f41"


def test_a_0_3_0_node_is_told_how_to_upgrade_and_then_returns_as_the_same_member(shell, tmp_path_factory):
    old = tmp_path_factory.mktemp("old")
    if not shutil.which("git") or subprocess.call(
        ["git", "archive", "-o", old / "a.zip", RELEASE_0_3_0], cwd=ROOT
    ):
        pytest.skip("it needs the project's git history")
    shutil.unpack_archive(old / "a.zip", old)
    path = os.pathsep.join(str(old / package) for package in ("", "coordinator", "node", "harness", "cli"))
    shutil.unpack_archive(ROOT / "tests/released/0.3.0-folders.zip", shell.folder)
    shell.write("run.toml", (shell.folder / "run.toml").read_text().replace("70", "75"))
    before = shell.node("node")

    shorten_roll_call(shell)
    server = shell.serve("--wait-for", 1)
    invite = shell.invites(server)[0]
    line = refusal(shell.join(invite, "node", PYTHONPATH=path))
    assert "older than the run's" in line and "ask the owner for a new invitation" in line

    shell.join(invite, "node").succeed()
    server.succeed()
    assert [node["name"] for node in shell.status()["nodes"]] == ["anchor", "node"]
    assert "turning nodes away: they run another release" in server.err
    assert "node joined (trusted)" in server.err
    assert shell.node("node")["evaluations"] >= before["evaluations"] > 0
