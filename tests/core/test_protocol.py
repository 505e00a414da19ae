"""The logic of both roles, driven by transcripts and by arbitrary messages. There are no sockets and no clock."""

import random
from dataclasses import replace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from seedswarm.core import conversation, limits
from seedswarm.core.chain.genesis import Proposal
from seedswarm.core.conversation import TryLaterError
from seedswarm.core.errors import ProtocolError, UserError
from seedswarm.core.wire import seedswarm_pb2 as pb
from seedswarm.objectives.local import Local
from seedswarm.runs.building import build
from seedswarm.storage.store import Store
from seedswarm_coordinator import admin
from seedswarm_node.backoff import Backoff, Lag
from seedswarm_node.replica.state import Replica
from support import alone, run_text
from support.transcripts import Table


@pytest.fixture
def table():
    return Table()


def test_a_volunteer_waits_for_the_anchor_that_founds_the_run(table):
    early = table.node("early")
    assert (early.inbox, table.core.situation()) == ([], "waiting for the first anchor")
    table.node("anchor", "anchor")
    assert early.inbox[0].welcome.genesis == table.folder.store.genesis().data


def test_a_proof_for_another_certificate_is_refused(table):
    node = table.node("forwarded", certificate=b"a middleman's", greet=False)
    node.act()
    assert node.refusal() == "PROOF"


def test_pending_handshakes_are_limited_and_time_out(table):
    idle = [table.node(f"idle{i}", greet=False) for i in range(limits.MAX_PENDING_HANDSHAKES + 1)]
    assert idle[-1].refusal() == "BUSY"
    table.now += limits.HANDSHAKE_SECONDS
    table.poll()
    assert idle[0].refusal() == "BUSY"
    assert table.node("anchor", "anchor").inbox[0].update.lease.units


def test_one_key_has_one_stream_and_a_limited_rate(table):
    first = table.node("a")
    for _ in range(limits.RECONNECT_BURST - 1):
        table.node("a")
    assert first.refusal() == "REPLACED"
    with pytest.raises(TryLaterError, match="too often"):
        table.node("a")
    table.now += 1
    table.node("a")


def test_names_are_made_plain_and_unique(table):
    table.node("\x1b[2Jevil\nname")
    table.node("[2Jevil name")
    assert [member.name for member in table.folder.store.members()] == ["[2Jevil name", "[2Jevil name-2"]


def test_a_node_may_change_its_name_until_it_has_worked(table):
    def names():
        return [member.name for member in table.folder.store.members()]

    table.node("host")
    table.node("other", called="host")
    table.node("other", called="host")
    assert names() == ["host", "host-2"]
    node = table.node("host", called="chosen")
    assert names() == ["chosen", "host-2"]
    table.play(table.node("anchor", "anchor"), node, table.node("other", called="host"), until=4)
    table.node("host", called="late")
    assert names() == ["chosen", "host-2", "anchor"]


@pytest.mark.parametrize(
    ("spoil", "code"),
    [
        (lambda report: setattr(report, "update", 7), "UNASKED"),
        (lambda report: report.values.append(1), "MALFORMED"),
        (lambda report: report.values.pop(), "MALFORMED"),
        (lambda report: report.losses.append(1.0), "MALFORMED"),
        (lambda report: report.failures.add(error="x" * 1001), "MALFORMED"),
        (lambda report: report.failures.add(place=4096), "MALFORMED"),
        (lambda report: report.failures.add(row=65536), "MALFORMED"),
    ],
)
def test_bad_reports_are_refused(table, spoil, code):
    anchor = table.node("anchor", "anchor")
    anchor.send(anchor.reply())
    message = anchor.reply()
    spoil(message.report)
    anchor.send(message)
    assert anchor.refusal() == code
    assert table.folder.store.last() is None


def test_an_answer_counts_once(table):
    anchor = table.node("anchor", "anchor")
    message = anchor.reply()
    anchor.send(message)
    anchor.send(message)
    assert anchor.refusal() == "REPEATED"


def test_a_ballot_must_name_one_of_its_children():
    anchor = Table(run_text(5, 'use = "vote", population = 8')).node("anchor", "anchor")
    anchor.send(anchor.reply())
    message = anchor.reply()
    message.report.values[0] = 200
    anchor.send(message)
    assert anchor.refusal() == "MALFORMED"


def test_a_node_with_another_history_is_refused(table):
    table.play(table.node("anchor", "anchor"), until=3)
    node = table.node("other", greet=False)
    node.act()
    node.reply()
    node.send(node.talk.ready(2, bytes(32), 1))
    assert node.refusal() == "DIVERGED"


