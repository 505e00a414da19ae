"""The hub's end of a tab's WebSocket, met by clients that are no browser."""

import asyncio
import secrets
from dataclasses import replace

import aiohttp
import pytest

from benchmarks.shared.commands import Shell, free_address
from benchmarks.shared.light_client import AsTab, Light
from seedswarm.core.conversation import Conversation, Prepare, Role
from seedswarm.core.errors import LostError, RefusedError
from seedswarm.core.limits import MAX_REPLY_BYTES
from seedswarm.core.wire import seedswarm_pb2 as pb
from seedswarm.core.wire.invites import Invite, split_address
from seedswarm.storage.keys import Key
from seedswarm_node.dialling import connect
from support import customised, in_loop, run_text

pytestmark = pytest.mark.xdist_group("tab sockets")
HURRIED = "from seedswarm.core import limits; limits.HANDSHAKE_SECONDS = 3; limits.KEEPALIVE_SECONDS = 1"


@pytest.fixture(scope="module")
def hub(tmp_path_factory):
    """A run that is waiting for its volunteers, with a page behind https://swarm.example/."""
    with Shell(tmp_path_factory.mktemp("hub")) as shell:
        shell.write("run.toml", run_text(None))
        shell.page = free_address()
        words = (
            "--browser",
            "--page",
            shell.page,
            "--page-url",
            "HTTPS://Swarm.example:443/runs/1",
            "--wait-for",
            99,
        )
        shell.server = shell.serve(*words, **customised(shell, HURRIED))
        shell.invite = Invite.decode(shell.invites(shell.server)[0])
        yield shell
        assert "Traceback" not in shell.server.err


async def welcomed(connection, invite, role=None, key=None, certificate=None):
    key = key or Key(secrets.token_bytes(32))
    talk = Conversation(key, invite, role or Role("probe"), certificate or connection.certificate)
    await connection.send(talk.receive(await connection.receive()))
    prepare = talk.receive(await connection.receive())
    assert isinstance(prepare, Prepare)
    return prepare


async def code_of(page, invite, **terms):
    async with AsTab.connect(page) as connection:
        with pytest.raises(RefusedError) as refused:
            await welcomed(connection, invite, **terms)
    return pb.Notice.Code.Name(refused.value.code)


@in_loop
async def test_a_tab_is_refused_a_wrong_key_a_borrowed_proof_and_any_privilege(hub):
    async with connect(hub.invite) as native:
        certificate = native.certificate
    assert await code_of(hub.page, replace(hub.invite, run=bytes(32))) == "PROOF"
    assert await code_of(hub.page, hub.invite, certificate=certificate) == "PROOF"
    assert await code_of(hub.page, hub.invite.without_secret()) == "INVITE"
    assert await code_of(hub.page, hub.invite, role=Role("relay", relay=True)) == "INVITE"
    for option in ("--anchor", "--trusted"):
        invite, key = Invite.decode(hub.run("invite", "run", option)), Key(secrets.token_bytes(32))
        assert await code_of(hub.page, invite, key=key) == "INVITE"
        async with connect(invite) as native:
            await welcomed(native, invite, key=key)
        assert await code_of(hub.page, hub.invite, key=key) == "INVITE"
    async with AsTab.connect(hub.page) as tab, connect(hub.invite) as native:
        with pytest.raises(RefusedError, match="proof"):
            await welcomed(native, hub.invite, certificate=tab.certificate)


@in_loop
async def test_a_tab_is_told_of_no_peer_and_is_never_dialled(hub):
    """Behind a proxy, it would pass for a program on the owner's own machine."""
    hub.join(hub.invite.encode(), "peer", "--share", free_address())
    while "peer shares the history" not in hub.server.err:
        await asyncio.sleep(0.1)
    async with connect(hub.invite) as native:
        assert (await welcomed(native, hub.invite)).welcome.peers
    dialled = []
    async with await asyncio.start_server(lambda *ends: dialled.append(ends), "127.0.0.1", 0) as server:
        role = Role("sharer", share_port=server.sockets[0].getsockname()[1])
        async with AsTab.connect(hub.page) as tab:
            prepare = await welcomed(tab, hub.invite, role)
            await tab.send(pb.FromNode(ready=pb.Ready(head=prepare.genesis.head, workers=1)))
            assert (await tab.socket.receive()).type is aiohttp.WSMsgType.BINARY
    assert not prepare.welcome.peers and not dialled


