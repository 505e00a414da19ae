"""Folders that a release wrote.

Another machine measured their losses, so a fresh run here need not make the same chain.
"""

import re
import shutil

import pytest

from seedswarm.runs.building import build
from seedswarm.runs.runfile import RunFile
from seedswarm.storage.store import Store
from seedswarm_node.folder import SNAPSHOT_FILE
from seedswarm_node.replica.state import Replica
from support import ROOT, shorten_roll_call


@pytest.fixture(params=sorted((ROOT / "tests/released").glob("*-folders.zip")), ids=lambda path: path.stem)
def text(request, shell):
    shutil.unpack_archive(request.param, shell.folder)
    shorten_roll_call(shell)
    return (shell.folder / "run.toml").read_text()


def verified(shell):
    """The head and the digest of the run's folder, by a replay from the start."""
    out = shell.run("verify", "run")
    assert re.search(r"the replay matches [1-9]", out)
    return re.findall(r"[0-9a-f]{64}", out)


def test_a_nodes_snapshot_is_taken_up(shell, text):
    run, replayed = RunFile.parse(text), []
    with Store.existing(shell.folder / "node") as store:
        space = build(run.proposal, run.local).space
        last = next(reversed(store.amendments()), None)
        replica = Replica(store.genesis(), space, store, shell.folder / "node" / SNAPSHOT_FILE, None, last)
        replica.load(replayed.append)
    assert (replica.head.hex(), replica.parameters.digest(), replayed) == (*verified(shell), [])


def test_a_run_goes_on_with_its_member(shell, text):
    with Store.existing(shell.folder / "run") as store:
        released = [entry.record for entry in store.entries()]
    shell.write("run.toml", text.replace("70", "75"))
    server = shell.serve("--wait-for", 1)
    node = shell.join(shell.invites(server)[0], "node")
    served, joined = server.succeed(), node.succeed()
    head, digest = verified(shell)
    assert head in served
    assert digest in joined
    assert "node joined (trusted)" in server.err
    with Store.existing(shell.folder / "run") as store:
        records = [entry.record for entry in store.entries()]
    assert (len(records), records[:70]) == (75, released)
