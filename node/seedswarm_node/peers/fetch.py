"""Fetches history from peers into a node's folder."""

from __future__ import annotations

import asyncio
import logging
from contextlib import AsyncExitStack

from seedswarm.core import conversation
from seedswarm.core.chain.genesis import Genesis
from seedswarm.core.errors import LostError, ProtocolError, UserError
from seedswarm.core.history.verifier import ChainVerifier
from seedswarm.core.limits import HANDSHAKE_SECONDS
from seedswarm.core.wire import bounds, codec
from seedswarm.core.wire import seedswarm_pb2 as pb
from seedswarm.network.download import Download, Source
from seedswarm.storage.archive import Offer, stored_lineage
from seedswarm.storage.keys import signed_by
from seedswarm.util.tasks import stop
from seedswarm_node.connection import Connection
from seedswarm_node.dialling import connect_to, reach
from seedswarm_node.folder import NodeFolder
from seedswarm_node.recovery import ConflictError
from seedswarm_node.replica import divergence

log = logging.getLogger("seedswarm")

# Once one peer has answered, the others get as long again, plus this.
LATE_SECONDS = 2.0


async def catch_up(folder: NodeFolder, genesis: Genesis, addresses: list[str], alone: bool = False) -> bool:
    """Fetch the steps that the folder lacks from peers, and return whether any answered.

    A node that is `alone`, without its coordinator, also takes restores and checkpoints from them.
    """
    store = folder.store
    async with AsyncExitStack() as stack:
        sources = await _open_all(folder, genesis, addresses, stack)
        if alone and sources:
            latest = max((source.offer.lineage for source in sources), key=lambda lineage: lineage.epoch)
            try:
                divergence.follow_restore(store, store.tip(genesis)[0], latest, folder.path)
            except ConflictError as conflict:
                raise UserError(divergence.keep_evidence(folder.path, folder.run, conflict)) from None
        verifier = ChainVerifier(
            signed_by(folder.run), genesis, stored_lineage(store), *store.tip(genesis), store.amendments()
        )
        await Download(store, verifier, sources).run()
        checkpoints = (each.offer.checkpoint for each in sources if each.offer.lineage == verifier.lineage)
        start = max(filter(None, checkpoints), key=lambda checkpoint: checkpoint.generation, default=None)
        if alone and start and start.generation > verifier.generation:
            with store.transaction():
                store.start_from(verifier.jump(start))
            await catch_up(folder, genesis, addresses)
    return bool(sources)


async def _open_all(
    folder: NodeFolder, genesis: Genesis, addresses: list[str], stack: AsyncExitStack
) -> list[Source]:
    now, sources = asyncio.get_running_loop().time, list[Source]()
    start, waiting = now(), {asyncio.create_task(_open(folder, genesis, a, stack)): a for a in addresses}
    deadline = start + HANDSHAKE_SECONDS
    try:
        while waiting and now() < deadline:
            done, _ = await asyncio.wait(
                waiting, timeout=deadline - now(), return_when=asyncio.FIRST_COMPLETED
            )
            for task in done:
                address = waiting.pop(task)
                try:
                    sources.append(task.result())
                    deadline = min(deadline, 2 * now() - start + LATE_SECONDS)
                except (LostError, ProtocolError) as error:
                    log.warning("no history is taken from %s: %s", address, error)
    finally:
        for address in waiting.values():
            log.warning("no history is taken from %s: it does not answer", address)
        await stop(*waiting)
    return sources


async def _open(folder: NodeFolder, genesis: Genesis, address: str, stack: AsyncExitStack) -> Source:
    # Any certificate will do: a peer is sent no secret, and all that it sends is checked.
    connection = await stack.enter_async_context(connect_to(await reach(address)))
    challenge = (await _expect(connection, "challenge")).challenge
    hello = conversation.proving(folder.key, folder.run, connection.certificate, challenge)
    hello.ticket = folder.ticket
    await connection.send(pb.FromNode(hello=hello))
    offer = Offer.read((await _expect(connection, "offer")).offer, folder.run)
    if offer.genesis != genesis:
        raise ProtocolError("it serves another run")

    async def fetch(after: int) -> pb.Page:
        await connection.send(pb.FromNode(fetch=pb.Fetch(after=after)))
        return (await _expect(connection, "page")).page

    return Source(address, offer, fetch)


async def _expect(connection: Connection, kind: str) -> pb.FromCoordinator:
    bounds.check(message := await connection.receive())
    if message.WhichOneof("body") != kind:
        raise ProtocolError(
            codec.reason(message.refusal.reason) or f"it did not send the {kind} that was due"
        )
    return message
