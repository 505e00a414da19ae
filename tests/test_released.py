"""Folders that a release wrote. test_model.py has its `.seeds` files."""

import shutil

import pytest

from seedswarm.objectives.loading import build
from seedswarm.runfile import RunFile
from seedswarm.store import Store
from seedswarm_node.folder import SNAPSHOT_FILE
from seedswarm_node.replica import Replica
from support import ROOT, alone


@pytest.fixture(params=sorted((ROOT / "tests/released").glob("*-folders.zip")), ids=lambda path: path.stem)
def text(request, shell):
    shutil.unpack_archive(request.param, shell.folder)
    return (shell.folder / "run.toml").read_text()


def test_a_nodes_snapshot_is_taken_up(shell, text):
    run, replayed = RunFile.parse(text), []
    with Store.existing(shell.folder / "node") as store:
        space = build(run.proposal, run.local).space
        replica = Replica(store.genesis(), space, store, shell.folder / "node" / SNAPSHOT_FILE, None)
        replica.load(replayed.append)
    assert (replica.head.hex(), replica.parameters.digest(), replayed) == (*alone(text), [])


def test_a_run_goes_on_with_its_member(shell, text):
    shell.write("run.toml", text := text.replace("70", "75"))
    server = shell.serve("--wait-for", 1)
    node = shell.join(shell.invites(server)[0], "node")
    head, digest = alone(text)
    assert head in server.succeed()
    assert digest in node.succeed()
    assert "node joined (trusted)" in server.err
