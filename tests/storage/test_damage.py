"""Folders with flipped bits, lost rows, or records that should never have been signed."""

import json
import math
import random
import re
import shutil
import sqlite3
from contextlib import closing
from dataclasses import replace

import pytest

from benchmarks.shared import histories
from benchmarks.shared.commands import wait_for
from seedswarm.core.chain.lineage import Lineage
from seedswarm.core.chain.records import Entry
from seedswarm.core.errors import ProtocolError, UserError
from seedswarm.core.history.verifier import ChainVerifier
from seedswarm.core.wire import codec
from seedswarm.runs.in_process import InProcessRun
from seedswarm.runs.runfile import RunFile
from seedswarm.storage.keys import signed_by
from seedswarm.storage.store import Store
from seedswarm.storage.stored_chain import StoredChain
from seedswarm_coordinator.folder import RunFolder
from seedswarm_coordinator.hub.output import Changes
from seedswarm_coordinator.hub.store import HubStore
from seedswarm_coordinator.ledger import Ledger
from seedswarm_coordinator.logic import Coordinator
from seedswarm_coordinator.trust.members import Member, Standing
from seedswarm_node.folder import NodeFolder
from seedswarm_node.replica.state import Replica
from support import alone, refusal, run_text

TEXT = run_text(25)


@pytest.fixture
def solo(shell):
    """A run with 20 of its 25 generations, and a member with those."""
    shell.write("run.toml", TEXT)
    solo = histories.solve(shell.folder / "run", RunFile.parse(TEXT), 20)
    histories.write_member(shell.folder / "a", shell.folder / "run", 20)
    return solo


def flipped(data, bit):
    return (int.from_bytes(data, "little") ^ 1 << bit).to_bytes(len(data), "little")


def flip_last_signature(folder):
    with Store.existing(folder) as store:
        last = store.last()
        store.db.execute(
            "UPDATE records SET signature = ? WHERE generation = ?",
            (flipped(last.signature, 9), last.generation),
        )


def restored(shell):
    return shell.run(
        "restore", "run.toml", "--dir", "run", "--listen", shell.address, "--wait", "0.1s", "--from", "a"
    )


BAD = {
    "a loss of minus infinity": {"loss": -math.inf},
    "a loss that is no number": {"loss": math.nan},
    "a negative gap": {"gap": -1.0},
    "too many evaluations": {"evaluations": 1 << 63},
    "a long step": {"step": bytes(1000)},
}


@pytest.mark.parametrize("change", BAD.values(), ids=BAD)
def test_the_ledger_signs_nothing_that_a_node_refuses(shell, solo, change):
    genesis, (good, *_) = solo.search.genesis, solo.records
    with RunFolder.visit(shell.folder / "run") as folder:
        key = folder.key
    bad, tip = (
        replace(good, **change),
        ChainVerifier(signed_by(key.public), genesis, Lineage(), 0, genesis.head),
    )
    with pytest.raises(ProtocolError) as theirs:
        tip.extend(codec.encode_page([signed(key, bad, 1, genesis.head)]))
    ledger = Ledger(genesis, key, Lineage(), lambda after, until: [])
    with pytest.raises(UserError, match=f"generation 1 was not signed.*{re.escape(str(theirs.value))}"):
        ledger.commit(bad)
    with pytest.raises(UserError, match="wrong length"):
        ledger.commit(replace(good, step=good.step[:-1]))
    assert tip.extend(codec.encode_page([ledger.commit(good)]))[0].head == good.link(genesis.head)


def test_a_negative_zero_survives_being_stored(shell, solo):
    records = [replace(solo.records[0], loss=-0.0, gap=-0.0)]
    histories.write_run(shell.folder / "zero", RunFile.parse(TEXT), solo.search.genesis, records)
    with Store.existing(shell.folder / "zero") as store:
        assert StoredChain(store).check(1) == store.last().head


def signed(key, record, generation, head):
    head = record.link(head)
    return Entry(generation, record, head, key.sign(Lineage().head_statement(generation, head)))


