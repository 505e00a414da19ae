"""A real swarm on this machine: a coordinator, and node processes that reach it through simulated links."""

from __future__ import annotations

import asyncio
import random
from collections import defaultdict
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import count
from pathlib import Path

from seedswarm.core.errors import BannedError, UserError
from seedswarm.core.wire.invites import Invite, join_address, split_address
from seedswarm.runs.runfile import RunFile
from seedswarm_coordinator import status
from seedswarm_coordinator.folder import RunFolder
from seedswarm_coordinator.server import Server
from seedswarm_harness import liars
from seedswarm_harness.links import Link
from seedswarm_harness.proxy import Proxy
from seedswarm_harness.real_node import SimulatedOrders
from seedswarm_harness.results import Results
from seedswarm_harness.scenario import Group, Scenario
from seedswarm_node.supervised.parent import NodeProcess, Orders, keep_running

# Each node is two Python processes.
MAX_NODES = 64
_HOST = "127.0.0.1"


class LocalSwarm:
    """Plays a scenario in real time, with a process and a proxy for each node."""

    def __init__(self, run: RunFile, scenario: Scenario, folder: RunFolder) -> None:
        if len(scenario.nodes()) > MAX_NODES + 1:
            raise UserError(f"a simulation with real processes takes up to {MAX_NODES} nodes; add --virtual")
        self.server = Server(run, folder)
        self.proxies: dict[str, Proxy] = {}
        self._run, self._scenario, self._folder = run, scenario, folder
        self._results = Results()
        self._port = 0
        self._relays = scenario.relays()
        self._invites: defaultdict[str, asyncio.Future[Invite]] = defaultdict(asyncio.Future)
        """Each relay's invite, which is known once it listens."""

    async def run(self) -> status.Summary:
        core, nodes = self.server.core, self._scenario.nodes()
        core.wait_for = self._scenario.present_at_start
        if any(group.liar for group in nodes.values()):
            core.observers.append(self._results.observe)
        for name, group in nodes.items():
            self._results.nodes[name].liar = group.liar
        async with self.server.listening(join_address(_HOST, 0)) as self._port:
            await self.server.run_beside(*(self._run_node(name, group) for name, group in nodes.items()))
        relayed = {
            name: status.read(self._path(name))["nodes"]
            for name, invite in self._invites.items()
            if invite.done() and not invite.cancelled()
        }
        return self._results.extend(status.summary(self._folder.store, live=False), relayed)

    def _path(self, name: str) -> Path:
        return self._folder.path / ("anchor" if name == "anchor" else f"nodes/{name}")

    async def _run_node(self, name: str, group: Group) -> None:
        """Run one node of the scenario, through its restarts and, for a sybil, its new identities."""
        core = self.server.core
        if name != "anchor":
            # The anchor compiles any kernels first, and a bad objective then fails only once.
            await self.server.working.wait()
            await asyncio.sleep(group.join_after_s)
        for attempt in count(1):
            identity = name if attempt == 1 else f"{name}.{attempt}"
            try:
                await self._run_behind_proxy(identity, group, self._relays.get(name))
                return
            except BannedError:
                if core.wait_for and not group.behind:
                    core.wait_for -= 1
            except UserError as error:
                if group.liar and not core.wait_for:
                    # It told a lie that the protocol does not allow, and was refused.
                    return
                raise UserError(str(error) if name == "anchor" else f"{identity}: {error}") from None
            if not (group.liar and liars.find(group.liar).returns):
                return

    async def _run_behind_proxy(self, name: str, group: Group, relay: str | None) -> None:
        rng, seen = random.Random(f"{self._scenario.seed} {name}"), self._results.nodes[name]
        seen.liar = group.liar
        if relay:
            invite = await asyncio.shield(self._invites[relay])
        else:
            self._folder.add_invite(group.terms(name))
            invite = self._folder.invite(group.terms(name).name, [join_address(_HOST, self._port)])
        target = split_address(invite.addresses[0])
        async with Proxy(target, Link.parse(group.link), rng.getrandbits(32)) as proxy:
            self.proxies[name] = proxy
            settings = group.workers, group.slowdown, group.liar, self._run.trust.tolerance, group.relay
            text = replace(invite, addresses=(proxy.address,)).encode()
            orders = SimulatedOrders(text, str(self._path(name)), name, self._run.local, *settings)
            try:
                await (keep_running(orders) if name == "anchor" else self._churn(orders, group, rng))
            finally:
                seen.bytes_up, seen.bytes_down = proxy.bytes_up, proxy.bytes_down

    async def _churn(self, orders: Orders, group: Group, rng: random.Random) -> None:
        while True:
            async with NodeProcess.running(orders, partial(self._record_fact, orders.name)) as child:
                with suppress(TimeoutError):
                    if await asyncio.wait_for(child.wait(), group.lifetime(rng)):
                        return
                    raise UserError("it crashed; its output is above")
                child.kill()
            await asyncio.sleep(group.absence(rng))

    def _record_fact(self, name: str, fact: dict[str, str]) -> None:
        if "lie" in fact:
            self._results.nodes[name].lies.append(fact["lie"])
        if "invite" in fact and not self._invites[name].done():
            self._invites[name].set_result(Invite.decode(fact["invite"]))
