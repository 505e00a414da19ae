"""A node on a volunteer's own machine: it dials its hub over gRPC, and exchanges history with peers."""

from __future__ import annotations

import logging
from collections.abc import Awaitable, Callable
from contextlib import AbstractAsyncContextManager
from dataclasses import replace

from seedswarm.core.chain.genesis import Genesis
from seedswarm.core.conversation import Prepare
from seedswarm.util.units import counted
from seedswarm_node.client import Client
from seedswarm_node.connection import Connection
from seedswarm_node.dialling import connect
from seedswarm_node.peers import fetch
from seedswarm_node.peers.serve import Sharer

log = logging.getLogger("seedswarm")


class Volunteer(Client):
    vet: Callable[[Prepare], Awaitable[None]] | None = None
    """A check of the proposal, awaited once before any of the objective's code runs."""

    async def share(self, address: str, bytes_per_second: float) -> Sharer:
        """Serve the history from now until `run` ends."""
        sharer = Sharer(self._folder, self._invite.run, bytes_per_second)
        port = await self._stack.enter_async_context(sharer.listening(address))
        self.role = replace(self.role, share_port=port)
        return sharer

    def connect(self) -> AbstractAsyncContextManager[Connection]:
        return connect(self._invite)

    async def agree(self, prepare: Prepare) -> None:
        if self.vet:
            await self.vet(prepare)
            self.vet = None

    async def catch_up(self, genesis: Genesis, addresses: list[str], alone: bool = False) -> None:
        before = self._folder.store.tip(genesis)
        log.info("asking %s for the history", counted(len(addresses), "peer"))
        try:
            await fetch.catch_up(self._folder, genesis, addresses, alone)
        finally:
            if (after := self._folder.store.tip(genesis)) != before:
                self.engine.invalidate()
                log.info(f"peers brought this node from generation {before[0]:,} to {after[0]:,}")