def test_a_signed_record_that_nodes_refuse_is_named_and_forked_away(shell, solo):
    with RunFolder.visit(shell.folder / "run") as folder:
        bad = replace(solo.records[-1], loss=-math.inf)
        folder.store.append([signed(folder.key, bad, 21, solo.search.head)])
    assert re.search("at generation 21: .*loss -inf", refusal(shell.start("verify", "run")))
    assert "`seedswarm fork DIR --at 20 --dir NEW`" in refusal(shell.serve())
    (shell.folder / "run").rename(shell.folder / "bad")
    shell.run("fork", "bad", "--at", 20, "--dir", "run")
    assert alone(TEXT)[0] in shell.serve().succeed()


def test_an_emptied_database_does_not_begin_a_second_history(shell, solo):
    (shell.folder / "run/chain.db").write_bytes(b"")
    assert "is empty" in refusal(shell.start("status", "run"))
    for _ in range(2):
        assert "not its chain" in refusal(shell.serve())
    assert "generation 20." in restored(shell)


def test_nor_does_one_that_has_lost_its_last_records(shell, solo):
    shell.serve().succeed()
    shutil.rmtree(shell.folder / "run/anchor")
    with Store.existing(shell.folder / "run") as store:
        store.db.execute("DELETE FROM records WHERE generation > 22")
    assert "not all of it" in refusal(shell.serve())
    assert "generation 22." in shell.run("restore", "run.toml", "--dir", "run", "--keep-own")
    assert alone(TEXT)[0] in shell.serve().succeed()


def test_a_runs_damaged_signature_is_named_and_restored(shell, solo):
    flip_last_signature(shell.folder / "run")
    assert re.search("at generation 20: it is not signed.*seedswarm restore", refusal(shell.serve()))
    (shell.folder / "run/chain.db").rename(shell.folder / "damaged.db")
    assert "generation 20." in restored(shell)


def test_a_node_fetches_its_damaged_signature_again(shell, solo):
    flip_last_signature(shell.folder / "a")
    node = shell.join(shell.invites(shell.serve("--wait-for", 1))[0], "a")
    assert alone(TEXT)[1] in node.succeed()
    assert "at generation 20: it is not signed" in node.err
    shell.run("verify", "a")


def damaged_copies(folder, count):
    """Yields a bit of the folder's database while that is flipped. Most of the file is zeros, which are left."""
    data = (folder / "chain.db").read_bytes()
    bits = [8 * at + bit for at in range(len(data)) if any(data[at : at + 2]) for bit in range(8)]
    for bit in random.Random(0).sample(bits, count):
        for file in folder.glob("chain.db-*"):
            file.unlink()
        (folder / "chain.db").write_bytes(flipped(data, bit))
        yield bit


FLIPS = 400


def test_no_flipped_bit_crashes_a_coordinator_or_changes_what_it_serves(shell, solo):
    run, genesis, refused = RunFile.parse(TEXT), solo.search.genesis, 0
    with HubStore.existing(shell.folder / "run") as store:
        store.save(
            Changes(moments=[(20, 1.0, 1)], members={Member("ab", "a", "public", Standing.BANNED): False})
        )
    for bit in damaged_copies(shell.folder / "run", FLIPS):
        try:
            with RunFolder.claim(shell.folder / "run") as folder:
                core = Coordinator(run, folder.key, b"", folder.saved(), random.Random(0), 0)
                page = core.generations.ledger.page(0)
                anchors = {terms.name for terms in folder.store.controls().invites.values() if terms.anchor}
        except UserError:
            refused += 1
            continue
        tip = ChainVerifier(signed_by(folder.key.public), genesis, Lineage(), 0, genesis.head)
        assert tip.extend(page)[-1].head == solo.search.head, bit
        assert core.roster.members["ab"].standing is Standing.BANNED, bit
        assert "public" not in anchors, bit
    assert 0.2 * FLIPS < refused < 0.9 * FLIPS


