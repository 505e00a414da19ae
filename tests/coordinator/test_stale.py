"""A stale copy of a run's folder: how it is recognised, and the way back from a second history."""

import os
import shutil
import signal
import sqlite3
from contextlib import closing
from dataclasses import replace

import pytest

from benchmarks.shared import histories
from benchmarks.shared.commands import free_address, wait_for
from benchmarks.shared.sphere_swarms import run_to
from seedswarm.core.chain.lineage import Lineage
from seedswarm.core.errors import UserError
from seedswarm.core.wire import codec
from seedswarm.core.wire import seedswarm_pb2 as pb
from seedswarm.runs.runfile import RunFile
from seedswarm.storage.archive import stored_tip
from seedswarm.storage.keys import Key
from seedswarm.storage.store import Store
from seedswarm.storage.stored_chain import StoredChain
from seedswarm.util import folders
from seedswarm_coordinator import restore
from seedswarm_coordinator.folder import RunFolder
from seedswarm_coordinator.stale import served
from seedswarm_coordinator.stale.roll_call import RollCall
from seedswarm_harness.scenario import Group, Scenario
from seedswarm_harness.virtual.swarm import VirtualSwarm
from support import SLOW, by_name, refusal, run_text
from support.transcripts import Table

AUTO = 'population = "auto"'


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    """The user's own folder, for what runs in this process."""
    monkeypatch.setattr(folders, "home", lambda: tmp_path / "own")
    return tmp_path / "own"


class Copied:
    """A virtual swarm whose folder was copied at generation 11, and which went on to 30."""

    def __init__(self):
        self.run = RunFile.parse(run_text(60, AUTO))
        self.swarm = VirtualSwarm(self.run, Scenario((Group(nodes=3),)))
        self.hub, self.folder = self.swarm.coordinator, self.swarm.coordinator.folder
        self.anchor, self.member, *self.others = self.swarm.nodes.values()
        self._copies = {
            store: sqlite3.connect(":memory:") for store in (self.folder.store, self.anchor.store)
        }
        run_to(self.swarm, 11)
        for store, copy in self._copies.items():
            store.db.backup(copy)
        self.copied_at = self.generation
        run_to(self.swarm, 30)
        self.hub.crash(silently=False)
        for node in (self.anchor, *self.others):
            node.crash()

    @property
    def generation(self):
        return self.folder.store.last().generation

    def serve_copy(self):
        for store, copy in self._copies.items():
            with closing(copy):
                copy.backup(store.db)
        self.hub.start()
        self.anchor.start()

    def wait(self, seconds):
        self.swarm.clock.after(seconds, lambda: None)
        until = self.swarm.clock.now + seconds
        while self.swarm.clock.now < until:
            self.swarm.clock.step()


@pytest.mark.parametrize("outage", [0.5, 3, 100, 110, 120, 3600])
def test_a_member_that_is_reconnecting_is_heard_before_anything_is_signed(outage):
    copied = Copied()
    copied.wait(outage)
    copied.serve_copy()
    held = copied.member.store.last().generation
    with pytest.raises(UserError, match=f"stale copy .* {copied.member.name} holds generation {held}\\."):
        copied.swarm.run(1e4)
    assert copied.generation == copied.copied_at
    assert copied.folder.finding().generation == held


def test_a_copy_that_lists_nobody_online_waits_all_the_same_on_another_machine():
    copied = Copied()
    copied.wait(100)
    copied.serve_copy()
    copied.folder.store.db.execute("UPDATE members SET online = 0")
    copied.folder.store.set_notes(signed_at=0)
    copied.hub.core.roll_call = copied.folder.roll_call()
    with pytest.raises(UserError, match="stale copy"):
        copied.swarm.run(1e4)
    assert copied.generation == copied.copied_at


def test_an_ordinary_restart_goes_on_as_soon_as_its_members_are_back():
    swarm = VirtualSwarm(RunFile.parse(run_text(60, AUTO)), Scenario((Group(nodes=3),)))
    run_to(swarm, 11)
    swarm.coordinator.crash(silently=False)
    swarm.coordinator.start()
    began = swarm.clock.now
    run_to(swarm, swarm.coordinator.core.generations.ledger.generation + 1)
    assert swarm.clock.now - began < 3


