"""`join --relay`: a volunteer that answers its leases through members of its own."""

from __future__ import annotations

import asyncio
import random
from collections.abc import Callable
from contextlib import AsyncExitStack
from dataclasses import replace
from typing import Any

from seedswarm.core.conversation import Prepare, Task
from seedswarm.core.rounds.round import Work
from seedswarm.core.wire.invites import Invite
from seedswarm.network import listening, tls
from seedswarm.storage.archive import stored_lineage
from seedswarm.util.tasks import stop
from seedswarm_coordinator.hub.controls import PUBLIC
from seedswarm_coordinator.hub.folder import HubFolder
from seedswarm_coordinator.hub.server import HubServer
from seedswarm_coordinator.hub.store import HubStore
from seedswarm_coordinator.scheduling.leases import Lease
from seedswarm_node.client import Ending
from seedswarm_node.volunteer import Volunteer
from seedswarm_relay.logic import Relay


class RelayVolunteer(Volunteer):
    """A node that runs a hub, and shares its leases out among that hub's members. Call `relay_at` before `run`."""

    def relay_at(self, listen: str, advertise: list[str], announce: Callable[[Invite], None]) -> None:
        """Set the address at which members join. `announce` is given their invite once they can."""
        listening.check_free(listen)
        self.role = replace(self.role, relay=True)
        self._listen, self._advertise = listen, advertise
        self._announce: Callable[[Invite], None] | None = announce
        self._server: HubServer[Relay] | None = None
        self._settings: tuple[object, ...] = ()
        self._serving = AsyncExitStack()
        self._hub_error: asyncio.Future[BaseException] = asyncio.get_running_loop().create_future()
        self._stack.push_async_callback(self._serving.aclose)

    async def run(self) -> Ending:
        """Work as any node does, but stop at once if the hub fails."""
        work = asyncio.create_task(super().run())
        try:
            either: list[asyncio.Future[Any]] = [work, self._hub_error]
            await asyncio.wait(either, return_when=asyncio.FIRST_COMPLETED)
        finally:
            await stop(work)
        if self._hub_error.done():
            raise self._hub_error.result()
        return work.result()

    def _hub_ended(self, running: asyncio.Task[None]) -> None:
        if not running.cancelled() and (error := running.exception()) and not self._hub_error.done():
            self._hub_error.set_result(error)

    @property
    def workers(self) -> int:
        return self._hub.core.workers(self.engine.pool.size)

    @property
    def _hub(self) -> HubServer[Relay]:
        assert self._server is not None
        return self._server

    async def loaded(self, prepare: Prepare) -> None:
        """Start the hub, or restart it if the stored chain or the run's settings have changed.

        Otherwise members stay connected through an outage upstream.
        """
        path, store = self._folder.path, self._folder.store
        settings = prepare.amendment, prepare.timeout, prepare.trust, prepare.profile
        if self._server and settings == self._settings:
            pages = self._server.core.pages
            if pages.lineage == stored_lineage(store) and pages.generation == store.tip(pages.genesis)[0]:
                self._pass_down(prepare)
                return
        self._settings = settings
        await self._serving.aclose()
        folder = HubFolder(path, self._folder.key, self._serving.enter_context(HubStore.existing(path)))
        folder.add_invite(PUBLIC)
        series = folder.key.series(prepare.proposal.use)
        identity = tls.Identity.create(folder.key, series, folder.run)
        core = Relay(
            folder.run, identity.certificate, folder.store, prepare, random.SystemRandom(), self._now()
        )
        core.gate.series = series
        self._server = HubServer(core, folder, identity)
        self._pass_down(prepare)
        port = await self._serving.enter_async_context(self._server.listening(folder.same_port(self._listen)))
        folder.store_addresses(self._listen, port, self._advertise)
        self._running = asyncio.create_task(self._server.run())
        self._running.add_done_callback(self._hub_ended)
        self._serving.push_async_callback(stop, self._running)
        if announce := self._announce:
            self._announce = None
            announce(folder.invite(PUBLIC.name))

    async def chain_dropped(self) -> None:
        await super().chain_dropped()
        await self._serving.aclose()
        self._server = None

    def _pass_down(self, prepare: Prepare) -> None:
        core = self._hub.core
        core.bulletin.description, core.bulletin.page = prepare.description, prepare.page
        core.bulletin.kits = prepare.welcome.kits
        core.bans.inherit(prepare.welcome.banned)
        core.upstream = self.engine.status

    async def follow(self, task: Task) -> str:
        relay = self._hub.core
        for round, unit in relay.disputed(task):
            relay.rechecked(round, unit, await self.engine.pool.evaluate(round, [unit]))
        digest = await super().follow(task)
        relay.follow(task, digest, self._now())
        self._hub.stirred.set()
        if task.finish:
            await self._running
        return digest

    async def evaluate(self, task: Task) -> Work:
        hub, own = self._hub, None
        try:
            while (work := hub.core.work(self._now())) is None:
                if lease := hub.core.take_own():
                    own = asyncio.create_task(self._evaluate_own(lease))
                await hub.polled.wait()
                hub.polled.clear()
                if own and own.done():
                    own.result()
            return work
        finally:
            hub.core.end()
            if own:
                await stop(own)

    async def _evaluate_own(self, lease: Lease) -> None:
        try:
            work = await self.engine.pool.evaluate(lease.round, lease.units, bool(lease.split))
            with self._hub.calling():
                self._hub.core.settle_own(lease, work, self._now())
        finally:
            self._hub.stirred.set()