def test_no_flipped_bit_crashes_a_node_or_leaves_it_a_chain_that_others_refuse(shell, solo):
    genesis, reached = solo.search.genesis, set()
    with RunFolder.visit(shell.folder / "run") as owner:
        run = owner.run
    for bit in damaged_copies(shell.folder / "a", FLIPS):
        try:
            with NodeFolder.claim(shell.folder / "a", run) as folder:
                folder.adopt(run, genesis, folder.local())
                entries = list(folder.store.entries())
        except (UserError, sqlite3.Error):
            continue
        reached.add(len(entries))
        if entries:
            tip = ChainVerifier(signed_by(run), genesis, Lineage(), 0, genesis.head)
            assert tip.extend(codec.encode_page(entries))[-1].head == entries[-1].head, bit
    assert len(reached) > 10


@pytest.mark.slow
def test_no_flipped_bit_in_a_snapshot_changes_the_parameters(tmp_path):
    run, path = RunFile.parse(run_text(2, objective="dimensions = 2000")), tmp_path / "snapshot.npz"
    solo = histories.solve(tmp_path / "run", run, 2)
    with Store.existing(tmp_path / "run") as store:
        replica = Replica(solo.search.genesis, InProcessRun.of(run).problem.space, store, path, None)
        replica.load(lambda generation: None)
        replica.save()
        data = path.read_bytes()
        # The headers of the archive and of its arrays, where a flip can do more than fail a CRC.
        starts = [match.start() for match in re.finditer(b"PK[\x01-\x06]|\x93NUMPY", data)]
        bits = {bit for at in starts for bit in range(8 * at, 8 * min(at + 24, len(data)))}
        for bit in sorted(bits | set(random.Random(0).sample(range(8 * len(data)), 200))):
            path.write_bytes(flipped(data, bit))
            replica.load(lambda generation: None)
            assert replica.parameters.digest() == solo.parameters.digest(), bit


@pytest.fixture
def hub():
    with HubStore(":memory:") as store:
        yield store


def read_back(hub, key, text):
    hub.db.execute("DELETE FROM members")
    hub.db.execute("INSERT INTO members VALUES (CAST(? AS TEXT), 0, CAST(? AS TEXT))", (key, text))
    return {member.key: member for member in hub.members()}


@pytest.mark.parametrize("standing", [Standing.BANNED, Standing.PROBATION])
def test_no_flipped_bit_in_a_members_row_raises_its_standing(hub, standing):
    text = json.dumps(vars(Member("abcd", "a", "public", standing, unchecked=[[1, 2]]))).encode()
    rows = [(b"abcd", flipped(text, bit)) for bit in range(8 * len(text))]
    for row in rows + [(flipped(b"abcd", bit), text) for bit in range(32)]:
        assert read_back(hub, *row)["abcd"].standing in (standing, Standing.BANNED), row


@pytest.mark.parametrize(
    "change", [{"evaluations": "7"}, {"relay": 1}, {"unchecked": [3]}, {"name": None}, {"strikez": 0}]
)
def test_a_row_with_a_wrong_field_is_a_ban(hub, change):
    fields = vars(Member("abcd", "a", "public", Standing.TRUSTED))
    assert vars(read_back(hub, "abcd", json.dumps(fields))["abcd"]) == fields
    assert read_back(hub, "abcd", json.dumps(fields | change))["abcd"].standing is Standing.BANNED


@pytest.mark.slow
def test_a_member_whose_row_is_damaged_is_told_and_can_be_let_back(shell, solo):
    with (
        NodeFolder.reopen(shell.folder / "a") as node,
        closing(sqlite3.connect(shell.folder / "run/chain.db")) as db,
        db,
    ):
        db.execute("INSERT INTO members VALUES (?, 1, ?)", (node.key.public.hex(), '{"key"; '))
    server = shell.serve("--wait-for", 1)
    (invite,) = shell.invites(server)
    name = re.search(r"was damaged.*unban DIR (\S+)`", refusal(shell.join(invite, "a")))[1]
    shell.run("unban", "run", name)
    wait_for(lambda: "no longer banned" in server.err)
    assert alone(TEXT)[1] in shell.join(invite, "a").succeed()