@pytest.mark.parametrize(
    ("data", "code"),
    [
        (bytes(MAX_REPLY_BYTES + 1), None),
        ("text", None),
        (b"\xff" * 50, pb.Notice.UNASKED),
        (pb.FromNode(hello=pb.Hello(name="x" * 99)).SerializeToString(), pb.Notice.MALFORMED),
        (None, pb.Notice.BUSY),
    ],
    ids=["oversized", "text", "no protobuf", "out of bounds", "idle"],
)
@in_loop
async def test_a_bad_socket_is_dropped(hub, data, code):
    async with AsTab.connect(hub.page) as tab, asyncio.timeout(30):
        await tab.receive()
        if data:
            await (tab.socket.send_str(data) if isinstance(data, str) else tab.socket.send_bytes(data))
        if code:
            assert (await tab.receive()).refusal.code == code
        with pytest.raises(LostError):
            await tab.receive()


@in_loop
async def test_a_member_that_answers_no_ping_is_dropped_and_one_that_does_is_shown_life(hub):
    async with AsTab.connect(hub.page) as awake, AsTab.connect(hub.page) as deaf, asyncio.timeout(30):
        await welcomed(awake, hub.invite, Role("awake"))
        await welcomed(deaf, hub.invite, Role("deaf"))
        # aiohttp answers pings only while it is asked for a message.
        while "deaf dropped out" not in hub.server.err:
            assert (await awake.socket.receive()).data == b""
        assert "awake dropped out" not in hub.server.err


@in_loop
async def test_a_connection_that_never_finishes_a_request_is_dropped(hub):
    reader, writer = await asyncio.open_connection(*split_address(hub.page))
    writer.write(b"GET /swarm HTTP/1.1\r\nHost: loc")
    assert await asyncio.wait_for(reader.read(), 25) == b""


@pytest.mark.parametrize(
    ("headers", "opens"),
    [
        ({"Origin": "https://swarm.example"}, True),
        ({"Origin": "https://swarm.example", "Host": "swarm.example"}, True),
        ({"Origin": "https://proxy.example", "X-Forwarded-Host": "proxy.example"}, True),
        ({"Origin": "http://swarm.example"}, False),
        ({"Origin": "https://swarm.example.evil.example"}, False),
        ({"Origin": "http://evil.example", "Host": "evil.example"}, False),
        ({"Origin": "null"}, False),
        ({}, False),
    ],
)
@in_loop
async def test_only_the_runs_own_page_opens_the_socket(hub, headers, opens):
    async with aiohttp.ClientSession() as session:
        try:
            await (await session.ws_connect(f"ws://{hub.page}/swarm", headers=headers)).close()
        except aiohttp.WSServerHandshakeError as error:
            assert (error.status, opens) == (403, False)
        else:
            assert opens


@in_loop
async def test_clients_of_both_kinds_finish_a_run_in_one_hub(shell):
    shell.write("run.toml", run_text(30, "population = 32, unit = 1"))
    server = shell.serve("--browser", "--page", page := free_address(), "--no-anchor", "--wait-for", 9)
    public, anchor = map(Invite.decode, shell.invites(server))
    nodes = [Light(anchor), *(Light(public, page=each) for each in ["", page] * 4)]
    await asyncio.gather(*(node.work() for node in nodes))
    server.succeed()
    assert [node["state"] for node in shell.status()["nodes"]].count("trusted") == 8


def test_a_link_has_the_pages_public_address_and_none_of_the_hubs(hub):
    link = hub.run("invite", "run", "--link")
    assert link == f"https://swarm.example/runs/1/join#{hub.invite.run.hex()}{hub.invite.secret.hex()}\n"
    assert link in hub.server.out
