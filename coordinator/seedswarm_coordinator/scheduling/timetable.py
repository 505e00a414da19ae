"""How long the open round should take, and so how long a lease may be and when it is overdue."""

from __future__ import annotations

import math

from seedswarm.core.limits import MAX_LEASE_SECONDS, MAX_LEASE_TURNS, STORED_SECONDS
from seedswarm_coordinator.scheduling.backlog import Backlog
from seedswarm_coordinator.scheduling.leases import Lease
from seedswarm_coordinator.scheduling.online import OnlineNodes
from seedswarm_coordinator.trust.tally import Tally

# A lease is overdue at its expected time, stretched by this and by the typical node's wobble.
# Without it, a generation of 100 strangers takes 10% longer.
PATIENCE = 1.15
# It gets this on top. Without it, a swarm makes 11% more evaluations if they take 1 ms each.
GRACE_SECONDS = 0.05
# A lease that was sent before any node's speed was known is overdue after this, even if none is known by then.
LONGEST_UNMEASURED_SECONDS = 600.0
# Storing a node's lease and answers takes the hub about this long.
WRITE_SECONDS = 0.001
# Anchors answer a run-off by themselves if that takes at most this share of the round before it.
# That keeps it from colluders, and costs a vote of four nodes a tenth more time.
RUNOFF_SHARE = 1 / 3
# While only anchors count, their leases are this much shorter, since a newcomer's next exam waits for one to end.
# Without it, the first three generations make 2% more evaluations.
EXAMINING_HORIZON = 1 / 8


class Timetable:
    def __init__(self, online: OnlineNodes, audit: float) -> None:
        self._online, self._audit = online, audit
        self._ideal_seconds = self._runoff_seconds = 0.0

    @property
    def worth_keeping(self) -> bool:
        """Whether the open round's work may cost more than it does to store it as it comes."""
        usual, storing = self._online.usual, STORED_SECONDS + WRITE_SECONDS * len(self._online.nodes)
        return not usual.measured or self._ideal_seconds - usual.latency >= storing

    def begin(self, tally: Tally) -> None:
        self._runoff_seconds = RUNOFF_SHARE * self._ideal_seconds * tally.round.judged
        self.revise(tally)

    def revise(self, tally: Tally) -> None:
        self._ideal_seconds = self._seconds_for(tally.cost)

    def horizon(self, backlog: Backlog, now: float) -> float:
        """The seconds of work at which a lease stops growing."""
        online, round = self._online, backlog.tally.round
        # Twice a fair share, so that the first to be free does not take all that is left. Newcomers
        # count, because they may be trusted before the round is over.
        speed = (online.speed or 1.0) * len(online.nodes) / max(1, len(online.counting))
        horizon = 2 * len(backlog.for_anyone) * round.cost(round.parents) / max(speed, 1e-9)
        # A node's workers wait for each other at the end of a lease, so slow leases begin long and shrink by halves.
        longest = max(MAX_LEASE_SECONDS, min(horizon / 4, MAX_LEASE_TURNS * online.usual.seconds))
        # Overdue answers often come a moment later, so their copies begin short and grow with the wait.
        longest = min(longest, backlog.overdue_for(now))
        examining = len(online.counting) == len(online.anchors) < len(online.nodes)
        return min(horizon, longest) * (EXAMINING_HORIZON if examining else 1)

    def limits(self, backlog: Backlog, now: float, fresh: bool) -> tuple[float, float]:
        """The seconds within which a lease is in time, for a volunteer and for an anchor."""
        online, round = self._online, backlog.tally.round
        unit_cost, unit_seconds = round.cost(round.parents), online.unit_seconds
        left = min(backlog.tally.cost, len(backlog.open) * unit_cost) * (1 + self._audit)
        if not fresh:
            # The leases that are out are partly done.
            left = min(left, len(backlog.for_anyone) * unit_cost * (1 + self._audit) + online.owed(now))
        limit = PATIENCE * self._seconds_for(left)
        # An anchor takes every audit that fits, so its lease gets no margin, or every round would use that up.
        early = min(2 * unit_seconds, max(0.0, limit - 3 * unit_seconds)) * online.costly
        return limit, max(limit / PATIENCE - early, PATIENCE * unit_seconds, self._runoff_seconds)

    def due(self, lease: Lease, now: float, wait: float = 0.0) -> float:
        """When a lease is overdue that begins `wait` seconds from now.

        A lease that is far longer than the round should be is duplicated as soon as a faster node is free.
        """
        usual, pace = self._online.usual, lease.node.pace
        lease.blind = not usual.measured
        if lease.blind:
            return now + 2 * (wait + lease.expected)
        longest = 1.5 * max(self._ideal_seconds + self._online.unit_seconds, self._runoff_seconds)
        seconds, wobble = min(wait + lease.expected, longest), 0.0 if pace.misses else usual.wobble
        # Slow points are no quicker on another node. Their times average out over a long lease.
        slack = 3 * math.sqrt(seconds * min(seconds, pace.seconds)) if usual.splits else 2 * seconds
        return min(now + PATIENCE * seconds + wobble * slack + GRACE_SECONDS, lease.latest)

    def due_at_last(self, lease: Lease, now: float) -> float:
        """When a lease that was sent blind is due, by what is known now."""
        if not lease.blind or lease is not lease.node.lease:
            return now
        if self._online.usual.measured:
            return self.due(lease, lease.issued)
        return min(now + (now - lease.issued) / 4, lease.issued + LONGEST_UNMEASURED_SECONDS, lease.latest)

    def _seconds_for(self, evaluations: float) -> float:
        """How long the whole swarm would take, at best."""
        online = self._online
        speed = online.speed or online.usual.speed
        return max(online.usual.latency + evaluations / speed, online.unit_seconds)
