"""Shares waiting units out, so that all leases end together and no node chooses who checks it."""

from __future__ import annotations

import heapq
import random
from collections.abc import Collection, Iterable
from itertools import count

from seedswarm_coordinator.scheduling.backlog import Backlog
from seedswarm_coordinator.scheduling.leases import Lease, Node
from seedswarm_coordinator.scheduling.online import OnlineNodes
from seedswarm_coordinator.trust.tally import Need

# How many auditors are drawn in search of one that has time. With one, a swarm on rough links takes 5% longer.
DRAWS = 8
# The seconds before a disputed unit is asked again grow by this factor.
RETRY_GROWTH = 1.2


class Allocation:
    """Plans leases for the waiting units, in one pass over the backlog.

    A lease stops growing at `horizon` seconds of work, and is in time if it ends within `limit` seconds. One
    that is planned for a busy node is that node's `queued` lease.
    """

    def __init__(
        self,
        backlog: Backlog,
        online: OnlineNodes,
        rng: random.Random,
        now: float,
        horizon: float,
        limit: float,
        anchors_limit: float,
    ) -> None:
        self._leases: dict[Node, Lease] = {}
        self.grown: dict[Node, None] = {}
        """The nodes whose leases this pass has added to."""
        self._limits = limit, anchors_limit
        self.full: set[Node] = set()
        """The nodes that get no ordinary work in this pass."""
        self._backlog, self._online, self._rng, self._now, self._horizon = backlog, online, rng, now, horizon
        self._round = backlog.tally.round
        self._heap: list[tuple[float, int, int, Node]] = []
        self._order = count()
        self._reserve: list[Node] = []
        """Nodes that are kept free for audits, once for each of their workers, in a random order."""

    def lease(self, node: Node) -> Lease:
        if node not in self._leases:
            self._leases[node] = node.queued or Lease(node, self._backlog.tally)
        return self._leases[node]

    def end(self, node: Node, unit: int) -> float:
        """When a node would be done with one more unit, in seconds from now."""
        lease, pace = self.lease(node), node.pace
        expected = pace.expected(len(lease.units) + 1, lease.cost + self._round.cost(unit))
        return node.busy_for(self._now) + expected + pace.lateness * self._online.unit_seconds

    def can_take(self, node: Node, unit: int) -> bool:
        lease, overdue = self.lease(node), node.lease and node.lease.overdue
        # Until some speed is known, one unit on each worker may already take minutes.
        blind = len(lease.units) >= node.pace.workers and not self._online.usual.measured
        is_free = node.available and not (overdue or blind or lease.resumed)
        return is_free and lease.fits(unit) and self._backlog.tally.is_fit(node.member, unit)

    def in_time(self, node: Node, unit: int) -> bool:
        limit = self._limits[node.member.is_anchor]
        return self.can_take(node, unit) and not node.pace.doubted and self.end(node, unit) <= limit

    def give(self, node: Node, unit: int, awaited: bool = True) -> None:
        lease, self.grown[node] = self.lease(node), None
        if not (node.member.is_anchor and unit in lease.units):
            lease.add(unit)
        if awaited:
            self._backlog.hold(lease, unit)

    def reserve_auditors(self) -> None:
        """If the round can end in one turn, keep the spare workers free for its audits.

        They are drawn from all auditors alike. One that was drawn when it already had work would cost a second turn.
        """
        online, units, unit = self._online, len(self._backlog.open), self._round.parents
        if self._round.cost(unit) > 1:
            return
        nodes = [node for node in online.idle if not node.member.is_anchor and self.in_time(node, unit)]
        if (spare := min(sum(node.pace.workers for node in nodes) - units, units)) <= 0:
            return
        self._rng.shuffle(nodes)
        for node in nodes:
            # A node with many workers would get most of the audits, and could then cover for its friends.
            is_usual = node in online.auditors and node.pace.workers <= online.usual.workers
            if is_usual and len(self._reserve) + node.pace.workers <= spare:
                self._reserve += [node] * node.pace.workers
                self.full.add(node)
        self._rng.shuffle(self._reserve)

    def share_audits(self) -> None:
        units = list(self._backlog.for_auditors)
        for unit in units:
            self._audit(unit)
        self._backlog.review(units)

    def worth_waiting_for(self, nodes: list[Node]) -> list[Node]:
        """The nodes to which a unit is better given than kept for the next one that is free."""
        online, limit = self._online, self._limits[0]
        ends = {node: self.end(node, self._round.parents) for node in nodes if not node.pace.doubted}
        # The limit counts on every node, so without the slow ones the round takes longer, and some may then fit.
        left_out = sum(node.speed for node, end in ends.items() if end > limit + online.unit_seconds)
        if left_out and (waiting := len(self._backlog.for_anyone) * self._round.cost(self._round.parents)):
            limit = max(limit, waiting / max(online.speed - left_out, 1e-9))
        return [node for node, end in ends.items() if end <= limit + online.unit_seconds]

    def share_work(self, nodes: list[Node]) -> None:
        """Give each unit that anyone may answer to the node that would then end first.

        Coarse nodes are fit for only some units, so they are served first.
        """
        if coarse := [node for node in nodes if node.member.coarse]:
            units = [unit for unit in self._backlog.for_anyone if not self._round.is_exacting(unit)]
            self._share(units, coarse, must_be_in_time=True)
        self._share(self._backlog.for_anyone, [node for node in nodes if not node.member.coarse])

    def _share(self, units: Collection[int], nodes: list[Node], must_be_in_time: bool = False) -> None:
        if not units:
            return
        self._heap, served, first = [], [], next(iter(units))
        for node in nodes:
            self._push(node, first)
        for unit in units:
            earliest = self._earliest(unit)
            if earliest is None or (must_be_in_time and not self.in_time(earliest, unit)):
                break
            served.append(unit)
            self.give(earliest, unit)
            self._push(earliest, unit)
            self._audit(unit)
        self._backlog.review(served)

    def _push(self, node: Node, unit: int) -> None:
        lease, pace = self.lease(node), node.pace
        held = len(lease.units)
        if pace.measured:
            short = held and pace.working(held, lease.cost) < max(self._horizon, pace.latency)
            room = short or pace.has_idle_worker(held, lease.cost, self._round.cost(unit))
        else:
            room = held < pace.workers
        if room and node not in self.full and self.can_take(node, unit):
            # Nodes of about the same speed take turns when there is not work for all.
            end = self.end(node, unit) * (1 - 0.01 * min(node.rested, 10))
            heapq.heappush(self._heap, (end, next(self._order), held, node))

    def _earliest(self, unit: int) -> Node | None:
        while self._heap:
            *_, held, node = heapq.heappop(self._heap)
            if held == len(self._leases[node].units):
                return node
            self._push(node, unit)
        return None

    def _audit(self, unit: int) -> None:
        while (need := self._backlog.need(unit)) not in (None, Need.ANYONE):
            if (node := self._auditor(unit, need)) is None:
                return
            self.give(node, unit)

    def _auditor(self, unit: int, need: Need | None) -> Node | None:
        """Choose who checks a unit: an anchor that has time, or else a node drawn at random.

        If the fastest node were chosen, colluders would check each other.
        """
        backlog, online, tally = self._backlog, self._online, self._backlog.tally
        # Where there are too few others for a quorum, an anchor must answer anyway, and then nobody else need.
        too_few = online.anchors and len(online.counting) - len(online.anchors) < tally.decisive_quorum
        if need is Need.ANCHOR:
            return self._soonest(online.anchors, unit)
        if too_few and tally.is_decisive(unit) and not tally.answerers(unit):
            # Newcomers may soon be enough, and their exams would wait for this.
            can_wait = backlog.for_anyone and len(online.nodes) >= 2 * len(online.counting)
            return None if can_wait else self._soonest(online.anchors, unit)
        for node in online.anchors:
            if self.in_time(node, unit) and not backlog.involves(node.member, unit):
                return node
        for place in reversed(range(len(self._reserve))):
            if self.can_take(node := self._reserve[place], unit) and not backlog.involves(node.member, unit):
                return self._reserve.pop(place)
        drawn = []
        for _ in range(DRAWS if online.auditors else 0):
            if not backlog.involves((node := online.auditors.draw(self._rng)).member, unit):
                if self._is_free_juror(node, unit) if need is Need.JUROR else self._has_time(node, unit):
                    return node
                drawn.append(node)
        # Of jurors, the first that was drawn stands: the fastest must not be preferred.
        for node in drawn if need is Need.JUROR else ():
            if self.can_take(node, unit) and not node.member.is_anchor:
                return node
        if soonest := self._soonest(drawn, unit):
            return soonest
        if others := [node for node in online.counting if not backlog.involves(node.member, unit)]:
            return self._soonest(others, unit)
        return None if unit in backlog.holders else self._asked_again(unit)

    def _asked_again(self, unit: int) -> Node | None:
        """Choose who answers a unit once more, when nobody else is left to ask.

        Without an anchor, nodes that disagree take turns, ever more rarely, in case the fault has passed.
        """
        backlog, online = self._backlog, self._online
        if online.anchors or not backlog.tally.checks:
            return self._soonest(online.anchors if backlog.tally.checks else online.counting, unit)
        turns, due = backlog.retries.get(unit, (0, 0.0))
        if len(online.counting) < 2 or self._now < due:
            return None
        if node := self._soonest([list(online.counting)[turns % len(online.counting)]], unit):
            backlog.retries[unit] = turns + 1, self._now + online.unit_seconds + RETRY_GROWTH**turns
        return node

    def _is_free_juror(self, node: Node, unit: int) -> bool:
        """Whether a node can sit on a jury, and has been given nothing else in this pass. Anchors were asked first."""
        return self.can_take(node, unit) and node not in self.grown and not node.member.is_anchor

    def _has_time(self, node: Node, unit: int) -> bool:
        """Whether a node can audit a unit in time.

        Within a round, a node that is busy may take one audit late. Otherwise only the fastest would audit.
        """
        late = self._online.unit_seconds if node.lease and node not in self.grown else 0.0
        return self.can_take(node, unit) and self.end(node, unit) <= self._limits[0] + late

    def _soonest(self, nodes: Iterable[Node], unit: int) -> Node | None:
        able = [node for node in nodes if self.can_take(node, unit)]
        return min(able, key=lambda node: (node.pace.doubted, self.end(node, unit)), default=None)
