"""Losing the coordinator's database, and what nodes do about histories that differ."""

import asyncio
import json
import shutil
from contextlib import ExitStack
from dataclasses import replace

import pytest

from benchmarks.shared import histories
from benchmarks.shared.commands import wait_for
from seedswarm.core.chain import signing
from seedswarm.core.errors import UserError
from seedswarm.runs.runfile import RunFile
from seedswarm.storage.archive import stored_lineage
from seedswarm.storage.keys import verifies
from seedswarm.storage.store import Store
from seedswarm.storage.stored_chain import StoredChain
from seedswarm.util import folders
from seedswarm_coordinator import restore as restoring
from seedswarm_coordinator.folder import RunFolder
from support import SLOW, alone, refusal, run_text


def lose_database(path):
    for file in path.glob("chain.db*"):
        file.unlink()


def test_a_run_is_restored_from_its_members_and_ends_on_the_same_head(shell):
    shell.write("run.toml", run_text(None, objective=SLOW))
    server = shell.serve()
    shell.invites(server)
    invite = shell.run("invite", "run", "--name", "friends").strip()
    nodes = {name: shell.join(invite, name) for name in ("behind", "ahead")}
    wait_for(lambda: all(shell.node(name).get("state") == "trusted" for name in nodes))
    old_anchor_invite = shell.run("invite", "run", "--anchor")
    nodes["behind"].kill()
    restored_at = shell.status("behind")["generation"]
    wait_for(lambda: shell.status("ahead")["generation"] > restored_at + 5)
    for command in (server, nodes["ahead"]):
        command.kill()
    shutil.move(shell.folder / "run", shell.folder / "lost")
    (shell.folder / "run").mkdir()
    shutil.copy(shell.folder / "lost/run.key", shell.folder / "run")
    assert "seedswarm restore" in refusal(shell.serve())

    nodes["behind"] = shell.join(invite, "behind")
    wait_for(lambda: "trying again" in nodes["behind"].err)
    restore = shell.run("restore", "run.toml", "--dir", "run", "--listen", shell.address, "--wait", "3s")
    assert f"restored to generation {restored_at}." in restore

    shell.write("run.toml", text := run_text(restored_at + 30, objective=SLOW))
    server = shell.start("serve", "run.toml", "--dir", "run", "--wait-for", 2)
    nodes["ahead"] = shell.join(invite, "ahead")
    head, digest = alone(text)
    assert head in server.succeed()
    for name, node in nodes.items():
        assert digest in node.succeed()
        assert f"{name} joined (probation)" in server.err
        with Store.existing(shell.folder / name) as store:
            assert StoredChain(store).check(restored_at + 30).hex() == head
    assert f"restored from generation {restored_at} while this node held" in nodes["ahead"].err
    assert len(list((shell.folder / "ahead").glob("before-restore-*.db"))) == 1
    assert shell.run("invite", "run", "--anchor") != old_anchor_invite


@pytest.fixture
def history(shell, monkeypatch):
    """A run of 60 generations, and a member with all of them."""
    monkeypatch.setattr(folders, "home", lambda: shell.folder / "home")
    shell.write("run.toml", run_text(70))
    run = RunFile.read(shell.folder / "run.toml")
    solo = histories.solve(shell.folder / "run", run, 60)
    histories.write_member(shell.folder / "a", shell.folder / "run", 60)
    return run, solo.search.genesis, solo.records


def restore(shell, run, *names):
    async def play(folder, stack):
        poll = restoring.Poll(folder)
        for name in names:
            poll.add_folder(shell.folder / name, stack)
        found = await restoring.longest(folder, list(poll.sources.values()), stack)
        restoring.settle(folder, run, found, ())
        return StoredChain(folder.store).check(found.generation).hex(), stored_lineage(folder.store).restores

    with RunFolder.claim(shell.folder / "run", restoring=True) as folder, ExitStack() as stack:
        return asyncio.run(play(folder, stack))


def test_two_signed_histories_make_a_node_keep_the_evidence_and_wait(shell, history):
    run, genesis, records = history
    histories.write_run(shell.folder / "run", run, genesis, [*records[:-1], replace(records[-1], loss=0.5)])
    before = shell.status("a")["head"]
    server = shell.serve("--no-anchor")
    node = shell.join(shell.invites(server)[0], "a")
    assert "the run has a second history" in refusal(server)
    wait_for(lambda: "signed two different histories" in node.err)
    assert node.process.poll() is None
    proof = json.loads((shell.folder / "a/evidence.json").read_text())
    assert [signed["head"] for signed in proof["heads"]] == [before, shell.status()["head"]]
    for signed in proof["heads"]:
        statement = signing.head_statement(proof["epoch"], proof["generation"], bytes.fromhex(signed["head"]))
        assert verifies(bytes.fromhex(proof["run"]), bytes.fromhex(signed["signature"]), statement)
    assert shell.status("a")["head"] == before


def test_a_restore_takes_the_longest_chain_that_is_really_delivered(shell, history):
    histories.write_member(shell.folder / "short", shell.folder / "run", 45)
    with Store.existing(shell.folder / "a") as store:
        store.db.execute("UPDATE records SET loss = 0 WHERE generation = 50")
    lose_database(shell.folder / "run")
    head, ((first_epoch, generation),) = restore(shell, history[0], "a", "short")
    assert (head, generation) == (alone(run_text(45))[0], 45)
    ((epoch, generation),) = restore(shell, history[0])[1]
    assert (epoch > first_epoch, generation) == (True, 45)


def test_a_backup_that_went_its_own_way_yields_to_a_longer_chain(shell, history):
    run, genesis, records = history
    histories.write_run(shell.folder / "run", run, genesis, [*records[:20], replace(records[20], loss=0.5)])
    assert restore(shell, run, "a")[0] == alone(run_text(60))[0]


def test_a_source_with_a_shorter_second_history_does_not_hide_the_longer(shell, history):
    run, genesis, records = history
    histories.write_run(shell.folder / "run", run, genesis, [*records[:20], replace(records[20], loss=0.5)])
    histories.write_member(shell.folder / "b", shell.folder / "run", 21)
    for names in (("a", "b"), ("b", "a")):
        lose_database(shell.folder / "run")
        assert restore(shell, run, *names)[0] == alone(run_text(60))[0]


@pytest.mark.parametrize(
    ("text", "names", "cause"),
    [
        (run_text(70), (), "no member answered"),
        (run_text(70, "momentum = 0.5"), ("a",), "strategy.momentum"),
    ],
)
def test_a_restore_that_fails_leaves_the_run_lost(shell, history, text, names, cause):
    lose_database(shell.folder / "run")
    with pytest.raises(UserError, match=cause):
        restore(shell, RunFile.parse(text), *names)
    with pytest.raises(UserError, match="not its chain"), RunFolder.claim(shell.folder / "run"):
        pass
