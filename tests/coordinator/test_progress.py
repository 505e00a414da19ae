"""What a volunteer is told of the run and of the node's part in it, and what that costs."""

import re
from functools import partial

import pytest

from benchmarks.shared.commands import free_address, wait_for
from seedswarm.core import conversation
from seedswarm.core.limits import WHOLE
from seedswarm.core.wire import seedswarm_pb2 as pb
from seedswarm_cli.join_progress import reading
from seedswarm_coordinator.hub import sessions
from seedswarm_coordinator.trust.ranking import ranks
from seedswarm_node.status import Status
from support import run_text
from support.transcripts import Table

TEXT = run_text(200, "population = 16, unit = 1", top='description = "For science"')


@pytest.fixture
def table(monkeypatch):
    monkeypatch.setattr(conversation, "Role", partial(conversation.Role, wants_progress=True))
    return Table(TEXT)


def play(table, nodes, generations, seconds):
    for _ in range(generations):
        table.now += seconds
        table.poll()
        table.play(*nodes, until=table.core.generations.ledger.generation + 1)


def idle(table, nodes, seconds=6):
    for _ in range(seconds):
        table.now += 1
        table.poll()
        while busy := [node for node in nodes if node.inbox]:
            busy[0].act()


def told(node):
    return next(task.update.progress for task in reversed(node.tasks) if task.update.HasField("progress"))


def set_paused(table, paused):
    table.folder.store.set_notes(paused=paused)
    table.core.control(table.folder.store.controls(table.now))


def test_a_node_is_told_the_progress_the_time_left_and_the_rank_that_the_page_gives(table):
    nodes = [table.node("anchor", "anchor"), table.node("a"), table.node("b")]
    play(table, nodes, 50, 3.0)
    progress = told(nodes[1])
    assert 0.22 < progress.done / WHOLE <= 0.25 and progress.seconds_left == pytest.approx(450, rel=0.05)
    set_paused(table, True)
    idle(table, nodes)
    members = {member.name: member for member in table.core.roster.members.values()}
    for name, node in zip("ab", nodes[1:], strict=True):
        progress, share = told(node), members[name].checked / (members["a"].checked + members["b"].checked)
        assert (progress.wait, progress.ranked) == (pb.Progress.PAUSED, 2)
        assert progress.rank == ranks(members.values())[members[name]]
        assert progress.share == int(WHOLE * share)


def test_an_idle_node_is_told_each_new_reason_once(table):
    table.core.wait_for = 3
    anchor, node = table.node("anchor", "anchor"), table.node("a")
    idle(table, [anchor, node], 60)
    assert [task.update.progress.wait for task in node.tasks] == [pb.Progress.QUORUM]
    table.core.wait_for = 0
    table.core.closed(anchor.stream, table.now)
    idle(table, [node], 60)
    assert [task.update.progress.wait for task in node.tasks] == [pb.Progress.QUORUM, pb.Progress.ANCHOR]


def test_a_newcomer_is_told_that_nobody_can_examine_it(table):
    anchor, *trusted = [table.node("anchor", "anchor"), table.node("a"), table.node("b")]
    play(table, [anchor, *trusted], 10, 1.0)
    table.core.closed(anchor.stream, table.now)
    play(table, [*trusted, new := table.node("new")], 8, 1.0)
    assert (told(new).wait, told(new).rank) == (pb.Progress.NO_EXAMINER, 0)


def test_a_new_reason_replaces_no_lease(table):
    anchor = table.node("anchor", "anchor")
    assert [message.update.HasField("lease") for message in anchor.inbox] == [True]
    set_paused(table, True)
    idle(table, [], 10)
    assert len(anchor.inbox) == 1


@pytest.mark.parametrize("seconds", [0.1, 3.0, 600.0])
def test_progress_adds_at_most_a_twentieth_to_a_nodes_messages(monkeypatch, seconds):
    role, sizes = conversation.Role, []
    for wanted in (False, True):
        monkeypatch.setattr(conversation, "Role", partial(role, wants_progress=wanted))
        table = Table(TEXT)
        nodes = [table.node("anchor", "anchor"), table.node("a")]
        play(table, nodes, 60, seconds)
        (member,) = (member for member in table.core.roster.members.values() if member.name == "a")
        sizes.append(member.message_bytes + 2 * sessions.FRAMING_BYTES * len(nodes[1].tasks))
        assert any(task.update.HasField("progress") for task in nodes[1].tasks) == wanted
    assert sizes[0] < sizes[1] <= 1.05 * sizes[0]


@pytest.mark.parametrize(
    ("page", "shown"),
    [("0.0.0.0:80", "lab.example.org:80"), ("[::2]:80", "[::2]:80"), ("x:1/\x1b[2J", ""), ("", "")],
)
def test_a_welcome_gives_the_purpose_and_the_page_as_plain_text(table, page, shown):
    table.node("anchor", "anchor")
    table.core.bulletin.page = page
    table.core.bulletin.description += "\n\x1b[2J"
    node = table.node("a", greet=False)
    node.talk._host = "lab.example.org"
    node.act()
    prepare = node.talk.receive(node.inbox[0])
    assert (prepare.description, prepare.page) == ("For science [2J", shown)


def test_the_lines_count_down_and_say_why_the_node_is_idle():
    progress = pb.Progress(done=4299, seconds_left=900, share=1234, rank=3, ranked=17)
    status = Status("run", 7, 7, 0.5, 1200, progress=progress, told_at=100)
    mine = "1,200 evaluations here, 12.3% of the volunteers' work, rank 3 of 17"
    assert reading(status, 400).lines == ("42% done, about 10 min left", mine)
    status.rest(400)
    assert len(reading(status, 401).lines) == 2
    assert "other nodes are finishing" in reading(status, 403).lines[2]
    status.generation = status.target = 9
    assert "too little work for all" in reading(status, 403).lines[2]
    progress.wait = pb.Progress.PAUSED
    assert reading(status, 403).lines == ("42% done", mine, "idle: the owner has paused the run")
    status.progress = pb.Progress(wait=99, done=(1 << 32) - 1)
    assert reading(status, 403).lines[0] == "100% done"


@pytest.mark.slow
def test_join_shows_it_all_directly_and_behind_a_relay(shell):
    shell.write("run.toml", run_text(100_000, objective="wait = 0.002", top='description = "For science"'))
    server = shell.serve()
    relay = shell.join(shell.invites(server)[0], "relay", "--relay", free_address())
    nodes = [relay, shell.join(shell.invites(relay)[0], "desk")]
    line = r"\d+% done, about .* left; [\d,]+ evaluations here, 100% of the volunteers' work, rank 1 of 1"
    wait_for(lambda: all(re.search(line, node.err) for node in nodes))
    shell.run("pause", "run")
    wait_for(lambda: all("idle: the owner has paused the run" in node.err for node in nodes))
    assert all("Its owner says: For science" in node.err and "http" not in node.err for node in nodes)
    server.kill()
    wait_for(lambda: "idle: not connected" in relay.err)
