"""`join --share`: serves this node's copy of the chain to other members."""

from __future__ import annotations

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress

from seedswarm.core.errors import ProtocolError
from seedswarm.core.limits import BAN_MARK_BYTES, MAX_PEER_STREAMS, PAGE_SECONDS
from seedswarm.core.wire import seedswarm_pb2 as pb
from seedswarm.network import streams, tls
from seedswarm.storage.archive import Archive
from seedswarm.storage.store import Store
from seedswarm_node.folder import NodeFolder

# A joiner that asks for nothing this long makes room for another. It may be waiting on its other peers.
IDLE_SECONDS = 10 * PAGE_SECONDS


class Sharer:
    """The server that makes a node a peer: it answers members' requests for pages."""

    def __init__(self, folder: NodeFolder, run: bytes, bytes_per_second: float) -> None:
        self.bytes_sent = 0
        self._folder, self._run, self._rate = folder, run, bytes_per_second
        self._free_at = 0.0
        self._identity = tls.Identity.create(folder.key)
        self._streams = 0

    @asynccontextmanager
    async def listening(self, address: str) -> AsyncIterator[int]:
        """Listen, and yield the port. It opens the database anew: another thread may be using the node's."""
        with Store.existing(self._folder.path) as self._store:
            async with streams.accepting(address, self._identity, self._accept) as port:
                yield port

    async def _accept(self, stream: streams.Stream) -> None:
        if self._streams >= MAX_PEER_STREAMS or not (genesis := self._store.genesis()):
            await stream.refuse(pb.Notice.BUSY, "it is busy")
            return
        self._streams += 1
        try:
            with suppress(TimeoutError):
                await self._serve(stream, Archive(self._store, genesis))
        except ProtocolError as error:
            await stream.refuse(pb.Notice.MALFORMED, str(error))
        finally:
            self._streams -= 1

    async def _serve(self, stream: streams.Stream, archive: Archive) -> None:
        hello = await stream.greet_member(self._run, self._identity.certificate)
        answer = pb.FromCoordinator(offer=archive.offer())
        # Checked after each answer is read, since a ban is stored before any step that follows it.
        while not self._is_banned(hello.key):
            await self._send(stream, answer)
            fetch = (await asyncio.wait_for(stream.expect("fetch"), IDLE_SECONDS)).fetch
            answer = pb.FromCoordinator(page=archive.page(fetch.after))
        await stream.refuse(pb.Notice.BANNED, "this node is banned from the run")

    def _is_banned(self, key: bytes) -> bool:
        return key[:BAN_MARK_BYTES].hex() in self._store.note("banned", [])

    async def _send(self, stream: streams.Stream, message: pb.FromCoordinator) -> None:
        """Send a message in its turn, so that all streams together stay within the rate."""
        size, now = message.ByteSize(), asyncio.get_running_loop().time()
        start = max(now, self._free_at)
        self._free_at = start + size / self._rate
        await asyncio.sleep(start - now)
        self.bytes_sent += size
        await asyncio.wait_for(stream.send(message), IDLE_SECONDS)
