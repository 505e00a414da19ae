"""History from peers, over real gRPC."""

import asyncio
import shutil
import time
from contextlib import AsyncExitStack
from functools import partial

import pytest
from hypothesis import given
from hypothesis import strategies as st

from benchmarks.network import history_sharing
from benchmarks.shared import histories
from benchmarks.shared.commands import free_address, wait_for
from seedswarm.core.chain.lineage import Lineage
from seedswarm.core.errors import ProtocolError
from seedswarm.core.wire import seedswarm_pb2 as pb
from seedswarm.network import download
from seedswarm.network.scopes import in_scope
from seedswarm.runs.runfile import RunFile
from seedswarm.storage.archive import Archive, Offer
from seedswarm.storage.keys import Key, signed_by
from seedswarm.storage.store import Store
from seedswarm_node.folder import NodeFolder
from seedswarm_node.peers import fetch as peers
from seedswarm_node.peers.serve import Sharer
from support import alone, refusal, run_text
from support.namespaces import namespaces, needs_namespaces

# Pages of 15 records.
GENERATIONS = 100
RUN = history_sharing.RUN.format(generations=GENERATIONS)


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    """Two runs with the same chain and different keys, each with a member that holds all of it."""
    path, run = tmp_path_factory.mktemp("runs"), RunFile.parse(RUN)
    solo = histories.solve(path / "ours", run, GENERATIONS)
    histories.write_run(path / "other", run, solo.search.genesis, solo.records)
    for name in ("ours", "other"):
        histories.write_member(path / f"{name}-member", path / name, GENERATIONS)
    return path


class Spoiler(Sharer):
    def __init__(self, folder, spoil, rate=1e9):
        super().__init__(folder, folder.run, rate)
        self.spoil, self.hellos, self.pages = spoil, [], 0

    async def _serve(self, stream, archive):
        async def greet(run, certificate, real=stream.greet_member):
            self.hellos.append(await real(self.joiners_run, certificate))
            return self.hellos[-1]

        stream.greet_member = greet
        await super()._serve(stream, archive)

    async def _send(self, stream, message):
        self.pages += message.HasField("page")
        await self.spoil(message)
        await super()._send(stream, message)


async def honest(message):
    pass


async def forge(message):
    if message.HasField("page"):
        message.page.steps[-1] = message.page.steps[-1][:-1] + b"!"


async def truncate(message):
    for column in ("steps", "losses", "gaps", "evaluations") if message.HasField("page") else ():
        del getattr(message.page, column)[3:]


async def stall(message):
    await asyncio.sleep(600 * message.HasField("page"))


async def boast(message):
    if message.HasField("offer"):
        message.offer.head.generation += 1


async def babble(message):
    if message.HasField("page"):
        message.update.number = 1


def fetch(runs, tmp_path, spoils, rate=1e9):
    """Returns the joiner's generation and the peers. A spoil of None is a peer of the other run."""
    histories.write_member(tmp_path / "joiner", runs / "ours", 4)

    async def play():
        async with AsyncExitStack() as stack:
            joiner, sharers, addresses = stack.enter_context(NodeFolder.reopen(tmp_path / "joiner")), [], []
            for number, spoil in enumerate(spoils):
                path = shutil.copytree(
                    runs / f"{'ours' if spoil else 'other'}-member", tmp_path / str(number)
                )
                sharers.append(Spoiler(stack.enter_context(NodeFolder.reopen(path)), spoil or honest, rate))
                sharers[-1].joiners_run = joiner.run
                addresses.append(
                    f"127.0.0.1:{await stack.enter_async_context(sharers[-1].listening('127.0.0.1:0'))}"
                )
            await peers.catch_up(joiner, joiner.store.genesis(), [*addresses, free_address()])
            return list(joiner.store.entries()), sharers

    entries, sharers = asyncio.run(play())
    with Store.existing(runs / "ours") as store:
        assert [(e.record, e.head) for e in entries] == [
            (e.record, e.head) for e in store.entries(0, len(entries))
        ]
    return len(entries), sharers