@pytest.mark.parametrize(("quiet", "seconds"), [(2, 7), (1e6, 35)])
def test_a_roll_call_lasts_no_longer_than_a_back_off_can(quiet, seconds):
    table = Table()
    table.node("anchor", "anchor")
    roll_call = RollCall(table.folder.store.members(), quiet_seconds=quiet)
    for now, is_open in ((50, True), (49.9 + seconds, True), (50 + seconds, False)):
        roll_call.advance(now)
        assert roll_call.is_open == is_open


@pytest.mark.parametrize("lead", [-8, 0, 8], ids=["member ahead", "member level", "member behind"])
def test_a_second_history_is_reported_and_the_member_follows_the_restore(lead):
    copied = Copied()
    copied.member.crash()
    copied.serve_copy()
    held, swarm, store = copied.member.store.last(), copied.swarm, copied.folder.store
    run_to(swarm, held.generation + lead - 1)
    copied.hub.core.control(replace(store.controls(swarm.clock.now), paused=True))
    copied.wait(20)
    assert copied.generation == held.generation + lead
    copied.member.start()
    with pytest.raises(UserError, match=r"second history.*`seedswarm restore`") as error:
        swarm.run(1e4)
    assert f"{copied.member.name} holds" in str(error.value)
    assert (copied.folder.finding().conflict, copied.folder.finding().text) == (lead >= 0, str(error.value))

    copied.hub.crash(silently=False)
    restore.settle(copied.folder, copied.run, restore.own_copy(copied.folder), ())
    # A real anchor is given the new epoch's invite.
    store.db.execute("UPDATE members SET fields = json_set(fields, '$.standing', 'anchor') WHERE rowid = 1")
    copied.hub.start()
    copied.hub.core.wait_for = 2
    copied.wait(1)
    assert swarm.run(1e4)
    result = swarm.result()
    assert (result["generation"], copied.folder.finding()) == (60, None)
    assert by_name(result)[copied.member.name]["digest"] == result["digest"]


def call_with(table, tip):
    """The refusal of a node whose Hello shows `tip`, if there is one."""
    node = table.node("caller", greet=False)
    message = node.reply()
    message.hello.tip.CopyFrom(tip)
    node.send(message)
    return None if node.inbox[-1] else node.refusal()


def signed(key, generation, lineage=None):
    lineage, head = lineage or Lineage(), bytes(32)
    signature = key.sign(lineage.head_statement(generation, head))
    return pb.Offer(
        lineage=lineage.data, head=pb.SignedHead(generation=generation, head=head, signature=signature)
    )


def test_only_what_the_runs_key_has_signed_stops_a_run():
    table = Table()
    table.play(table.node("anchor", "anchor"), until=5)
    key, other = table.folder.key, Key(bytes([1] * 32))
    moved = pb.Offer(head=codec.signed_head(table.folder.store.last()))
    moved.head.generation += 9
    forged = [
        signed(other, 9),
        signed(other, 3),
        signed(key, 0, Lineage().restored(other, 7, 0)),
        moved,
        pb.Offer(checkpoint=pb.Checkpoint(generation=9, head=bytes(32), signature=moved.head.signature)),
    ]
    assert [call_with(table, tip) for tip in forged] == ["MALFORMED"] * len(forged)
    assert call_with(table, stored_tip(table.folder.store)) is None
    assert (table.core.failure, table.folder.finding()) == ("", None)
    assert call_with(table, signed(key, 3)) == "DIVERGED"
    assert table.core.failure == table.folder.finding().text


def test_a_history_that_a_restore_gave_up_raises_no_alarm():
    table = Table()
    table.play(table.node("anchor", "anchor"), until=5)
    key = table.folder.key
    lineage = table.core.generations.ledger.lineage = Lineage().restored(key, 7, 5)
    assert [call_with(table, tip) for tip in (signed(key, 3), signed(key, 9), signed(key, 3, lineage))] == [
        None
    ] * 3
    assert table.core.failure == ""
    assert call_with(table, signed(key, 0, lineage.restored(key, 8, 5))) == "BUSY"
    assert "after a later restore" in table.core.failure


