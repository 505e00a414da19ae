"""The units of the open round that are not settled: who holds each, and which still wait for a node."""

from __future__ import annotations

import heapq
import math
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from itertools import count

from seedswarm_coordinator.scheduling.leases import Lease
from seedswarm_coordinator.trust.members import Member
from seedswarm_coordinator.trust.tally import Need, Panel, Tally

Units = dict[int, None]
"""A set that keeps its order: a simulation must repeat exactly."""


class Backlog:
    """Tracks who holds each unsettled unit of a round, what it still needs, and when each lease is due."""

    def __init__(self, tally: Tally, panel: Panel) -> None:
        self.tally, tally.panel = tally, panel
        self.open: Units = {}
        self.for_anyone: Units = {}
        self.for_auditors: Units = {}
        """The units that wait for an auditor, a juror or an anchor."""
        self.holders: dict[int, list[Member]] = {}
        self.retries: dict[int, tuple[int, float]] = {}
        """For a unit that nobody new can answer: how often it has been asked again, and when that is next due."""
        self._overdue: dict[int, float] = {}
        self._deadlines: list[tuple[float, int, Lease]] = []
        self._order = count()
        # The parent's cheap units go last, to even out the ends.
        self.review(tally.probes + tally.parents)

    @property
    def deadline(self) -> float:
        return self._deadlines[0][0] if self._deadlines else math.inf

    def overdue_for(self, now: float) -> float:
        """The seconds since the first of `for_anyone` became overdue; infinity if it never did."""
        first = next(iter(self.for_anyone), -1)
        return now - self._overdue.get(first, -math.inf)

    def set_panel(self, panel: Panel) -> None:
        if panel != self.tally.panel:
            # More auditors may raise a quorum that had been reached, as when nodes come back after a restart.
            grows = self.tally.panel.size < panel.size
            self.tally.panel = panel
            self.review(self.tally.probes + self.tally.parents if grows else list(self.open))

    def need(self, unit: int) -> Need | None:
        return self.tally.need(unit, self.holders.get(unit, ()))

    def involves(self, member: Member, unit: int) -> bool:
        return member in self.holders.get(unit, ()) or self.tally.has_answered(member, unit)

    def review(self, units: Iterable[int]) -> None:
        """Sort units again by what they need. Call this for those whose answers or holders have changed."""
        for unit in units:
            unsettled = self.tally.need(unit, ())
            need = self.need(unit) if unsettled and unit in self.holders else unsettled
            _keep(self.open, unit, unsettled is not None)
            _keep(self.for_anyone, unit, need is Need.ANYONE)
            _keep(self.for_auditors, unit, need not in (None, Need.ANYONE))

    def hold(self, lease: Lease, unit: int, again: bool = False) -> None:
        """Record that the round counts on a lease for a unit. `again` says that the member has had it before."""
        lease.awaited.append(unit)
        self.holders.setdefault(unit, []).append(lease.node.member)
        if not again:
            self.tally.entrust(lease.node.member, unit)

    def withdraw(self, lease: Lease) -> None:
        """Stop counting on a lease."""
        for unit in lease.awaited:
            self.holders[unit].remove(lease.node.member)
            if not self.holders[unit]:
                del self.holders[unit]
        lease.awaited = []
        self.review(lease.units)

    def trim(self, lease: Lease) -> None:
        """Take out of a lease that has not been sent the units that others have settled meanwhile."""
        if settled := {unit for unit in lease.awaited if unit not in self.open}:
            awaited, units = lease.awaited, lease.units
            self.withdraw(lease)
            lease.units, lease.cost, lease.values = [], 0, 0
            for unit in (unit for unit in units if unit not in settled):
                lease.add(unit)
            for unit in (unit for unit in awaited if unit not in settled):
                self.hold(lease, unit, again=True)
            self.review(lease.units)

    def set_due(self, lease: Lease, due: float) -> None:
        lease.due = due
        heapq.heappush(self._deadlines, (due, next(self._order), lease))

    def expire(self, now: float, later: Callable[[Lease], float]) -> Iterator[Lease]:
        """Withdraw the leases that are overdue, and yield each. `later` may give one a time that is still to come."""
        while self._deadlines:
            due, _, lease = self._deadlines[0]
            current = bool(lease.awaited) and due == lease.due
            if current and due > now:
                return
            heapq.heappop(self._deadlines)
            if current and (due := later(lease)) > now:
                self.set_due(lease, due)
            elif current:
                lease.overdue = True
                self._overdue |= dict.fromkeys(lease.awaited, now)
                self.withdraw(lease)
                yield lease

    def check(self, leases: list[Lease]) -> None:
        """Assert that the collections agree with the tally, and with the `leases` that nodes have of it."""
        held = Counter((unit, member) for unit, members in self.holders.items() for member in members)
        awaited = Counter((unit, lease.node.member) for lease in leases for unit in lease.awaited)
        assert held == awaited, "a unit waits for a lease that nobody has"
        before = set(self.open), set(self.for_anyone), set(self.for_auditors)
        self.review(self.tally.probes + self.tally.parents)
        assert before == (set(self.open), set(self.for_anyone), set(self.for_auditors)), "a unit is misfiled"


def _keep(units: Units, unit: int, present: bool) -> None:
    if present:
        units[unit] = None
    else:
        units.pop(unit, None)
