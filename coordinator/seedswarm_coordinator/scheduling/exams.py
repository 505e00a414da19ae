"""The work by which anchors check nodes: spot checks on the trusted, and exams for those on probation.

An exam is a copy of units that an anchor answers in the same round. No round waits for an exam, nor for an anchor that
is too slow to answer in time: that one works in the background, and its verdicts come later.
"""

from __future__ import annotations

import math
import random

from seedswarm_coordinator.scheduling.allocation import Allocation
from seedswarm_coordinator.scheduling.backlog import Backlog
from seedswarm_coordinator.scheduling.leases import Lease, Node
from seedswarm_coordinator.scheduling.online import OnlineNodes
from seedswarm_coordinator.trust.reputation import Reputations
from seedswarm_coordinator.trust.tally import Need

# The most units of one exam.
MAX_UNITS = 8
# The most exams that a newcomer takes in one round.
MAX_IN_A_ROUND = 6
# An anchor in the background takes this many units a worker.
BACKGROUND_UNITS = 2
# Spot checks come on top of the audits, at this share of their rate.
# Without it, steps use about 60% more lies when half of the nodes collude.
SPOT_SHARE = 0.125
# They come at least this often in a round. Without it, narrow rounds use 51% more such lies.
FEWEST_SPOT_CHECKS = 0.125
# However busy it is, an anchor measures the parent once in this many rounds: the best point rests on that.
PARENT_ROUNDS = 4


class Examiner:
    """Gives anchors the units that check other nodes, and gives newcomers copies of them as exams."""

    def __init__(self, reputations: Reputations, online: OnlineNodes, rng: random.Random) -> None:
        self._reputations, self._online, self._rng = reputations, online, rng
        self._spot_checks = 0.0
        """How many spot checks are due."""
        self.exam_units: list[int] = []
        """The probes that anchors have been given in this round."""
        self._exams_taken: dict[Node, tuple[int, int]] = {}
        """For each newcomer, its exams in this round, and how many of `exam_units` they have used up."""
        self._on_duty: set[Node] = set()
        self._rounds_since_parent, self._unit_cost = 0, 1

    def begin(self, probes: int, unit_cost: int) -> None:
        self._unit_cost = unit_cost
        self.exam_units, self._exams_taken, self._on_duty = [], {}, set()
        self._rounds_since_parent += 1
        if audit := self._reputations.trust.audit:
            due = max(SPOT_SHARE * audit * probes, FEWEST_SPOT_CHECKS)
            self._spot_checks = min(self._spot_checks, 1.0) + due

    def candidates(self) -> list[Node]:
        """The newcomers that could take an exam now."""
        return [
            node
            for node in self._online.newcomers
            if not self._reputations.resting(node.member)
            and self._exams_taken.get(node, (0, 0))[0] < MAX_IN_A_ROUND
        ]

    def set_checks(self, backlog: Backlog, allocation: Allocation, candidates: list[Node]) -> list[Lease]:
        """Give anchors their checks before any other work. Returns the leases of those that are too slow."""
        tally, online, leases = backlog.tally, self._online, []
        unserved = [
            node for node in candidates if self._exams_taken.get(node, (0, 0))[1] == len(self.exam_units)
        ]
        exam = max(map(self._length, unserved), default=0)
        for anchor in online.anchors if len(online.nodes) > len(online.anchors) else ():
            fresh = anchor not in self._on_duty
            if not anchor.available or not (fresh or (exam and not anchor.lease)):
                continue
            probes = tally.probes if fresh else [u for u in backlog.for_anyone if u >= tally.round.parents]
            spot = int(self._spot_checks) if fresh and len(online.counting) > len(online.anchors) else 0
            units = self._rng.sample(probes, min(len(probes), max(spot, exam)))
            if allocation.in_time(anchor, units[0] if units else tally.round.parents - bool(tally.parents)):
                given = self._in_round(anchor, units, spot, backlog, allocation)
                # While most nodes wait for a verdict, more work would only hold it up.
                if given >= anchor.pace.workers and len(unserved) >= len(online.counting):
                    allocation.full.add(anchor)
            elif fresh and not anchor.lease and not anchor.queued and len(online.counting) > 2:
                units = units[: BACKGROUND_UNITS * anchor.pace.workers]
                given = len(units)
                if units := tally.parents + units:
                    leases.append(Lease.in_background(anchor, tally, units))
            elif len(online.counting) <= 2 and units and allocation.can_take(anchor, units[0]):
                given = self._in_round(anchor, units, spot, backlog, allocation)
            else:
                continue
            self._on_duty.add(anchor)
            self._spot_checks -= min(spot, given)
            exam = max(0, exam - given)
        return leases

    def planned(self, lease: Lease) -> None:
        """Take the probes of a lease that has been planned for an anchor as material for exams."""
        known = set(self.exam_units)
        if min(lease.units) < lease.tally.round.parents:
            self._rounds_since_parent = 0
        probes = [unit for unit in lease.units if unit >= lease.tally.round.parents and unit not in known]
        self.exam_units += probes[:MAX_UNITS]

    def set_exams(self, backlog: Backlog, candidates: list[Node]) -> list[Lease]:
        leases = []
        for node in candidates:
            taken, used = self._exams_taken.get(node, (0, 0))
            if units := self.exam_units[used:][: self._length(node)]:
                self._exams_taken[node] = taken + 1, len(self.exam_units)
                leases.append(Lease.in_background(node, backlog.tally, units))
        return leases

    def _length(self, node: Node) -> int:
        credit = self._reputations.credit(self._unit_cost)
        lacking = math.ceil(self._reputations.confirmations_lacking(node.member) / credit)
        return min(max(lacking, 2 if credit == 1 else 1), MAX_UNITS)

    def _in_round(
        self, anchor: Node, units: list[int], spot: int, backlog: Backlog, allocation: Allocation
    ) -> int:
        """Give an anchor as many units as it has time for, and at least one. Others get the first `spot` too."""
        is_due = self._rounds_since_parent >= PARENT_ROUNDS
        waiting = [unit for unit in backlog.tally.parents if unit in backlog.for_auditors]
        parents = [unit for unit in waiting if is_due or backlog.need(unit) is Need.ANCHOR][:1]
        for unit in parents:
            allocation.give(anchor, unit)
        backlog.review(parents)
        given = 0
        for unit in units:
            if (given or parents) and not allocation.in_time(anchor, unit):
                break
            allocation.give(anchor, unit, awaited=given >= spot and backlog.need(unit) is not None)
            given += 1
        backlog.review(units[:given])
        return given
