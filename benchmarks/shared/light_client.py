"""A light client: a real transport and handshake, but it keeps no parameters and makes its losses up."""

import asyncio
import random
import secrets
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass

import aiohttp

from seedswarm.core import conversation
from seedswarm.core.chain.genesis import Description
from seedswarm.core.chain.signing import tab_binding
from seedswarm.core.conversation import Conversation, Prepare, Role, TryLaterError
from seedswarm.core.errors import LostError
from seedswarm.core.wire import codec
from seedswarm.core.wire import seedswarm_pb2 as pb
from seedswarm.core.wire.invites import Invite
from seedswarm.storage.keys import Key
from seedswarm_node.backoff import Backoff
from seedswarm_node.connection import Connection
from seedswarm_node.dialling import connect


class AsTab(Connection):
    """A WebSocket to the run's page, as a tab opens it."""

    host = ""

    def __init__(self, page: str, socket: aiohttp.ClientWebSocketResponse) -> None:
        self.address, self.certificate, self.socket = page, tab_binding(f"http://{page}"), socket

    @classmethod
    @asynccontextmanager
    async def connect(cls, page: str, origin: str = "") -> AsyncIterator["AsTab"]:
        async with (
            aiohttp.ClientSession() as session,
            session.ws_connect(f"ws://{page}/swarm", origin=origin or f"http://{page}") as socket,
        ):
            yield cls(page, socket)

    async def send(self, message: pb.FromNode) -> None:
        with suppress(ConnectionError):
            await self.socket.send_bytes(message.SerializeToString())

    async def _read(self) -> bytes:
        while (message := await self.socket.receive()).type is aiohttp.WSMsgType.BINARY:
            if message.data:
                return message.data
        raise LostError("the socket closed")

    async def _wait_closed(self) -> None:
        await self.socket.receive()


@dataclass
class Light:
    invite: Invite
    parameters: int = 1000
    """What it claims, if it is the first anchor."""
    evaluation_seconds: float = 0.0
    page: str = ""
    """With the HOST:PORT of the run's page, it connects as a tab, and otherwise over gRPC."""

    def __post_init__(self) -> None:
        self.key = Key(secrets.token_bytes(32))

    async def work(self, stay: bool = True) -> None:
        """Until the run finishes; or without `stay`, until the handshake is done."""
        backoff = Backoff(random.Random())
        while True:
            try:
                async with AsTab.connect(self.page) if self.page else connect(self.invite) as connection:
                    return await self._converse(connection, stay)
            except (LostError, TryLaterError):
                await asyncio.sleep(backoff.next())

    async def _converse(self, connection: Connection, stay: bool) -> None:
        talk = Conversation(self.key, self.invite, Role("light"), connection.certificate)
        while True:
            match talk.receive(await connection.receive()):
                case pb.FromNode() as message:
                    await connection.send(message)
                case Prepare(genesis=None):
                    await connection.send(
                        talk.describe(Description(count=self.parameters, dtype="float32", digests={}))
                    )
                case Prepare(genesis=genesis) if genesis:
                    await connection.send(talk.ready(0, genesis.head, 1))
                    if stay:
                        await self._follow(connection)
                    return await connection.leave(conversation.goodbye())

    async def _follow(self, connection: Connection) -> None:
        """It checks nothing, or thousands of these would be slower than the coordinator that they measure."""
        round = None
        while not (update := (await connection.receive()).update).HasField("finish"):
            message = pb.FromNode(report=pb.Report(update=update.number))
            if update.HasField("lease"):
                round, units = codec.decode_lease(update, 0, 0, round)
                for unit in units:
                    # The same on every client, so that audits pass.
                    losses = [(round.basis + unit * side) % 97 for side in range(round.size(unit))]
                    (message.report.parents if unit < round.parents else message.report.values).extend(losses)
                message.report.seconds = self.evaluation_seconds * sum(map(round.cost, units))
                await asyncio.sleep(message.report.seconds)
            await connection.send(message)