@pytest.fixture
def versions(tmp_path):
    """Folders of one run: `later` as this machine last served it, `old`, and `other` with another last step."""
    run = RunFile.parse(run_text(30))
    solo = histories.solve(tmp_path / "later", run, 20)
    chains = {"old": solo.records[:11], "other": [*solo.records[:-1], replace(solo.records[-1], loss=0.5)]}
    for name, records in chains.items():
        shutil.copytree(tmp_path / "later", tmp_path / name)
        histories.write_run(tmp_path / name, run, solo.search.genesis, records)
    with RunFolder.claim(tmp_path / "later") as folder:
        folder.remember_served()
    return tmp_path


def claimed(path):
    try:
        with RunFolder.claim(path):
            return ""
    except UserError as error:
        return str(error)


def test_this_machine_knows_a_stale_copy_and_the_copy_remembers(versions, home):
    assert claimed((versions / "later").rename(versions / "moved")) == ""
    old, other = claimed(versions / "old"), claimed(versions / "other")
    assert (
        f"ends at generation 11, and this machine has served, from {versions / 'later'}, generation 20."
        in old
    )
    assert "the run has a second history" in other
    shutil.rmtree(home)
    assert [claimed(versions / name) for name in ("old", "other", "moved")] == [old, other, ""]


def test_a_folder_that_is_ahead_of_what_the_machine_remembers_is_sound(versions, home):
    shutil.rmtree(home)
    with RunFolder.claim(versions / "old") as folder:
        folder.remember_served()
    assert claimed(versions / "later") == ""


def test_a_damaged_or_unwritable_memory_is_passed_over(versions, home):
    (path,) = home.glob("served/*")
    sound = path.read_bytes()
    for damaged in (b"", b"[]", sound[:-9], sound[:-9] + b"0000000" + sound[-2:], sound[:-10] + sound[-2:]):
        path.write_bytes(damaged)
        assert claimed(versions / "old") == ""
    shutil.rmtree(home)
    home.write_text("a file in the folder's place")
    with RunFolder.claim(versions / "later") as folder:
        folder.remember_served()
    assert claimed(versions / "old") == ""


def test_only_the_runs_that_were_served_last_are_remembered(home, monkeypatch):
    monkeypatch.setattr(served, "KEPT_RUNS", 3)
    runs = [Key(bytes([number] * 32)).public for number in range(5)]
    for number, run in enumerate(runs):
        served.remember(run, pb.Offer(), home)
        os.utime(home / "served" / f"{run.hex()}.json", (number, number))
    assert [served.recall(run) is not None for run in runs] == [False, False, True, True, True]


def stop(*commands):
    for command in commands:
        command.process.send_signal(signal.SIGTERM)
        command.wait()


def copy_and_go_on(shell):
    """Leave a stale copy in `run`, and the later folder in `later`. Returns the invite, and a member that calls."""
    shell.write("run.toml", run_text(None, AUTO, SLOW, "generation_seconds = 0.1"))
    server = shell.serve()
    (invite,) = shell.invites(server)
    member = shell.join(invite, "member")
    wait_for(lambda: shell.status("member")["generation"] > 3)
    stop(server)
    shutil.copytree(shell.folder / "run", shell.folder / "copy")
    server = shell.serve()
    wait_for(lambda: shell.status("member")["generation"] > shell.status("copy")["generation"] + 40)
    stop(server)
    (shell.folder / "run").rename(shell.folder / "later")
    (shell.folder / "copy").rename(shell.folder / "run")
    return invite, member


def restored(shell, *words):
    return shell.start("restore", "run.toml", "--dir", "run", *words)


