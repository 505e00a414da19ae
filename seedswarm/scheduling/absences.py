"""Keeps the leases of nodes whose streams have broken. A node works on meanwhile, and is given its lease again."""

from __future__ import annotations

from seedswarm.scheduling.backlog import Backlog
from seedswarm.scheduling.leases import Lease, Node
from seedswarm.trust.members import Member

# The round waits for such a node for this share of its lease's time, and at most so long.
WAITING_SHARE, LONGEST_WAIT_SECONDS = 0.25, 30.0


class Absences:
    """The open round's leases that are out with nodes which are not online."""

    def __init__(self, backlog: Backlog) -> None:
        self.leases: dict[Member, Lease] = {}
        self._backlog = backlog

    def keep(self, lease: Lease, now: float, least_seconds: float = 0.0) -> None:
        """Keep a lease. Its units go to others only after a wait."""
        self.leases[lease.node.member], lease.blind = lease, False
        wait = min(WAITING_SHARE * lease.expected, LONGEST_WAIT_SECONDS)
        self._backlog.set_due(lease, now + least_seconds + wait)

    def resume(self, node: Node) -> Lease | None:
        """Make a node that is back the same lease again, unless others have settled all of it."""
        backlog, earlier = self._backlog, self.leases.pop(node.member, None)
        if earlier is None:
            return None
        backlog.withdraw(earlier)
        needed = [
            unit for unit in earlier.units if unit in backlog.open and not backlog.involves(node.member, unit)
        ]
        if not needed or not node.member.counts:
            return None
        lease = Lease(node, backlog.tally, resumed=True)
        for unit in earlier.units:
            lease.add(unit)
        for unit in needed:
            backlog.hold(lease, unit, again=True)
        backlog.review(needed)
        return lease