def test_pages_come_from_all_peers_and_no_secret_goes_to_them(runs, tmp_path):
    generation, sharers = fetch(runs, tmp_path, [honest] * 3)
    assert generation == GENERATIONS
    assert all(sharer.pages for sharer in sharers)
    assert [(hello.secret, hello.name) for sharer in sharers for hello in sharer.hellos] == [(b"", "")] * 3


def test_bad_peers_beside_a_good_one_change_nothing(runs, tmp_path):
    assert fetch(runs, tmp_path, [forge, truncate, stall, boast, babble, None, honest])[0] == GENERATIONS


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (forge, "not signed"),
        (truncate, "cut a page short"),
        (stall, "too slow"),
        (boast, "not signed"),
        (None, "not signed"),
    ],
)
def test_a_bad_peer_is_dropped(runs, tmp_path, monkeypatch, caplog, spoil, cause):
    monkeypatch.setattr(
        peers, "Download", partial(download.Download, page_seconds=0.5 if spoil is stall else 60)
    )
    assert fetch(runs, tmp_path, [spoil])[0] == 4
    assert cause in caplog.text


def test_sharing_keeps_to_its_cap(runs, tmp_path):
    start = time.monotonic()
    _, (sharer,) = fetch(runs, tmp_path, [honest], rate=400_000)
    assert time.monotonic() - start > (sharer.bytes_sent - 65_536) / 400_000 > 0.7


def test_a_peer_serves_only_those_with_a_ticket(runs, tmp_path, caplog):
    histories.write_member(tmp_path / "stranger", runs / "ours", 0)

    async def play():
        with (
            NodeFolder.reopen(runs / "ours-member") as member,
            NodeFolder.reopen(tmp_path / "stranger") as stranger,
        ):
            stranger.store.set_notes(ticket=member.ticket.hex())
            async with Sharer(member, member.run, 1e9).listening("127.0.0.1:0") as port:
                return await peers.catch_up(stranger, member.store.genesis(), [f"127.0.0.1:{port}"])

    assert not asyncio.run(play())
    assert "has no ticket of this run" in caplog.text


@pytest.mark.parametrize(
    ("peer", "host", "allowed"),
    [
        ("127.0.0.1:1", "127.0.0.1", True),
        ("127.0.0.1:1", "10.0.0.2", False),
        ("[::ffff:127.0.0.1]:1", "10.0.0.2", False),
        ("10.0.0.3:1", "10.0.0.2", True),
        ("10.0.0.3:1", "93.184.216.34", False),
        ("93.184.216.34:1", "10.0.0.2", True),
        ("169.254.0.9:1", "127.0.0.1", False),
        ("0.0.0.0:1", "127.0.0.1", False),
        ("example.org:1", "127.0.0.1", False),
    ],
)
def test_a_peers_address_must_mean_the_same_to_the_joiner(peer, host, allowed):
    assert in_scope(peer, host) == allowed


@given(st.integers(0, 10**6), st.binary(min_size=1, max_size=4))
def test_a_damaged_offer_never_claims_more_than_was_signed(runs, place, junk):
    with Store.existing(runs / "ours-member") as store:
        data, run = (
            Archive(store, store.genesis()).offer().SerializeToString(),
            bytes.fromhex(store.note("run")),
        )
    at = len(data) - 1 - place % 160
    try:
        message = pb.Offer.FromString(data[:at] + junk + data[at + 1 :])
    except Exception:
        return
    try:
        assert Offer.read(message, run).generation in (0, GENERATIONS)
    except ProtocolError:
        return


def test_a_lineage_gives_each_generation_its_epoch():
    key = Key(bytes(32))
    first = Lineage().restored(key, 5, 100)
    second, earlier = first.restored(key, 6, 150), first.restored(key, 7, 80)
    assert [second.epoch_at(generation) for generation in (100, 101, 150, 151)] == [0, 5, 5, 6]
    assert [earlier.epoch_at(generation) for generation in (80, 81, 101)] == [0, 7, 7]
    assert [second.shared(other) for other in (Lineage(), first, earlier)] == [100, 150, 80]
    assert Lineage.read(second.data, signed_by(key.public)) == second
    with pytest.raises(ProtocolError):
        Lineage.read(second.data[8:], signed_by(key.public))


