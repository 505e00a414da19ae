"""Counts the bytes that pass between a client and a server."""

import asyncio
import threading
from collections.abc import Iterator
from concurrent.futures import Future
from contextlib import contextmanager

from seedswarm.core.wire.invites import split_address
from seedswarm_harness.proxy import Proxy


@contextmanager
def counting(address: str) -> Iterator[Proxy]:
    """A proxy to an address, which counts TCP payload, in a thread of its own."""
    made, done = Future[Proxy](), threading.Event()

    async def serve() -> None:
        async with Proxy(split_address(address)) as proxy:
            made.set_result(proxy)
            await asyncio.to_thread(done.wait)

    (thread := threading.Thread(target=asyncio.run, args=[serve()])).start()
    try:
        yield made.result()
    finally:
        done.set()
        thread.join()
