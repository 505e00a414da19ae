"""A tab's stream, as a hub sees it: one protobuf message in each binary message of a WebSocket."""

from __future__ import annotations

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress

from aiohttp import WSMsgType, web

from seedswarm.core.errors import LostError
from seedswarm.core.limits import KEEPALIVE_SECONDS, MAX_REPLY_BYTES
from seedswarm.core.wire import seedswarm_pb2 as pb
from seedswarm.network.streams import CLOSING_SECONDS, Stream
from seedswarm.util.tasks import stop


class _TabStream(Stream):
    # Behind a proxy, every tab comes from the hub's own machine. Without a host, none is told of peers, or dialled.
    host = ""

    def __init__(self, request: web.Request, socket: web.WebSocketResponse, origin: str) -> None:
        self._request, self._socket, self.origin = request, socket, origin

    async def _read(self) -> bytes:
        message = await self._socket.receive()
        if message.type is not WSMsgType.BINARY:
            # Closing would wait for ever for one that has stopped reading, and so would `send`.
            if (transport := self._request.transport) and transport.get_write_buffer_size():
                transport.abort()
            raise LostError("the connection closed")
        return message.data

    async def send(self, message: pb.FromCoordinator) -> None:
        try:
            await self._socket.send_bytes(message.SerializeToString())
        except ConnectionError:
            raise LostError("the connection broke") from None

    async def show_life(self) -> None:
        """Send an empty message now and then. A tab sees no pings, and a proxy closes a socket that is silent."""
        with suppress(LostError):
            while True:
                await asyncio.sleep(KEEPALIVE_SECONDS)
                await self.send(pb.FromCoordinator())


async def accept(
    request: web.Request, origin: str, handle: Callable[[Stream], Awaitable[None]]
) -> web.WebSocketResponse:
    """Give a request's socket to `handle`. One that sends text or too much, or misses a ping, is dropped."""
    socket = web.WebSocketResponse(
        timeout=CLOSING_SECONDS,
        heartbeat=2 * KEEPALIVE_SECONDS,
        compress=False,
        max_msg_size=MAX_REPLY_BYTES,
    )
    await socket.prepare(request)
    stream = _TabStream(request, socket, origin)
    life = asyncio.create_task(stream.show_life())
    try:
        with suppress(LostError):
            await handle(stream)
    finally:
        await stop(life)
    return socket
