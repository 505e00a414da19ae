"""Connected nodes, and their leases."""

from __future__ import annotations

import math
from dataclasses import dataclass, field

from seedswarm.core.arrays import Floats
from seedswarm.core.limits import MAX_LEASE_UNITS, MAX_LEASE_VALUES
from seedswarm.core.rounds.round import Round
from seedswarm_coordinator.scheduling.speed import SpeedEstimate
from seedswarm_coordinator.trust.members import Member
from seedswarm_coordinator.trust.tally import Tally


@dataclass(eq=False, slots=True)
class Node:
    """A member while it is connected."""

    member: Member
    pace: SpeedEstimate
    available: bool = False
    """Whether it has the head of the chain, and room for another update."""
    can_lag: bool = True
    """Whether it can stay on old parameters to finish a lease. A relay's own workers cannot."""
    lease: Lease | None = None
    queued: Lease | None = None
    """The lease to send as soon as `lease` is answered."""
    rested: int = 1
    """Rounds begun since it last had work."""
    speed: float = 0.0
    """The evaluations a second that it adds to the swarm's total."""

    @property
    def lags(self) -> bool:
        """Whether steps are held back from it, since any update would replace its lease."""
        return self.lease is not None and self.lease.background

    def busy_for(self, now: float) -> float:
        """A guess at the seconds until it is free. A lease that has overrun may take as long again."""
        return abs(self.lease.issued + self.lease.expected - now) if self.lease else 0.0


@dataclass(eq=False, slots=True)
class Lease:
    """Some units of a round, given to one node."""

    node: Node
    tally: Tally
    issued: float = 0.0
    due: float = 0.0
    latest: float = math.inf
    """No reconnection puts `due` off beyond this."""
    trial: bool = False
    """Whether its answers are only compared with an anchor's."""
    background: bool = False
    """Whether it runs in the background: no round waits for it, and it may outlast its own round."""
    overdue: bool = False
    blind: bool = False
    """Whether it was planned before any node's speed was known."""
    resumed: bool = False
    """Whether the node had it before its stream broke, so that its time says nothing of the node's speed."""
    split: bool | None = None
    exact: bool = False
    """These two are the flags of the schema's `Lease`, which are chosen when it is first sent."""
    units: list[int] = field(default_factory=list)
    awaited: list[int] = field(default_factory=list)
    """The units for which the open round is counting on it."""
    repeats: list[Floats] | None = None
    """An anchor's first answers to these units, if this is to measure how far its second ones differ."""
    cost: int = 0
    values: int = 0

    @classmethod
    def in_background(cls, node: Node, tally: Tally, units: list[int]) -> Lease:
        """Make a background lease, of work that others do as well."""
        lease = cls(node, tally, trial=not node.member.counts, background=True)
        for unit in units:
            if lease.fits(unit):
                lease.add(unit)
        return lease

    @property
    def round(self) -> Round:
        """The round as it is sent to the node. That of a repeat may be nudged."""
        return self.tally.round if self.repeats is None else self.tally.round_to_repeat

    @property
    def expected(self) -> float:
        return self.node.pace.expected(len(self.units), self.cost, self.split)

    def fits(self, unit: int) -> bool:
        values = self.values + self.tally.round.words(unit)
        return len(self.units) < MAX_LEASE_UNITS and values <= MAX_LEASE_VALUES

    def add(self, unit: int) -> None:
        self.units.append(unit)
        self.cost += self.tally.round.cost(unit)
        self.values += self.tally.round.words(unit)
