"""Reads a connection ahead, so that a new update or a broken link interrupts the lease in hand."""

from __future__ import annotations

import asyncio

from seedswarm.core.limits import WINDOW_UPDATES
from seedswarm.core.wire import seedswarm_pb2 as pb
from seedswarm_node.connection import Connection


class Inbox:
    def __init__(self, connection: Connection) -> None:
        self._queue: asyncio.Queue[pb.FromCoordinator | Exception] = asyncio.Queue(2 * WINDOW_UPDATES)
        self._reader = asyncio.create_task(self._read(connection))
        self.next = asyncio.create_task(self._queue.get())

    async def _read(self, connection: Connection) -> None:
        try:
            while True:
                await self._queue.put(await connection.receive())
        except Exception as error:
            # Whatever it is, `take` raises it. Nobody awaits this task.
            await self._queue.put(error)

    async def take(self) -> pb.FromCoordinator:
        item = await asyncio.shield(self.next)
        self.next = asyncio.create_task(self._queue.get())
        if isinstance(item, Exception):
            raise item
        return item

    @property
    def waiting(self) -> bool:
        return self.next.done() or not self._queue.empty()

    def close(self) -> None:
        self._reader.cancel()
        self.next.cancel()
