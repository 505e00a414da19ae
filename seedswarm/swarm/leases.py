"""Nodes, their leases, and how units are shared out so that all finish together."""

from __future__ import annotations

import heapq
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field

from seedswarm.limits import MAX_LEASE_UNITS, MAX_LEASE_VALUES
from seedswarm.swarm.audits import Tally
from seedswarm.swarm.members import Member
from seedswarm.swarm.pace import Pace

# A node whose speed is unknown gets no more than this many units a worker.
FIRST_LEASE_UNITS = 4


@dataclass(eq=False, slots=True)
class Node:
    """A member while it is connected."""

    member: Member
    pace: Pace
    available: bool = False
    """It has the head of the chain, and room for another update."""
    lease: Lease | None = None
    """In the open round."""
    rested: int = 1
    """Rounds begun since it last had work."""
    speed: float = 0.0
    """Its part of the swarm's total."""


@dataclass(eq=False, slots=True)
class Lease:
    node: Node
    tally: Tally
    issued: float
    trial: bool = False
    """Its answers are only compared with an anchor's."""
    awaited: bool = True
    """The round is counting on it. Not so for a trial, a spare, or one that is overdue."""
    overdue: bool = False
    units: list[int] = field(default_factory=list)
    cost: int = 0
    values: int = 0

    def fits(self, unit: int) -> bool:
        return (
            len(self.units) < MAX_LEASE_UNITS
            and self.values + self.tally.round.size(unit) <= MAX_LEASE_VALUES
        )

    def add(self, unit: int) -> None:
        self.units.append(unit)
        self.cost += self.tally.round.cost(unit)
        self.values += self.tally.round.size(unit)

    @property
    def expected(self) -> float:
        return self.node.pace.expected(len(self.units), self.cost)


class Sharing:
    """Gives each unit to the lease that would then end first. A lease stops growing at `horizon` seconds."""

    def __init__(self, leases: Iterable[Lease], unit: int, horizon: float) -> None:
        """`unit` is one of full size."""
        self._unit, self._horizon = unit, horizon
        self._heap = [(end, order, lease) for order, lease in enumerate(leases) if (end := self._end(lease))]
        heapq.heapify(self._heap)

    def __bool__(self) -> bool:
        return bool(self._heap)

    def give(self, unit: int, suits: Callable[[Member], bool]) -> Lease | None:
        passed = []
        while self._heap and not suits(self._heap[0][2].node.member):
            passed.append(heapq.heappop(self._heap))
        lease = None
        if self._heap:
            _, order, lease = heapq.heappop(self._heap)
            lease.add(unit)
            if end := self._end(lease):
                passed.append((end, order, lease))
        for item in passed:
            heapq.heappush(self._heap, item)
        return lease

    def _end(self, lease: Lease) -> float | None:
        """When it would end with one more unit, if it has room for one."""
        if not lease.fits(self._unit):
            return None
        pace, held = lease.node.pace, len(lease.units)
        working = pace.working(held + 1, lease.cost + lease.tally.round.cost(self._unit))
        if pace.measured:
            room = held < pace.workers or working <= max(self._horizon, pace.latency)
        else:
            room = held < FIRST_LEASE_UNITS * pace.workers
        # Nodes of about the same speed take turns when there is not work for all.
        return (pace.latency + working) * (1 - 0.01 * min(lease.node.rested, 10)) if room else None
