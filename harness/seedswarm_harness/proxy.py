"""A TCP proxy on loopback that makes real connections behave as a `Link` says."""

from __future__ import annotations

import asyncio
import math
import socket
import struct
from collections.abc import Awaitable, Callable, Coroutine
from contextlib import suppress
from functools import partial
from random import Random
from typing import Any, Self

from seedswarm.util.tasks import stop
from seedswarm_harness.links import Lane, Line, Link

# Bytes cross in pieces of about this much line time, so that connections take turns.
PIECE_S = 0.02
MAX_PIECE_BYTES = 1 << 16
# Like a TCP window: a connection with this many pieces under way is not read.
WINDOW_PIECES = 128
# The line is fed this far ahead, so that late timers cost no bandwidth.
AHEAD_S = 0.05

_Piece = tuple[float, bytes]
"""A piece's arrival time, and its bytes. No bytes mean the end of the stream."""


class _Direction:
    """Carries one direction of every connection."""

    def __init__(self, lane: Lane, rng: Random) -> None:
        self._now = asyncio.get_running_loop().time
        self.line = Line(lane, rng, self._now())
        self.delivered = 0
        self.swallowing = False
        self._held_until = 0.0
        self._instant = lane == Lane()
        self._piece_bytes = math.ceil(min(lane.bytes_per_s * PIECE_S, MAX_PIECE_BYTES))

    def stall(self, seconds: float) -> None:
        self.line.stall(self._now(), seconds)
        self._held_until = max(self._held_until, self._now() + seconds)

    async def signal(self) -> bool:
        """Pass a packet without payload, and tell whether it arrived."""
        if (arrival := self._send(0)) is not None:
            await self._wait(arrival)
        return arrival is not None

    async def carry(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        """Copy one connection's bytes, until the sender has finished or the receiver has gone."""
        try:
            if self._instant:
                await self._read(reader, partial(self._deliver, writer))
            else:
                await self._carry_queued(reader, writer)
        except* OSError:
            pass

    async def _carry_queued(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        window: asyncio.Queue[_Piece] = asyncio.Queue(WINDOW_PIECES)

        async def deliver() -> None:
            while True:
                await self._deliver(writer, await window.get())
                window.task_done()

        async with asyncio.TaskGroup() as group:
            delivering = group.create_task(deliver())
            await self._read(reader, window.put)
            await window.join()
            delivering.cancel()

    async def _read(self, reader: asyncio.StreamReader, forward: Callable[[_Piece], Awaitable[None]]) -> None:
        while True:
            data = await _receive(reader, self._piece_bytes)
            if (arrival := self._send(len(data))) is None:
                await _swallow(reader)
                return
            await forward((arrival, data))
            if not data:
                return
            await self._wait(self.line.free_at - AHEAD_S)

    async def _deliver(self, writer: asyncio.StreamWriter, piece: _Piece) -> None:
        arrival, data = piece
        await self._wait(arrival)
        if data:
            writer.write(data)
            self.delivered += len(data)
            await writer.drain()
        else:
            writer.write_eof()

    def _send(self, size: int) -> float | None:
        return None if self.swallowing else self.line.send(self._now(), size)

    async def _wait(self, until: float) -> None:
        while (seconds := max(until, self._held_until) - self._now()) > 0:
            await asyncio.sleep(seconds)


async def _receive(reader: asyncio.StreamReader, size: int) -> bytes:
    """Read up to `size` bytes. A broken connection ends like a closed one, after the bytes under way."""
    try:
        return await reader.read(size)
    except OSError:
        return b""


async def _swallow(reader: asyncio.StreamReader) -> None:
    while await _receive(reader, MAX_PIECE_BYTES):
        pass


def _reset(writer: asyncio.StreamWriter) -> None:
    """Close a connection with a TCP reset, by lingering for no time."""
    if (connection := writer.get_extra_info("socket")).fileno() >= 0:
        connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        writer.transport.abort()


class Proxy:
    """Forwards TCP connections to `target` over a simulated link.

    Use it with `async with`. asyncio sets TCP_NODELAY on every connection.
    """

    def __init__(self, target: tuple[str, int], link: Link | None = None, seed: int = 0) -> None:
        self.target = target
        """Where new connections go."""
        self.link = link or Link()
        self._seed = seed
        self._connections: set[asyncio.Task[None]] = set()
        self._timers: set[asyncio.Task[None]] = set()
        self._writers: set[asyncio.StreamWriter] = set()

    async def __aenter__(self) -> Self:
        self._up = _Direction(self.link.up, Random(f"{self._seed} up"))
        self._down = _Direction(self.link.down, Random(f"{self._seed} down"))
        self._server = await asyncio.start_server(self._accept, "127.0.0.1", 0, backlog=socket.SOMAXCONN)
        self.port: int = self._server.sockets[0].getsockname()[1]
        for direction in (self._up, self._down):
            _start(self._timers, self._reset_at_random(direction.line))
        return self

    async def __aexit__(self, *_: object) -> None:
        self._server.close()
        self.reset()
        await stop(*self._timers, *self._connections)
        await self._server.wait_closed()

    @property
    def address(self) -> str:
        return f"127.0.0.1:{self.port}"

    @property
    def bytes_up(self) -> int:
        """TCP payload delivered to the server, over all connections."""
        return self._up.delivered

    @property
    def bytes_down(self) -> int:
        return self._down.delivered

    def reset(self) -> None:
        """Break every open connection, at both ends."""
        while self._writers:
            _reset(self._writers.pop())
        for connection in self._connections:
            connection.cancel()

    def stall(self, seconds: float) -> None:
        """Deliver nothing for `seconds`. Nothing is lost."""
        self._up.stall(seconds)
        self._down.stall(seconds)

    def black_hole(self) -> None:
        """Swallow all that is sent until `heal`, and tell neither end."""
        self._up.swallowing = self._down.swallowing = True

    def heal(self) -> None:
        """End a `black_hole`. A connection that lost bytes in it stays silent in that direction."""
        self._up.swallowing = self._down.swallowing = False

    def _accept(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        if self._server.is_serving():
            self._writers.add(writer)
            _start(self._connections, self._connect(reader, writer))
        else:
            _reset(writer)

    async def _connect(self, from_client: asyncio.StreamReader, client: asyncio.StreamWriter) -> None:
        ends = [client]
        try:
            if not (await self._up.signal() and await self._down.signal()):
                await _swallow(from_client)
                return
            from_server, server = await asyncio.open_connection(*self.target)
            ends.append(server)
            self._writers.add(server)
            async with asyncio.TaskGroup() as group:
                group.create_task(self._up.carry(from_client, server))
                group.create_task(self._down.carry(from_server, client))
            for end in ends:
                end.close()
                with suppress(OSError):
                    await end.wait_closed()
        except OSError:
            pass  # The target refused, and the reset below tells the client.
        finally:
            for end in self._writers.intersection(ends):
                self._writers.remove(end)
                _reset(end)

    async def _reset_at_random(self, line: Line) -> None:
        now = asyncio.get_running_loop().time
        due = now()
        while (due := line.next_reset(max(due, now()))) < math.inf:
            await asyncio.sleep(due - now())
            self.reset()


def _start(tasks: set[asyncio.Task[None]], work: Coroutine[Any, Any, None]) -> None:
    task = asyncio.create_task(work)
    tasks.add(task)
    task.add_done_callback(tasks.discard)