def test_joiners_take_the_history_from_peers(shell):
    found = asyncio.run(history_sharing.measure(shell, 150, joiners=1, sharers=1))
    assert found.sent_bytes < found.history_bytes / 10
    assert found.digests == {shell.status()["digest"]}


@pytest.mark.slow
def test_a_node_whose_peers_fail_falls_back_on_the_coordinator(shell):
    shell.write("run.toml", RUN)
    run = RunFile.read(shell.folder / "run.toml")
    histories.solve(shell.folder / "run", run, GENERATIONS - 1)
    server = shell.serve("--wait-for", 2)
    (invite,) = shell.invites(server)
    peer = shell.join(invite, "peer", "--share", free_address())
    wait_for(
        lambda: "shares the history" in server.err and shell.status("peer")["generation"] == GENERATIONS - 1
    )
    with Store.existing(shell.folder / "peer") as store:
        store.db.execute("UPDATE records SET loss = 0 WHERE generation = 40")
    joiner = shell.join(invite, "joiner")
    assert alone(RUN)[1] in joiner.succeed()
    assert "up to generation 45 is not signed" in joiner.err
    assert "from generation 0 to 30" in joiner.err
    peer.succeed()


@needs_namespaces
@pytest.mark.slow
def test_coordinator_peer_and_joiner_on_three_hosts(shell):
    shell.write("run.toml", history_sharing.RUN.format(generations=10**6))
    with namespaces(3) as (first, second, third):
        server = shell.start("serve", "run.toml", "--dir", "run", prefix=first)
        (invite,) = shell.invites(server)
        assert "at 10.77.0.1:7447" in server.out
        peer = shell.join(invite, "peer", "--share", "0.0.0.0:7448", "--share-rate", "9MB/s", prefix=second)
        wait_for(lambda: "peer shares the history" in server.err)
        wait_for(lambda: shell.status("peer")["generation"] > 50)
        # It listens where the coordinator cannot reach it, so nobody is sent there.
        joiner = shell.join(invite, "joiner", "--share", "127.0.0.1:7448", prefix=third)
        wait_for(lambda: "cannot reach this node at 10.77.0.3:7448" in joiner.err)
        assert "peers brought this node from generation 0" in joiner.err
        joiner.kill()
        wait_for(lambda: shell.status("peer")["generation"] > shell.status("joiner")["generation"] + 20)
        server.kill()
        wait_for(lambda: "trying again" in peer.err)

        # With the coordinator gone.
        assert "and now holds" in shell.start("sync", "joiner", prefix=third).succeed()
        assert shell.status("joiner")["head"] == shell.status("peer")["head"]
        assert "signatures are sound" in shell.run("verify", "joiner")
        peer.kill()
        assert "no peer offered" in refusal(shell.start("sync", "joiner", prefix=third))


@pytest.mark.slow
def test_a_subspace_member_catches_up_from_a_peers_checkpoint(shell):
    strategy = 'use = "subspace", dimensions = 4'
    shell.write("run.toml", text := run_text(105, strategy, "dimensions = 100"))
    run = RunFile.read(shell.folder / "run.toml")
    histories.solve(shell.folder / "run", run, 100)
    histories.write_member(shell.folder / "early", shell.folder / "run", 10)
    shell.join(shell.invites(shell.serve("--wait-for", 1))[0], "late").succeed()

    async def play():
        with (
            NodeFolder.reopen(shell.folder / "late") as late,
            NodeFolder.reopen(shell.folder / "early") as early,
        ):
            async with Sharer(late, late.run, 1e9).listening("127.0.0.1:0") as port:
                await peers.catch_up(early, early.store.genesis(), [f"127.0.0.1:{port}"], alone=True)

    asyncio.run(play())
    assert alone(text)[1] in shell.run("verify", "early")
