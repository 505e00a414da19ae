"""The nodes that are online, sorted by what each can be given."""

from __future__ import annotations

import math
import random
from collections.abc import Iterator
from itertools import chain

from seedswarm.core.limits import COSTLY_SECONDS
from seedswarm_coordinator.scheduling.leases import Node
from seedswarm_coordinator.scheduling.speed import LATENESS_FADE, SpeedEstimate, typical
from seedswarm_coordinator.trust.members import Member, Standing

# An auditor takes at most this many times as long over a unit as the typical node.
# Without it, a swarm on rough links takes 6% longer.
SLOWEST_AUDITOR = 2.0


class Nodes:
    """A set of nodes from which one can be drawn at random. Its order is deterministic, for simulations."""

    def __init__(self) -> None:
        self._list: list[Node] = []
        self._places: dict[Node, int] = {}

    def __len__(self) -> int:
        return len(self._list)

    def __iter__(self) -> Iterator[Node]:
        return iter(self._places)

    def __reversed__(self) -> Iterator[Node]:
        return reversed(self._places)

    def __contains__(self, node: Node) -> bool:
        return node in self._places

    def draw(self, rng: random.Random) -> Node:
        return rng.choice(self._list)

    def keep(self, node: Node, present: bool) -> None:
        if present and node not in self._places:
            self._places[node] = len(self._list)
            self._list.append(node)
        elif not present and node in self._places:
            place, last = self._places.pop(node), self._list.pop()
            if last is not node:
                self._list[place], self._places[last] = last, place


class OnlineNodes:
    """Keeps the online nodes in sets, by standing and availability. Call `update` after any change to a node."""

    def __init__(self) -> None:
        self.nodes: dict[Member, Node] = {}
        self.anchors, self.counting = Nodes(), Nodes()
        self.auditors = Nodes()
        """The nodes whose answers count, come in good time, and are fit for any unit."""
        self.idle, self.newcomers = Nodes(), Nodes()
        """The nodes that are free for a lease: the ones whose answers count, and the ones on probation."""
        self.due = Nodes()
        """The nodes of `idle` for which a lease is queued."""
        self.speed = 0.0
        """Evaluations a second, summed over the nodes whose answers count."""
        self.usual = SpeedEstimate(1)
        self.batches = False
        """Whether the run's objective takes batches."""
        self.unit_seconds = 0.0
        """The seconds that the typical node takes to answer a lease of one unit in the open round."""
        self._unit_cost, self._surveyed = 1, 0
        self._owed, self._owed_at = 0.0, -math.inf

    def begin(self, unit_cost: int) -> None:
        """Start a new round: fade each node's lateness, and survey the nodes again."""
        self._unit_cost = unit_cost
        for node in self.nodes.values():
            node.rested += 1
            node.pace.lateness *= LATENESS_FADE
        self.survey()

    @property
    def outgrown(self) -> bool:
        """Whether the nodes whose answers count have doubled since the last `survey`, or first shown a speed."""
        return len(self.counting) > 2 * self._surveyed or (self.speed > 1e-9 and not self.usual.measured)

    @property
    def costly(self) -> bool:
        """Whether the typical node's evaluations are slow."""
        return self.usual.measured and self.usual.seconds >= COSTLY_SECONDS

    def owed(self, now: float) -> float:
        """About how many evaluations are still to come from the leases that are out or queued."""
        # Summing over all nodes at every answer would be quadratic.
        if now >= self._owed_at + max(self.usual.seconds, self.usual.latency) / 4:
            out = (
                max(0.0, n.lease.issued + n.lease.expected - now) * n.speed for n in self.counting if n.lease
            )
            self._owed, self._owed_at = sum(out) + sum(n.queued.cost for n in self.counting if n.queued), now
        return self._owed

    def survey(self) -> None:
        """Estimate the typical node's speed, and update every node's sets by it."""
        self.usual = typical([node.pace for node in self.counting])
        self._surveyed = len(self.counting)
        splitters = sum(node.pace.can_split for node in self.counting) * self.costly
        self.usual.splits, self.usual.batches = 2 * splitters > len(self.counting), self.batches
        self.unit_seconds = self.usual.expected(1, self._unit_cost)
        for node in self.nodes.values():
            self.update(node)

    def update(self, node: Node) -> None:
        member, pace = node.member, node.pace
        if not pace.measured:
            pace.seconds, pace.latency = self.usual.seconds, self.usual.latency
        pace.splits, pace.batches = pace.can_split and self.costly, self.batches
        online = self.nodes.get(member) is node
        counts = online and member.counts
        reliable = counts and not pace.doubted
        quick = not self.usual.measured or (
            pace.expected(1, self._unit_cost) <= SLOWEST_AUDITOR * self.unit_seconds
        )
        self.counting.keep(node, counts)
        self.anchors.keep(node, online and member.is_anchor)
        self.auditors.keep(node, reliable and quick and not member.coarse)
        speed = pace.speed if reliable and pace.measured else 0.0
        self.speed, node.speed = max(0.0, self.speed + speed - node.speed), speed
        self.seat(node)

    def seat(self, node: Node) -> None:
        """Update `idle`, `due` and `newcomers` for a node. That is enough after a change of lease or availability."""
        free = node.available and node.lease is None
        self.idle.keep(node, free and node.member.counts)
        self.due.keep(node, free and node.queued is not None)
        self.newcomers.keep(node, free and node.member.standing is Standing.PROBATION)

    def check(self) -> None:
        """Assert that no change to a node has gone without its `update`."""
        sets = self.anchors, self.counting, self.idle, self.newcomers, self.due
        before = [set(each) for each in sets]
        for node in dict.fromkeys(chain(self.nodes.values(), *sets)):
            self.update(node)
        assert before == [set(each) for each in sets], "a node is misfiled"
