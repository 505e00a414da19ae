"""Tells every open page how the run ended, before the dashboard closes."""

from __future__ import annotations

import asyncio
import json
import math
from collections.abc import Awaitable, Callable
from contextlib import suppress
from urllib.parse import parse_qsl

from aiohttp import WSMsgType, web

from seedswarm_coordinator.dashboard.view import Selection
from seedswarm_coordinator.status import Summary

# A page that asked within this time is still watching, and gets as long again to take the run's end.
WATCHING_SECONDS = 2.5
# Each socket takes a file descriptor that a node might need. Further pages do without.
MAX_SOCKETS = 256
_HEARTBEAT_SECONDS, _QUERY_BYTES = 45, 8192

Status = Callable[[Selection], Awaitable[Summary]]
"""Gives what one viewer may see of the run."""


class Audience:
    """The pages that are watching.

    A background tab's timers hardly run, so each page holds a WebSocket, and is sent its last status through that.
    A held request would do the same, but six tabs would take all of a browser's connections to the host.
    """

    def __init__(self) -> None:
        self._now = asyncio.get_running_loop().time
        self._sockets: dict[web.WebSocketResponse, tuple[Status, Selection]] = {}
        self._polled_at = -math.inf

    def polled_without_socket(self) -> None:
        self._polled_at = self._now()

    async def listen(self, request: web.Request, status: Status) -> web.WebSocketResponse:
        """Hold a page's socket. The page sends the query of its status whenever that changes."""
        if len(self._sockets) >= MAX_SOCKETS:
            raise web.HTTPServiceUnavailable(text="Too many pages are open.\n")
        socket = web.WebSocketResponse(heartbeat=_HEARTBEAT_SECONDS, max_msg_size=_QUERY_BYTES)
        await socket.prepare(request)
        self._sockets[socket] = status, Selection()
        try:
            async for message in socket:
                if message.type is WSMsgType.TEXT:
                    with suppress(ValueError):
                        self._sockets[socket] = status, Selection.read(dict(parse_qsl(message.data)))
        finally:
            del self._sockets[socket]
        return socket

    async def tell(self) -> None:
        """Send the last status to each socket, and wait for pages that can only ask for it."""
        polling = self._now() < self._polled_at + WATCHING_SECONDS
        last = {socket: await status(wanted) for socket, (status, wanted) in list(self._sockets.items())}
        sends = [_send(socket, status) for socket, status in last.items()]
        await _briefly(*sends, asyncio.sleep(WATCHING_SECONDS * polling))

    async def dismiss(self, app: web.Application) -> None:
        await _briefly(*(socket.close() for socket in self._sockets))


async def _briefly(*work: Awaitable[object]) -> None:
    """Do the work, but let no page that has stopped reading hold up the exit."""
    with suppress(TimeoutError):
        await asyncio.wait_for(asyncio.gather(*work), WATCHING_SECONDS)


async def _send(socket: web.WebSocketResponse, status: Summary) -> None:
    with suppress(ConnectionError):
        await socket.send_str(json.dumps(status))
