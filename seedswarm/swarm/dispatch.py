"""Gets one round after another answered: leases out what the tally needs, and duplicates what is overdue."""

from __future__ import annotations

import heapq
import math
import random
from collections import defaultdict
from itertools import count, islice
from typing import TypeVar

from seedswarm.arrays import Floats
from seedswarm.limits import MAX_LEASE_SECONDS
from seedswarm.rounds import Round
from seedswarm.swarm import exams
from seedswarm.swarm.audits import Need, Tally
from seedswarm.swarm.leases import Lease, Node, Sharing
from seedswarm.swarm.members import Member, Standing
from seedswarm.swarm.pace import Pace, typical
from seedswarm.swarm.reputation import Change, News, Reputations

# A node that missed this many leases gets only spare copies of others' work until it answers one. So does,
# now and then, one that is too slow to be given any, in case it has sped up.
MISSES_TO_DOUBT = 2
SPARE_ROUNDS = 32
# A lease is overdue at its expected time, stretched by this and, unless its last is still missing, the node's wobble.
PATIENCE = 1.15
GRACE_SECONDS = 0.05
UNMEASURED_SECONDS = 1.0

_T = TypeVar("_T")
Units = dict[int, None]
"""A set that keeps its order, as sets of nodes here do too: a simulation must repeat exactly."""


