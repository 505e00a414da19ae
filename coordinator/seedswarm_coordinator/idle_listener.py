"""Listens at the coordinator's address while no run is served there: for a restore, or for an amendment."""

from __future__ import annotations

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, suppress

from seedswarm.core.errors import ProtocolError
from seedswarm.core.wire import seedswarm_pb2 as pb
from seedswarm.network import streams, tls


@asynccontextmanager
async def holding(
    address: str, identity: tls.Identity, takes: Callable[[streams.Stream], Awaitable[bool]], reason: str
) -> AsyncIterator[int]:
    """Keep the streams that `takes` wants open until the block ends. Every node is then told to try later."""
    over = asyncio.Event()

    async def handle(stream: streams.Stream) -> None:
        with suppress(ProtocolError, TimeoutError):
            if await takes(stream):
                await over.wait()
        await stream.refuse(pb.Notice.BUSY, reason)

    async with streams.accepting(address, identity, handle) as port:
        try:
            yield port
        finally:
            over.set()
