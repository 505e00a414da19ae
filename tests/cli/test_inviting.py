import json
import shlex
import shutil
import subprocess
import sys
from dataclasses import replace

import pytest

from benchmarks.shared import histories
from seedswarm.core.errors import UserError
from seedswarm.runs.runfile import RunFile
from seedswarm_cli import invitation
from seedswarm_cli.output import shells
from seedswarm_coordinator.folder import RunFolder
from support import ROOT


@pytest.fixture(autouse=True)
def commit(monkeypatch):
    monkeypatch.setattr(invitation, "own_commit", lambda: "c0de")


def message(tmp_path, example, source, kit=None):
    run = replace(RunFile.read(ROOT / "examples" / example), description="For science")
    histories.solve(tmp_path / "run", run, 0)
    with RunFolder.visit(tmp_path / "run") as folder:
        invite = folder.invite("public", ["127.0.0.1:7447"])
        text = invitation.message(folder, invite, invitation.check_source(source), kit)
    return text.replace(invite.encode(), "INVITE")


def note(*arguments):
    return [line.strip() for line in message(*arguments).splitlines() if line[:1] == " "]


@pytest.mark.parametrize(
    ("source", "package"),
    [
        ("https://example.org/swarm.git", "seedswarm[digits] @ git+https://example.org/swarm.git@c0de"),
        ("git@example.org:lab/swarm.git", "seedswarm[digits] @ git+ssh://git@example.org/lab/swarm.git@c0de"),
        ("https://example.org/s.whl", "seedswarm[digits] @ https://example.org/s.whl"),
        ("C:\\dist\\s.whl", "./s.whl[digits]"),
    ],
)
def test_the_note_installs_from_what_the_owner_names_with_the_runs_extra(tmp_path, source, package):
    uv, windows_uv, _, sh, join, _, powershell, _ = note(tmp_path, "digits.toml", source)
    assert shlex.split(sh)[-1] == package and powershell.endswith(f" '{package}'")
    assert shlex.split(uv)[-5:] == [package, "&&", "seedswarm", "join", "INVITE"]
    assert windows_uv.endswith(f"x86_64-none '{package}'; if ($?) {{ seedswarm join INVITE }}")
    assert ("--reinstall-package seedswarm" in uv) == source.endswith("/s.whl")
    assert join == "seedswarm-env/bin/seedswarm join INVITE"


def test_values_are_quoted_for_each_shell(tmp_path):
    lines = note(tmp_path, "filter.toml", "s.whl")
    assert "program=awk -f filter.awk" in shlex.split(lines[4])
    kit = tmp_path / "it's ‘$(x)’.kit"
    lines = note(tmp_path, "filter.toml", "s.whl", kit)
    assert shlex.split(lines[4])[-2:] == ["--kit", kit.name]
    assert lines[7].endswith("join INVITE --kit 'it''s ‘‘$(x)’’.kit'")


def test_the_note_says_what_the_run_is_for_and_what_it_costs_and_risks(tmp_path):
    plain = message(tmp_path / "a", "cartpole.toml", "s.whl")
    assert "\n\nFor science\n\nIt installs 500 to 650 MB.\n" in plain and "sandbox" not in plain
    data = message(tmp_path / "b", "plants.toml", "https://example.org/s.git", tmp_path / "run.kit")
    assert "and needs git" in data and "sandbox" not in data
    assert "only if you add --unconfined" in message(
        tmp_path / "c", "filter.toml", "s.whl", tmp_path / "run.kit"
    )
    assert "with your rights, in no sandbox" in message(tmp_path / "d", "filter.toml", "s.whl")


def test_powershell_is_told_to_run_a_path_with_a_space():
    words = [r"C:\Program Files\python.exe", "-m", "pip", "-r", r"C:\Ann's\a.txt", r"runs\mine", "a,b", "$x"]
    line = r"& 'C:\Program Files\python.exe' -m pip -r 'C:\Ann''s\a.txt' runs\mine 'a,b' '$x'"
    assert shells.powershell(words) == line


@pytest.mark.skipif(not shutil.which("pwsh"), reason="needs PowerShell")
def test_powershell_passes_each_word_on_as_it_was(tmp_path):
    words = [
        "a b",
        "it's ‘$(x)’",
        "a,b",
        "@a",
        "-a.b",
        "-a:b",
        "--set",
        "k=C:\\a",
        "1.10",
        "0x10",
        "1kb",
        "#",
        "a;b",
    ]
    words += ["./s.whl[digits]", ">=3.11,<3.14", "127.0.0.1:7447", "é", "`n", "{a}", 'say "a"']
    line = shells.powershell(
        [sys.executable, "-c", "import json, sys; print(json.dumps(sys.argv[1:]))", *words]
    )
    assert (
        json.loads(subprocess.check_output(["pwsh", "-NoProfile", "-Command", line], cwd=tmp_path)) == words
    )


@pytest.mark.parametrize("source", [None, "seedswarm", "https://a:b@example.org/s.git", "s\n.whl"])
def test_a_source_must_be_named_and_be_safe_to_send(source):
    with pytest.raises(UserError, match="--from"):
        invitation.check_source(source)