def finish_together(shell, member):
    end = shell.status()["generation"] + 5
    shell.write("run.toml", run_text(end, AUTO, SLOW, "generation_seconds = 0.1"))
    shell.serve("--wait-for", 1).succeed()
    assert shell.status()["digest"] in member.succeed()
    for name in ("member", "run/anchor"):
        with Store.existing(shell.folder / name) as store:
            assert StoredChain(store).check(end).hex() == shell.status()["head"]


def test_a_stale_copy_signs_nothing_and_is_brought_up_to_date(shell):
    _, member = copy_and_go_on(shell)
    before, held = shell.status()["head"], shell.status("member")
    for name in ("unseen", "amended"):
        shutil.copytree(shell.folder / "run", shell.folder / name)
    assert f"this machine has served, from {shell.folder / 'run'}," in refusal(shell.serve())

    shutil.rmtree(shell.folder / "home")
    shell.write("other.toml", run_text(None, f"{AUTO}, sigma = 0.5", SLOW))
    for name, *words in (("unseen", "run.toml"), ("amended", "other.toml", "--amend")):
        line = refusal(shell.start("serve", *words, "--dir", name, "--no-page"))
        assert f"member holds generation {held['generation']}." in line
        assert shell.status(name)["head"] == before
        assert f"error: {claimed(shell.folder / name)}" == line

    assert "stale copy" in refusal(shell.serve())
    restored(shell, "--wait", "0.1s", "--from", "member").succeed()
    assert shell.status()["head"] == held["head"]
    assert "after a later restore" in refusal(shell.start("serve", "run.toml", "--dir", "later", "--no-page"))
    finish_together(shell, member)


@pytest.mark.slow
def test_a_copy_goes_on_without_the_later_steps_only_when_told_to(shell):
    invite, member = copy_and_go_on(shell)
    stop(member)
    before = shell.status()["head"]
    assert "give those steps up with --keep-own" in refusal(restored(shell, "--wait", "0.1s"))
    assert "stale copy" in refusal(shell.serve())
    assert "the steps that this chain lacks are given up" in restored(shell, "--keep-own").succeed()
    assert shell.status()["head"] == before
    finish_together(shell, shell.join(invite, "member"))


@pytest.mark.parametrize("winner", ["member", "run"])
@pytest.mark.slow
def test_the_way_back_from_a_second_history(shell, winner):
    invite, member = copy_and_go_on(shell)
    stop(member)
    shutil.rmtree(shell.folder / "home")
    goal = shell.status("member")["generation"] + 1 if winner == "run" else shell.status()["generation"] + 6
    # With more workers, the copy's generations are larger, and so do not just repeat the first history.
    server = shell.serve("--workers", 4)
    wait_for(lambda: shell.status("run/anchor")["generation"] >= goal)
    with RunFolder.visit(shell.folder / "run") as folder:
        folder.store.set_notes(paused=True)
        member = shell.join(invite, "member")
        line = refusal(server)
        folder.store.set_notes(paused=False)
    assert "second history" in line and "`seedswarm restore`" in line
    assert refusal(shell.serve()) == line

    longer = shell.status(winner)["head"]
    restored(shell, "--wait", "10s").succeed()
    assert shell.status()["head"] == longer
    finish_together(shell, member)
    losers = [path.parent.name for path in sorted(shell.folder.glob("**/before-restore-*.db"))]
    assert losers == (["member"] if winner == "run" else ["anchor", "run"])


def test_a_relay_and_its_member_leave_a_history_that_was_not_chosen(shell, versions):
    histories.write_member(versions / "relay", versions / "later", 20)
    histories.write_member(versions / "member", versions / "later", 20)
    (versions / "other").rename(versions / "run")
    shell.write("run.toml", run_text(30))
    restored(shell, "--keep-own").succeed()
    server = shell.serve("--wait-for", 2)
    relay = shell.join(shell.invites(server)[0], "relay", "--relay", free_address())
    member = shell.join(shell.invites(relay)[0], "member")
    wait_for(lambda: shell.status("member").get("head") == shell.status()["head"])
    assert shell.status("relay")["head"] == shell.status()["head"] != shell.status("later")["head"]
    assert all("restored from another history" in node.err for node in (relay, member))
