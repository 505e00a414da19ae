"""Keeps the leases of nodes whose streams have broken. A node works on meanwhile, and is given its lease again."""

from __future__ import annotations

from seedswarm.core.limits import RETURN_SECONDS
from seedswarm_coordinator.scheduling.backlog import Backlog
from seedswarm_coordinator.scheduling.leases import Lease, Node
from seedswarm_coordinator.scheduling.timetable import LONGEST_UNMEASURED_SECONDS
from seedswarm_coordinator.trust.members import Member

# The round waits for such a node for this share of its lease's time.
# Without it, flaky links cost 6% more evaluations.
WAITING_SHARE = 0.25
# It waits at most so long, however slow the evaluations are.
LONGEST_WAIT_SECONDS = 30.0


class Absences:
    """The open round's leases that are out with nodes which are not online."""

    def __init__(self, backlog: Backlog) -> None:
        self.leases: dict[Member, Lease] = {}
        self._backlog = backlog

    def keep(self, lease: Lease, now: float, least_seconds: float = 0.0) -> None:
        """Keep a lease. Its units go to others only after a wait."""
        wait = min(WAITING_SHARE * lease.expected, LONGEST_WAIT_SECONDS)
        if lease.due:
            due = lease.issued + LONGEST_UNMEASURED_SECONDS if lease.blind else lease.due
            lease.latest = min(lease.latest, due + wait)
        self.leases[lease.node.member], lease.blind = lease, False
        self._backlog.set_due(lease, min(now + least_seconds + wait, lease.latest))

    def resume(self, node: Node, now: float) -> Lease | None:
        """Make a node that is back the same lease again, unless others have settled all of it.

        The round counts on it again only if it is not yet late.
        """
        backlog, earlier = self._backlog, self.leases.pop(node.member, None)
        if earlier is None:
            return None
        backlog.withdraw(earlier)
        needed = [
            unit for unit in earlier.units if unit in backlog.open and not backlog.involves(node.member, unit)
        ]
        if not needed or not node.member.counts:
            return None
        lease = Lease(node, backlog.tally, resumed=True, split=earlier.split, latest=earlier.latest)
        for unit in earlier.units:
            lease.add(unit)
        for unit in needed if now < lease.latest else ():
            backlog.hold(lease, unit, again=True)
        backlog.review(needed)
        backlog.set_due(lease, min(now + RETURN_SECONDS, lease.latest))
        return lease
