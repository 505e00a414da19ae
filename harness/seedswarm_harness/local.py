"""A real swarm on this machine: a coordinator, and node processes that reach it through simulated links."""

from __future__ import annotations

import asyncio
import random
from contextlib import suppress
from itertools import count

from seedswarm.errors import UserError
from seedswarm.runfile import RunFile
from seedswarm.wire.invites import join_address
from seedswarm_coordinator import status
from seedswarm_coordinator.folder import RunFolder
from seedswarm_coordinator.roster import LOCAL, PUBLIC
from seedswarm_coordinator.server import Server
from seedswarm_harness import liars
from seedswarm_harness.links import Link
from seedswarm_harness.processes import NodeProcess, Orders, keep_running
from seedswarm_harness.proxy import Proxy
from seedswarm_harness.results import Results
from seedswarm_harness.scenario import Group, Scenario

# Each node is two Python processes.
MAX_NODES = 64
_HOST = "127.0.0.1"


class LocalSwarm:
    def __init__(self, run: RunFile, scenario: Scenario, folder: RunFolder) -> None:
        if len(scenario.nodes()) > MAX_NODES + 1:
            raise UserError(f"a simulation with real processes takes up to {MAX_NODES} nodes; add --virtual")
        self.server = Server(run, folder)
        self.proxies: dict[str, Proxy] = {}
        self._run, self._scenario, self._folder = run, scenario, folder
        self._results = Results()
        self._port = 0

    async def run(self) -> status.Summary:
        core, nodes = self.server.core, self._scenario.nodes()
        core.wait_for = self._scenario.present_at_start
        if any(group.liar for group in nodes.values()):
            core.observers.append(self._results.observe)
        for name, group in nodes.items():
            self._results.nodes[name].liar = group.liar
        async with self.server.listening(join_address(_HOST, 0)) as self._port:
            await self.server.run_beside(*(self._live(name, group) for name, group in nodes.items()))
        return self._results.extend(status.summary(self._folder.store, live=False), virtual=False)

    async def _live(self, name: str, group: Group) -> None:
        """One place in the scenario, through its deaths and, for a sybil, its new identities."""
        if name != "anchor":
            # The anchor compiles any kernels first, and reports a bad objective once.
            await self.server.working.wait()
            await asyncio.sleep(group.join_after_s)
        for attempt in count(1):
            identity = name if attempt == 1 else f"{name}.{attempt}"
            try:
                await self._linked(identity, group)
                return
            except UserError as error:
                if not any(
                    m.name == identity and m.banned_at is not None
                    for m in self.server.core.roster.members.values()
                ):
                    raise UserError(str(error) if name == "anchor" else f"{identity}: {error}") from None
                self.server.core.wait_for = max(0, self.server.core.wait_for - 1)
            if not (group.liar and liars.find(group.liar).returns):
                return

    async def _linked(self, name: str, group: Group) -> None:
        rng, seen = random.Random(f"{self._scenario.seed} {name}"), self._results.nodes[name]
        seen.liar = group.liar
        async with Proxy((_HOST, self._port), Link.parse(group.link), rng.getrandbits(32)) as proxy:
            self.proxies[name] = proxy
            invite = self._folder.invite(
                (LOCAL if name == "anchor" else PUBLIC).name, [proxy.address]
            ).encode()
            folder = self._folder.path / ("anchor" if name == "anchor" else f"nodes/{name}")
            settings = group.workers, group.slowdown, group.liar, self._run.trust.tolerance
            orders = Orders(invite, str(folder), name, self._run.local, *settings)
            try:
                await (keep_running(orders) if name == "anchor" else self._churn(orders, group, rng))
            finally:
                seen.bytes_up, seen.bytes_down = proxy.bytes_up, proxy.bytes_down

    async def _churn(self, orders: Orders, group: Group, rng: random.Random) -> None:
        while True:
            async with NodeProcess.running(orders, self._results.nodes[orders.name].lies.append) as child:
                with suppress(TimeoutError):
                    if await asyncio.wait_for(child.wait(), group.lifetime(rng)):
                        return
                    raise UserError("it crashed; its output is above")
                child.kill()
            await asyncio.sleep(group.absence(rng))
