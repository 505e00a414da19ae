"""A tab's connection to its hub: one protobuf message in each binary message of a WebSocket."""

from __future__ import annotations

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any

from seedswarm.core.chain.signing import tab_binding
from seedswarm.core.errors import LostError
from seedswarm.core.limits import KEEPALIVE_SECONDS, KEEPALIVE_TIMEOUT_SECONDS
from seedswarm.core.wire import seedswarm_pb2 as pb
from seedswarm.util import tab
from seedswarm_node.connection import Connection


class _WebSocket(Connection):
    host = ""

    def __init__(self, address: str, origin: str) -> None:
        self.address, self.certificate = address, tab_binding(origin)
        self._messages = asyncio.Queue[bytes | None]()
        self._closed = asyncio.Event()
        self.handle = tab.host().connect(tab.callback(self._receive), tab.callback(self._close))

    async def send(self, message: pb.FromNode) -> None:
        self.handle.send(tab.converted(message.SerializeToString()))

    def _receive(self, data: Any) -> None:
        self._messages.put_nowait(data.to_bytes())

    def _close(self) -> None:
        self._messages.put_nowait(None)
        self._closed.set()

    async def _read(self) -> bytes:
        # An empty message only shows that the link is alive: a browser tells nothing of pings.
        data: bytes | None = b""
        try:
            while data == b"":
                async with asyncio.timeout(KEEPALIVE_SECONDS + KEEPALIVE_TIMEOUT_SECONDS):
                    data = await self._messages.get()
        except TimeoutError:
            raise LostError("the connection is silent") from None
        if data is None:
            raise LostError("the connection was closed or refused")
        return data

    async def _wait_closed(self) -> None:
        await self._closed.wait()


@asynccontextmanager
async def connect(address: str, origin: str) -> AsyncIterator[Connection]:
    connection = _WebSocket(address, origin)
    try:
        yield connection
    finally:
        connection.handle.close()