class Dispatcher:
    def __init__(self, reputations: Reputations, rng: random.Random) -> None:
        self.reputations = reputations
        self.nodes: dict[Member, Node] = {}
        self.tally: Tally | None = None
        self.speed = 0.0
        """Evaluations a second, of all whose answers count."""
        self._rng = rng
        self._anchors: dict[Node, None] = {}
        self._counting: dict[Node, None] = {}
        self._idle: dict[Node, None] = {}
        self._newcomers: dict[Node, None] = {}
        self._order = count()
        self._usual = Pace(1)
        self._reset()

    def _reset(self) -> None:
        self._open: Units = {}
        self._for_anchors: Units = {}
        self._for_anyone: Units = {}
        self._holders: defaultdict[int, list[Member]] = defaultdict(list)
        self._deadlines: list[tuple[float, int, Lease]] = []
        self._fresh = False

    def usual(self) -> Pace:
        return typical([node.pace for node in self._counting])

    def join(self, node: Node) -> None:
        self.nodes[node.member] = node
        self._regrade(node)

    def leave(self, node: Node) -> None:
        del self.nodes[node.member]
        node.available = False
        self._release(node)
        self._regrade(node)

    def set_available(self, node: Node, available: bool) -> None:
        if node.available != available:
            node.available = available
            self._seat(node)

    def begin(self, round: Round, units: list[int] | None = None) -> None:
        """A relay gives the units of its lease."""
        self.end()
        self.tally = Tally(round, units or range(round.units), self.reputations, self._rng)
        self.reputations.generation = round.generation
        self._usual, self._fresh = self.usual(), True
        for node in self.nodes.values():
            node.rested += 1
            if not node.pace.measured:
                node.pace.seconds, node.pace.latency = self._usual.seconds, self._usual.latency
            self._regrade(node)
        # The parent's cheap units go last, to even out the ends.
        self._review(self.tally.probes + self.tally.parents)

    def end(self) -> None:
        """Forget the open round. Late answers to it still measure a node, and judge it."""
        for node in self.nodes.values():
            if node.lease and (node.lease.overdue or node.lease.trial):
                node.pace.misses += 1
            node.lease = None
        self.tally = None
        self._reset()

    @property
    def done(self) -> bool:
        return self.tally is not None and not self._open

    @property
    def deadline(self) -> float:
        return self._deadlines[0][0] if self._deadlines else math.inf

    def situation(self) -> str:
        """What the owner should know about who is missing."""
        if self._anchors or (self._counting and not self.reputations.trust.check):
            return ""
        if not self.nodes:
            return "waiting for nodes"
        if len(self._counting) < 2:
            return "waiting for an anchor: fewer than two trusted nodes are online"
        if self._for_anyone and not self._holders and len(self._idle) == len(self._counting):
            return "waiting for an anchor: trusted nodes disagree"
        return "no anchor is online: going on by agreement between trusted nodes"

    def assign(self, now: float) -> list[Lease]:
        if self.tally is None:
            return []
        self._expire(now)
        leases = self._trials(self.tally, now) + self._shares(self.tally, now)
        if self._fresh and self.tally.probes and not self.tally.round.judged:
            leases += self._spare_leases(self.tally, now, {lease.node for lease in leases})
        self._fresh = False
        for lease in leases:
            lease.node.lease, lease.node.rested = lease, 0
            self._seat(lease.node)
            if lease.awaited:
                heapq.heappush(self._deadlines, (now + self._allowed(lease), next(self._order), lease))
        return leases

    def settle(self, lease: Lease, answers: list[Floats] | None, error: str, busy: float, now: float) -> None:
        """Take a lease's report. With no answers the node let it go, and gets no more of this round."""
        node, member = lease.node, lease.node.member
        if answers is None:
            if node.lease is lease:
                self._withdraw(lease)
                lease.overdue = True
            return
        busy = min(busy, now - lease.issued) if busy >= 0 else 0.0
        member.seconds += busy
        node.pace.observe(len(lease.units), lease.cost, busy, now - lease.issued)
        member.evaluations += lease.cost
        trial = lease.trial or not member.counts
        if not trial and lease.tally is self.tally:
            member.checked += lease.cost
        for unit, values in zip(lease.units, answers, strict=True):
            lease.tally.add(member, unit, values, error, trial)
        if node.lease is lease:
            self._release(node)
        elif lease.tally is self.tally:
            self._review(lease.units)
        self._regrade(node)

    def take_news(self) -> list[News]:
        """Act on the verdicts so far, and pass them on. Call this before looking at `done`."""
        news, self.reputations.news = self.reputations.news, []
        for item in news:
            node = self.nodes.get(item.member)
            if item.change in (Change.REJECTED, Change.BANNED):
                self.distrust(item.member)
            elif node:
                self._regrade(node)
        return news

    def distrust(self, member: Member) -> None:
        """Void the open answers of a member whose standing has fallen."""
        if node := self.nodes.get(member):
            if node.lease:
                self._withdraw(node.lease)
                node.lease.trial = True
            self._regrade(node)
        if self.tally:
            self._review(self.tally.void(member))

    def _regrade(self, node: Node) -> None:
        """Bring the totals and sets in line with a node's standing and pace."""
        online, was_anchored = self.nodes.get(node.member) is node, bool(self._anchors)
        counts = online and node.member.counts
        _keep(self._counting, node, counts)
        _keep(self._anchors, node, online and node.member.is_anchor)
        speed = (
            node.pace.speed if counts and node.pace.measured and node.pace.misses < MISSES_TO_DOUBT else 0.0
        )
        self.speed, node.speed = max(0.0, self.speed + speed - node.speed), speed
        self._seat(node)
        if self.tally and was_anchored != bool(self._anchors):
            self._review(list(self._open))

    def _seat(self, node: Node) -> None:
        free = node.available and node.lease is None
        _keep(self._idle, node, free and node.member.counts)
        on_probation = node.member.standing is Standing.PROBATION
        _keep(self._newcomers, node, free and on_probation and node.rested > 0)

    def _release(self, node: Node) -> None:
        if lease := node.lease:
            node.lease = None
            self._withdraw(lease)

    def _withdraw(self, lease: Lease) -> None:
        """Stop counting on a lease of the open round."""
        if lease.awaited:
            lease.awaited = False
            for unit in lease.units:
                self._holders[unit].remove(lease.node.member)
                if not self._holders[unit]:
                    del self._holders[unit]
        self._review(lease.units)

    def _need(self, tally: Tally, unit: int) -> Need | None:
        return tally.need(unit, self._holders.get(unit, ()), bool(self._anchors))

    def _review(self, units: list[int]) -> None:
        assert self.tally is not None
        for unit in units:
            unsettled = self.tally.need(unit, (), bool(self._anchors))
            need = self._need(self.tally, unit) if unsettled and unit in self._holders else unsettled
            _keep(self._open, unit, unsettled is not None)
            _keep(self._for_anchors, unit, need is Need.ANCHOR)
            _keep(self._for_anyone, unit, need not in (None, Need.ANCHOR))

    def _expire(self, now: float) -> None:
        while self._deadlines and (self._deadlines[0][0] <= now or not self._deadlines[0][2].awaited):
            lease = heapq.heappop(self._deadlines)[2]
            if lease.awaited:
                lease.overdue = True
                self._withdraw(lease)

    def _allowed(self, lease: Lease) -> float:
        """A lease that is far longer than the round should be is duplicated as soon as a faster node is free."""
        pace, round = lease.node.pace, lease.tally.round
        if not pace.measured:
            return max(UNMEASURED_SECONDS, 2 * lease.expected)
        ideal = lease.tally.cost / (self.speed or pace.speed) + self._usual.expected(
            1, round.cost(round.parents)
        )
        expected = min(lease.expected, 1.5 * ideal) if self._usual.measured else lease.expected
        return expected * (PATIENCE + (0 if pace.misses else 2 * pace.wobble)) + GRACE_SECONDS

    def _trials(self, tally: Tally, now: float) -> list[Lease]:
        if not self._anchors or not tally.probes or tally.round.judged:
            return []
        if self._newcomers and not tally.exams:
            suspects = any(self.reputations.suspected(node.member) for node in self._newcomers)
            exams.set_first(tally, len(self._counting), suspects)
        elif exams.has_room(tally, len(self._counting), self._open, self._for_anyone):
            self._examine_again(tally)
        if not self._newcomers:
            return []
        self._review(exam := tally.exams[-1])
        return [_copy(node, tally, now, exam[: 1 if node.pace.misses else None]) for node in self._newcomers]

    def _examine_again(self, tally: Tally) -> None:
        undecided = [node for node in self.nodes.values() if self.reputations.undecided(node.member)]
        if any(node.available and not node.lease for node in undecided):
            exams.set_another(tally, self._for_anyone)
            for node in undecided:
                node.rested = 1
                self._seat(node)

    def _spare_leases(self, tally: Tally, now: float, busy: set[Node]) -> list[Lease]:
        leases = []
        for node in self._idle:
            if node not in busy and (_doubted(node) or node.rested > SPARE_ROUNDS):
                leases.append(_copy(node, tally, now, [self._rng.choice(tally.probes)]))
                tally.entrust(node.member, leases[-1].units[0])
                self._review(leases[-1].units)
        return leases

    def _shares(self, tally: Tally, now: float) -> list[Lease]:
        waiting = len(self._for_anchors) + len(self._for_anyone)
        if not waiting or not self._idle:
            return []
        # Within a round, the nodes that answered last are enough, and looking at all would be quadratic.
        nodes = (
            list(self._idle)
            if self._fresh
            else list(islice(reversed(self._idle), 2 * len(self._for_anyone) + 16))
        )
        nodes += [node for node in self._anchors if node in self._idle]
        leases = {node: Lease(node, tally, now) for node in nodes}
        # Twice a fair share, so that the first to be free does not take all that is left. Newcomers
        # count, because they may be trusted before the round is over.
        full = tally.round.parents
        speed = (self.speed or 1.0) * len(self.nodes) / len(self._counting)
        horizon = min(MAX_LEASE_SECONDS, 2 * waiting * tally.round.cost(full) / speed)
        anchors = (lease for node, lease in leases.items() if node.member.is_anchor)
        self._share(tally, self._for_anchors, Sharing(anchors, full, MAX_LEASE_SECONDS))
        # While most nodes wait for a verdict, more work would only hold up an anchor's answers to the exam.
        hurry = len(self.nodes) > 2 * len(self._counting) and tally.exams
        reliable = (
            lease for node, lease in leases.items() if not _doubted(node) and not (hurry and lease.units)
        )
        self._share(tally, self._for_anyone, Sharing(reliable, full, horizon))
        if not self._holders:
            self._share(tally, self._for_anyone, Sharing(leases.values(), full, horizon))
        return [lease for lease in leases.values() if lease.units]

    def _share(self, tally: Tally, units: Units, sharing: Sharing) -> None:
        served = []
        for unit in units:
            if not sharing:
                break
            served.append(unit)
            while (need := self._need(tally, unit)) and self._give(tally, unit, need, sharing):
                pass
        self._review(served)

    def _give(self, tally: Tally, unit: int, need: Need, sharing: Sharing) -> bool:
        def suits(member: Member) -> bool:
            if need is Need.ANOTHER:
                return member not in self._holders.get(unit, ()) and not tally.has_answered(member, unit)
            return need is Need.AGAIN or member.is_anchor

        if lease := sharing.give(unit, suits):
            self._holders[unit].append(lease.node.member)
            tally.entrust(lease.node.member, unit)
        return lease is not None


def _doubted(node: Node) -> bool:
    return node.pace.misses >= MISSES_TO_DOUBT


def _copy(node: Node, tally: Tally, now: float, units: list[int]) -> Lease:
    """A lease of work that others do as well."""
    lease = Lease(node, tally, now, trial=not node.member.counts, awaited=False)
    for unit in units:
        if lease.fits(unit):
            lease.add(unit)
    return lease


def _keep(collection: dict[_T, None], item: _T, present: bool) -> None:
    if present:
        collection[item] = None
    else:
        collection.pop(item, None)