def test_a_stalled_node_is_sent_no_more_than_a_window_and_late_is_not_wrong(table):
    anchor, node = table.node("anchor", "anchor"), table.node("a")
    table.play(anchor, node, until=12)
    while table.core.generations.ledger.generation < 40:
        table.now += 5
        table.poll()
        if anchor.inbox:
            anchor.act()
    assert 0 < len(node.inbox) <= limits.WINDOW_UPDATES
    table.play(anchor, node, until=50)
    assert [member.standing for member in table.folder.store.members()] == ["anchor", "trusted"]
    assert table.folder.store.last().head.hex() == alone(run_text(50, "population = 8, unit = 1"))[0]


def test_damaged_parameters_are_rebuilt_and_are_no_cheat(table):
    anchor, node = table.node("anchor", "anchor"), table.node("a")
    table.play(anchor, node, until=60)
    node.replica.parameters.position[0] += 1e-9
    table.play(anchor, node, until=70)
    assert [task.update.notice.code for task in node.tasks if task.update.rebuild] == [pb.Notice.DIGEST]
    node.replica.parameters.position[:] += 1
    table.play(anchor, node, until=150)
    assert [task.update.notice.code for task in node.tasks if task.update.rebuild][1:] == [pb.Notice.REJECTED]
    assert "where an anchor got" in conversation.explain(
        next(t.update.notice for t in node.tasks if t.update.notice.code == pb.Notice.REJECTED)
    )
    assert [member.standing for member in table.folder.store.members()] == ["anchor", "trusted"]


def test_without_an_anchor_trusted_nodes_go_on_by_agreement_or_wait(table):
    anchor, one, other = table.node("anchor", "anchor"), table.node("a"), table.node("b")
    table.play(anchor, one, other, until=12)
    table.core.closed(anchor.stream, table.now)
    table.poll()
    table.play(one, other, until=20)
    assert "going on by agreement" in table.core.situation()
    table.core.closed(other.stream, table.now)
    table.poll()
    with pytest.raises(AssertionError, match="waiting for an anchor"):
        table.play(one, until=22)


def test_revoking_an_anchor_invite_ends_its_anchors(table):
    anchor = table.node("lab", "anchor")
    admin.revoke(table.folder, "anchor", ban=False)
    table.core.control(table.folder.store.controls(0))
    table.poll()
    assert anchor.refusal() == "BUSY"
    table.node("lab", "anchor")
    assert [member.standing for member in table.folder.store.members()] == ["probation"]


@st.composite
def mutations(draw):
    """Something that a broken or hostile peer does to a message: drop, repeat, damage or replace it."""
    kind = draw(st.sampled_from(["keep", "keep", "keep", "keep", "drop", "repeat", "byte", "splice"]))
    place, junk = draw(st.integers(0, 10_000)), draw(st.binary(min_size=1, max_size=12))

    def mutate(message):
        if kind in ("keep", "drop", "repeat"):
            return [message] * {"keep": 1, "drop": 0, "repeat": 2}[kind]
        data = message.SerializeToString()
        at = place % len(data)
        data = data[:at] + junk[:1] + data[at + 1 :] if kind == "byte" else data + junk
        try:
            return [type(message).FromString(data)]
        except Exception:
            return [type(message)()]

    return mutate


SEARCHES = st.sampled_from(
    ["population = 8", 'use = "vote", population = 4, ballots = 2', 'use = "subspace", dimensions = 3']
)


@settings(max_examples=12)
@given(SEARCHES, st.lists(mutations(), min_size=10, max_size=40))
def test_a_newcomers_arbitrary_messages_never_change_the_chain(strategy, damage):
    table = Table(run_text(200, strategy, top="trust = { audit = 1 }"))
    anchor, stranger = table.node("anchor", "anchor"), None
    for number, mutate in enumerate(damage):
        if stranger is None or None in stranger.inbox:
            stranger = table.node(f"stranger{number}", greet=False)
        if stranger.inbox and (reply := stranger.reply()):
            for message in mutate(reply):
                stranger.send(message)
        table.now += 3
        table.poll()
        if anchor.inbox:
            anchor.act()
    table.core.closed(stranger.stream, table.now)
    table.poll()
    table.play(anchor, until=45)
    assert table.folder.store.last().head.hex() == alone(run_text(45, strategy))[0]


@settings(max_examples=35)
@given(SEARCHES, st.sampled_from([1, 70]), st.lists(mutations(), min_size=8, max_size=8))
def test_a_coordinators_arbitrary_messages_never_change_a_nodes_chain(strategy, history, damage):
    table = Table(run_text(200, strategy, "dimensions = 4"))
    anchor = table.node("anchor", "anchor")
    table.play(anchor, until=history)
    node = table.node("a", greet=False)
    for mutate in damage:
        if not node.inbox and anchor.inbox:
            anchor.act()
        if not node.inbox or node.inbox[0] is None:
            continue
        messages = mutate(node.inbox.pop(0))
        node.inbox[:0] = messages
        try:
            for _ in messages:
                node.act()
        except (ProtocolError, UserError, TryLaterError):
            break
    if (replica := getattr(node, "replica", None)) and replica.generation:
        assert table.core.generations.ledger.holds(replica.generation, replica.head)


