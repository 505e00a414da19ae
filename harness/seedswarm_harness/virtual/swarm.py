"""A scenario played in virtual time."""

from __future__ import annotations

import random
from functools import partial
from pathlib import Path

from seedswarm.errors import UserError
from seedswarm.keys import Key
from seedswarm.objectives.loading import BUILT_IN, build
from seedswarm.runfile import RunFile
from seedswarm_coordinator import status
from seedswarm_coordinator.core import Coordinator
from seedswarm_coordinator.folder import RunFolder
from seedswarm_coordinator.roster import LOCAL, PUBLIC
from seedswarm_coordinator.store import RunStore
from seedswarm_harness.results import Results
from seedswarm_harness.scenario import Group, Scenario
from seedswarm_harness.virtual.coordinator import VirtualCoordinator
from seedswarm_harness.virtual.network import Clock
from seedswarm_harness.virtual.node import VirtualNode, World

DEFAULT_EVALUATION_SECONDS = 0.01
# Starting a process with a new key takes about this.
RETURN_SECONDS = 2.0


class VirtualSwarm:
    """Only evaluations and links take virtual time. Without a folder, nothing is written to disk."""

    def __init__(self, run: RunFile, scenario: Scenario, folder: RunFolder | None = None) -> None:
        self.clock = Clock()
        self.nodes: dict[str, VirtualNode] = {}
        self._scenario, self._results = scenario, Results()
        self._wait_for = scenario.present_at_start
        rng = random.Random(scenario.seed)
        folder = folder or RunFolder(Path(), Key(rng.randbytes(32)), RunStore(":memory:"))
        keys = dict(run.proposal.keys)
        # A test function's wait becomes virtual time too.
        wait = keys.pop("wait", None) if BUILT_IN.get(run.proposal.use, "").startswith("functions") else None
        problem = build(run.proposal.model_copy(update={"keys": keys}), run.local)
        seconds = wait if isinstance(wait, int | float) and wait > 0 else DEFAULT_EVALUATION_SECONDS
        seconds = scenario.evaluation_ms / 1000 if scenario.evaluation_ms else seconds
        self.coordinator = VirtualCoordinator(run, folder, self.clock, rng, self._prepare)
        self.world = World(
            self.clock, self.coordinator, problem, seconds, run.trust.tolerance, on_exit=self._exited
        )
        for name, group in scenario.nodes().items():
            self._add(name, group, group.join_after_s)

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
        store = self.coordinator.folder.store
        store.save(self.coordinator.core.progress())
        return self._results.extend(status.summary(store, live=False), virtual=True)

    def _prepare(self, core: Coordinator) -> None:
        core.wait_for, self._wait_for = self._wait_for, 0
        if any(group.liar for group in self._scenario.groups):
            core.observers.append(self._results.observe)

    def _add(self, name: str, group: Group, delay: float) -> None:
        invite = self.coordinator.folder.invite((LOCAL if name == "anchor" else PUBLIC).name, ["virtual:0"])
        seen, rng = self._results.nodes[name], random.Random(f"{self._scenario.seed} {name}")
        seen.liar = group.liar
        node = self.nodes[name] = VirtualNode(self.world, name, group, invite, seen, rng)
        self.clock.after(delay, partial(self._arrive, node))

    def _arrive(self, node: VirtualNode) -> None:
        node.start()
        if node.running and (lifetime := node.group.lifetime(node.rng)):
            self.clock.after(lifetime, node.crash)
            self.clock.after(lifetime + node.group.absence(node.rng), partial(self._arrive, node))

    def _exited(self, node: VirtualNode, error: UserError) -> None:
        core = self.coordinator.core
        if not any(
            member.name == node.name and member.banned_at is not None
            for member in core.roster.members.values()
        ):
            raise error
        core.wait_for = max(0, core.wait_for - 1)
        if node.liar and node.liar.returns:
            name, _, attempt = node.name.partition(".")
            self._add(f"{name}.{int(attempt or 1) + 1}", node.group, RETURN_SECONDS)
