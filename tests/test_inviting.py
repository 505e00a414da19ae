import shlex

import pytest

import histories
from seedswarm.errors import UserError
from seedswarm.runs.runfile import RunFile
from seedswarm_cli import invitation
from seedswarm_coordinator.folder import RunFolder
from support import ROOT


def note(tmp_path, example, source, kit=None):
    run = RunFile.read(ROOT / "examples" / example)
    histories.solve(tmp_path / "run", run, 0)
    with RunFolder.visit(tmp_path / "run") as folder:
        invite = folder.invite("public", ["127.0.0.1:7447"])
        text = invitation.message(folder, invite, invitation.check_source(source), kit)
    return [line.strip().replace(invite.encode(), "INVITE") for line in text.splitlines() if line[:1] == " "]


@pytest.mark.parametrize(
    ("source", "package"),
    [
        ("https://example.org/swarm.git", "seedswarm[digits] @ git+https://example.org/swarm.git"),
        ("git@example.org:lab/swarm.git", "seedswarm[digits] @ git+ssh://git@example.org/lab/swarm.git"),
        ("https://example.org/s.whl", "seedswarm[digits] @ https://example.org/s.whl"),
        ("C:\\dist\\s.whl", "./s.whl[digits]"),
    ],
)
def test_the_note_installs_from_what_the_owner_names_with_the_runs_extra(tmp_path, source, package):
    _, sh, join, _, powershell, _ = note(tmp_path, "digits.toml", source)
    assert shlex.split(sh)[-1] == package and powershell.endswith(f" install '{package}'")
    assert join == "seedswarm-env/bin/seedswarm join INVITE"


def test_values_are_quoted_for_each_shell(tmp_path):
    lines = note(tmp_path, "filter.toml", "s.whl")
    assert "program=awk -f filter.awk" in shlex.split(lines[2])
    kit = tmp_path / "it's ‘$(x)’.kit"
    lines = note(tmp_path, "filter.toml", "s.whl", kit)
    assert shlex.split(lines[2])[-2:] == ["--kit", kit.name]
    assert lines[5].endswith("join INVITE --kit 'it''s ‘‘$(x)’’.kit'")


@pytest.mark.parametrize("source", [None, "seedswarm", "https://a:b@example.org/s.git", "s\n.whl"])
def test_a_source_must_be_named_and_be_safe_to_send(source):
    with pytest.raises(UserError, match="--from"):
        invitation.check_source(source)