@pytest.mark.parametrize(
    "changes",
    [
        {"width": 40_000},
        {"first": 32_768},
        {"unit": 0},
        {"sigma": float("nan")},
        {"kind": 9},
        {"kind": pb.Round.POINTS},
    ],
)
def test_a_lease_out_of_range_is_refused(table, changes):
    anchor = table.node("anchor", "anchor")
    for name, value in changes.items():
        setattr(anchor.inbox[0].update.lease.round, name, value)
    with pytest.raises(ProtocolError):
        anchor.act()


@pytest.mark.parametrize(
    ("use", "keys", "cause"),
    [
        ("{trap}:Trap", {}, "add --objective"),
        ("antigravity", {}, "is not an objective"),
        ("gym", {"env": "trap:Env-v0"}, "register"),
        ("gym", {"env": "CartPole-v1", "register": "{trap}"}, "add --set register=PATH"),
        ("gym", {"env": "CartPole-v1", "options": {"xml_file": "trap.py"}}, "options"),
        ("classify", {"data": "{trap}"}, "add --set data=PATH"),
        ("classify", {"dataset": "digits", "hidden": [10**9, 10**9]}, "hidden"),
        ("sphere", {"dimensions": 10**12}, "dimensions"),
    ],
)
def test_a_coordinators_settings_choose_no_code_file_or_boundless_memory(
    tmp_path, monkeypatch, use, keys, cause
):
    trap = tmp_path / "trap.py"
    trap.write_text("open(__file__ + '.ran', 'w')\n")
    monkeypatch.syspath_prepend(tmp_path)
    keys = {key: value.format(trap=trap) if isinstance(value, str) else value for key, value in keys.items()}
    with pytest.raises(UserError, match=cause):
        build(Proposal(name="hostile", seed=0, use=use.format(trap=trap), keys=keys), Local())
    assert not (tmp_path / "trap.py.ran").exists()


def test_a_restart_takes_the_snapshot_and_passes_over_a_damaged_one(table, tmp_path):
    anchor = table.node("anchor", "anchor")
    table.play(anchor, until=40)
    genesis, store, path = table.folder.store.genesis(), Store(":memory:"), tmp_path / "snapshot.npz"
    entries = list(table.folder.store.entries())

    def restart():
        replica, replayed = Replica(genesis, table.problem.space, store, path, None), []
        replica.load(replayed.append)
        return replica, replayed

    replica, _ = restart()
    replica.follow(replace(anchor.tasks[0], entries=entries[:36]), lambda generation: None)
    replica.save()
    replica.follow(replace(anchor.tasks[0], entries=entries[36:]), lambda generation: None)
    expected = alone(run_text(40, "population = 8, unit = 1"))[1]
    replica, replayed = restart()
    assert (replica.parameters.digest(), replayed) == (expected, [40])
    data = bytearray(path.read_bytes())
    data[len(data) // 2] ^= 1
    path.write_bytes(data)
    replica, replayed = restart()
    assert (replica.parameters.digest(), replayed) == (expected, [32, 40])


def test_back_off_is_capped_and_jittered():
    backoff = Backoff(random.Random(0))
    waits = [backoff.next() for _ in range(100)]
    assert waits[0] <= limits.MIN_BACKOFF_SECONDS
    assert all(limits.MAX_BACKOFF_SECONDS / 2 <= wait <= limits.MAX_BACKOFF_SECONDS for wait in waits[30:])
    assert len(set(waits)) == 100


def test_a_node_knows_when_it_cannot_catch_up():
    lag = Lag()
    reports = [(900, 0), (950, 10), (500, 31), (600, 62), (0, 70), (700, 200)]
    assert [lag.growing(behind, now) for behind, now in reports] == [False, False, False, True, False, False]


@pytest.mark.parametrize(("change", "advice"), [(-1, "a new invitation"), (1, "ask the owner to upgrade")])
def test_another_version_of_the_protocol_is_refused_with_advice(change, advice):
    node = Table().node("node", greet=False)
    hello = node.reply()
    hello.hello.version += change
    node.send(hello)
    assert node.refusal() == "VERSION"
    assert advice in node.inbox[-2].refusal.reason
    node = Table().node("node", greet=False)
    node.inbox[0].challenge.version -= change
    with pytest.raises(UserError, match=advice):
        node.reply()
