"""A scenario played in virtual time."""

from __future__ import annotations

import random
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from typing import Any

from seedswarm.core.errors import BannedError, UserError
from seedswarm.objectives.builtin import traits_of
from seedswarm.objectives.surveying import survey
from seedswarm.runs.building import build
from seedswarm.runs.runfile import RunFile
from seedswarm.storage.keys import Key
from seedswarm.storage.stored_chain import stored_profile
from seedswarm_coordinator import status
from seedswarm_coordinator.folder import RunFolder
from seedswarm_coordinator.hub.store import HubStore
from seedswarm_coordinator.logic import Coordinator
from seedswarm_harness.results import Results
from seedswarm_harness.scenario import Group, Scenario
from seedswarm_harness.virtual.hub import CERTIFICATE, VirtualHub
from seedswarm_harness.virtual.network import Clock
from seedswarm_harness.virtual.node import VirtualNode, World
from seedswarm_harness.virtual.relay import VirtualRelay

DEFAULT_EVALUATION_SECONDS = 0.01
# Starting a process with a new key takes about this.
RETURN_SECONDS = 2.0


class VirtualSwarm:
    """A coordinator and a scenario's nodes, in one process and on one virtual clock.

    Only evaluations and links take virtual time. Without a folder, nothing is written to disk. `kinds` gives
    the class of a group's nodes, by the group's name.
    """

    def __init__(
        self,
        run: RunFile,
        scenario: Scenario,
        folder: RunFolder | None = None,
        kinds: Mapping[str, Callable[..., VirtualNode]] | None = None,
    ) -> None:
        self._kinds = kinds or {}
        self.clock = Clock()
        self.nodes: dict[str, VirtualNode] = {}
        self._scenario, self._results = scenario, Results()
        self._wait_for = scenario.present_at_start
        rng = random.Random(scenario.seed)
        # It is drawn even if a folder has its own, so that keeping the run does not change it.
        key = Key(rng.randbytes(32))
        is_kept = folder is not None
        folder = folder or RunFolder(Path(), key, HubStore(":memory:"))
        keys = dict(run.proposal.keys)
        # An objective's own wait becomes virtual time too.
        wait = keys.pop("wait", None) if traits_of(run.proposal.use).waits else None
        changed = {"keys": keys, "amended": bool(folder.store.amendments())}
        if stage := folder.store.stage():
            begun = stage.contents.description
            changed |= {"digests_before": begun.digests, "scaling_before": begun.scaling}
        problem = build(proposal := run.proposal.model_copy(update=changed), run.local)
        if is_kept:
            # A real anchor sends this, and later stages need it.
            profile = stored_profile(folder.store) | survey(problem, proposal, run.local).profile
            folder.store.set_notes(profile=profile.pack().decode())
        seconds = wait if isinstance(wait, int | float) and wait > 0 else DEFAULT_EVALUATION_SECONDS
        seconds = scenario.evaluation_ms / 1000 if scenario.evaluation_ms else seconds
        folder.adopt(run)
        folder.store.set_notes(virtual=True)
        self.coordinator = VirtualHub(folder, self.clock, partial(self._make, run, folder, rng))
        self.coordinator.start()
        self._relays: dict[str, VirtualRelay] = {}
        self.world = World(self.clock, problem, seconds, run.trust.tolerance, scenario.evaluation_spread)
        self.world.on_exit = self._exited
        dealt = scenario.relays()
        for name, group in scenario.nodes().items():
            upstream = self._relays[dealt[name]].hub if name in dealt else self.coordinator
            self._add(name, group, upstream, group.join_after_s)

    def run(self, until: float = float("inf")) -> bool:
        """Go on until the run is over, or to a time; returns whether it is over."""
        while not self.coordinator.over and self.clock.now < until:
            self.clock.step()
        if self.coordinator.core.failure:
            raise UserError(self.coordinator.core.failure)
        return self.coordinator.over

    def result(self) -> status.Summary:
        for node in self.nodes.values():
            node.seen.bytes_up, node.seen.bytes_down = node.access.bytes_up, node.access.bytes_down
        hubs: list[VirtualHub[Any]] = [self.coordinator, *(relay.hub for relay in self._relays.values())]
        for hub in hubs:
            if hub.up:
                hub.folder.store.save(hub.core.progress())
        relayed = {
            name: status.nodes(relay.hub.folder.store, live=False) for name, relay in self._relays.items()
        }
        return self._results.extend(status.summary(self.coordinator.folder.store, live=False), relayed)

    def _make(self, run: RunFile, folder: RunFolder, rng: random.Random) -> Coordinator:
        core = Coordinator(run, folder.key, CERTIFICATE, folder.saved(), rng, self.clock.now)
        core.wait_for, self._wait_for = self._wait_for, 0
        if any(group.liar for group in self._scenario.groups):
            core.observers.append(self._results.observe)
        return core

    def _add(self, name: str, group: Group, upstream: VirtualHub[Any], delay: float) -> None:
        seen, rng = self._results.nodes[name], random.Random(f"{self._scenario.seed} {name}")
        seen.liar = group.liar
        kind = self._kinds.get(group.name, VirtualRelay if group.relay else VirtualNode)
        node = self.nodes[name] = kind(self.world, name, group, upstream, seen, rng)
        if isinstance(node, VirtualRelay):
            self._relays[name] = node
        self.clock.after(delay, partial(self._arrive, node))

    def _arrive(self, node: VirtualNode) -> None:
        node.start()
        if node.running and (lifetime := node.group.lifetime(node.rng)):
            self.clock.after(lifetime, node.crash)
            self.clock.after(lifetime + node.group.absence(node.rng), partial(self._arrive, node))

    def _exited(self, node: VirtualNode, error: UserError) -> None:
        core = self.coordinator.core
        if not (isinstance(error, BannedError) or node.liar):
            raise error
        if core.wait_for and not node.group.behind:
            core.wait_for -= 1
        if node.liar and node.liar.returns and isinstance(error, BannedError):
            name, _, attempt = node.name.partition(".")
            self._add(f"{name}.{int(attempt or 1) + 1}", node.group, node.upstream, RETURN_SECONDS)
