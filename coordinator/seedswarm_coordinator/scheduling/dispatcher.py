"""Gets one round after another answered: leases out what the tally needs, and takes the answers back."""

from __future__ import annotations

import math
import random
from collections.abc import Iterable, Mapping
from itertools import islice

from seedswarm.core.arrays import Floats
from seedswarm.core.limits import MAX_WORKERS, RETURN_SECONDS, STORED_SECONDS
from seedswarm.core.rounds.round import Round, Work
from seedswarm_coordinator.scheduling import auditing, journal
from seedswarm_coordinator.scheduling.absences import Absences
from seedswarm_coordinator.scheduling.allocation import Allocation
from seedswarm_coordinator.scheduling.backlog import Backlog
from seedswarm_coordinator.scheduling.exams import Examiner
from seedswarm_coordinator.scheduling.leases import Lease, Node
from seedswarm_coordinator.scheduling.online import OnlineNodes
from seedswarm_coordinator.scheduling.speed import MIN_LATENCY_SECONDS, SpeedEstimate
from seedswarm_coordinator.scheduling.timetable import Timetable
from seedswarm_coordinator.trust.answers import sound
from seedswarm_coordinator.trust.judge import Judge
from seedswarm_coordinator.trust.members import Member
from seedswarm_coordinator.trust.reputation import Change, News
from seedswarm_coordinator.trust.tally import Tally

# A node that is too slow to be given work gets a spare copy this often, in case it has sped up.
# Without it, a swarm takes 8% longer after three nodes of eight have.
SPARE_ROUNDS = 32
# It gets one this often if evaluations are slow. With 32, a generation of `cma` in a lab takes 10% longer.
COSTLY_SPARE_ROUNDS = 12


class Dispatcher:
    """Leases the open round's units to nodes, and passes their answers to its tally."""

    def __init__(self, judge: Judge, rng: random.Random) -> None:
        self.judge, self.reputations = judge, judge.reputations
        self.online = OnlineNodes()
        self.backlog: Backlog | None = None
        self.anchored: list[Tally] = []
        """Tallies, open or not, in which an anchor has just answered for the parent. The caller clears this."""
        self.journal: list[journal.Entry] | None = None
        """If the caller sets this to a list after `begin`, the round's leases and answers are added to it."""
        self.exact = False
        """Whether the caller wants the open round's losses at full precision, however quick they are."""
        self._rng = rng
        self._absences: Absences | None = None
        self._examiner = Examiner(self.reputations, self.online, rng)
        self._estimates: dict[Member, SpeedEstimate] = {}
        """Each member's speed. It is kept across connections, so that reconnecting does not clear it."""
        self._returned: list[Node] = []
        self._repeats: list[Lease] = []
        self._fresh = False
        self._timetable = Timetable(self.online, judge.trust.audit)

    @property
    def nodes(self) -> dict[Member, Node]:
        return self.online.nodes

    @property
    def tally(self) -> Tally | None:
        return self.backlog.tally if self.backlog else None

    @property
    def done(self) -> bool:
        if self.backlog is None or self.backlog.open:
            return False
        return not any(node.lags and not node.can_lag for node in self.online.anchors)

    @property
    def deadline(self) -> float:
        return self.backlog.deadline if self.backlog else math.inf

    @property
    def worth_keeping(self) -> bool:
        return self.backlog is not None and self._timetable.worth_keeping

    def join(self, member: Member, workers: int, round_trip: float, can_split: bool = False) -> Node:
        pace = self._estimates.setdefault(member, SpeedEstimate(workers))
        pace.can_split = can_split
        if member.evaluation_seconds and not pace.measured:
            pace.seconds, pace.measured = member.evaluation_seconds, True
            pace.latency = max(round_trip, MIN_LATENCY_SECONDS)
        pace.claimed_workers, pace.round_trip = workers, round_trip
        if member.is_anchor:
            pace.believed_workers = MAX_WORKERS
        self.reputations.joined(member)
        node = self.nodes[member] = Node(member, pace)
        self.online.update(node)
        self._returned.append(node)
        return node

    def leave(self, node: Node, broke_at: float | None = None) -> None:
        """Remove a node. If it did not mean to go, `broke_at` is when its stream broke."""
        del self.nodes[node.member]
        self.judge.precision.members_changed()
        if node.queued and node.queued.resumed:
            node.lease, node.queued = node.queued, None
        if (lease := node.lease) and lease.awaited:
            node.pace.let_down()
            node.pace.misses += 1
        at_work = lease and lease.tally is self.tally and node.member.counts and not lease.background
        if lease and at_work and self._absences and broke_at is not None and self.worth_keeping:
            self._absences.keep(lease, broke_at)
            node.lease = None
        self._withdraw(node)
        node.available, node.lease = False, None
        self.online.update(node)

    def set_available(self, node: Node, available: bool) -> None:
        if node.available != available:
            node.available = available
            self.online.seat(node)

    def begin(self, round: Round, units: list[int] | None = None, for_anchors: Iterable[int] = ()) -> None:
        """Open a round, ending any earlier one. A relay passes the `units` of its lease; the default is all."""
        self.end()
        tally, online = Tally(round, units or range(round.units), self.judge, self._rng), self.online
        tally.require_anchor(for_anchors)
        self.reputations.begin(round.generation, len(online.nodes))
        self._survey_precision()
        online.begin(round.cost(round.parents))
        self._examiner.begin(len(tally.probes), round.cost(round.parents))
        self._timetable.begin(tally)
        self.backlog, self._fresh = Backlog(tally, auditing.panel(self.online, self.judge)), True
        self._absences = Absences(self.backlog)

    def resume(self, entries: list[journal.Entry], members: Mapping[str, Member], now: float) -> None:
        """Take up the round that has just begun where its journal ends. Nodes have a while to come back."""
        assert self.backlog is not None and self._absences is not None
        self.judge.replaying = True
        leases = journal.play_back(entries, self.backlog, members)
        self.judge.replaying = False
        for lease in leases:
            # The owner's own anchor has to start as well.
            self._absences.keep(lease, now, RETURN_SECONDS * (3 if lease.node.member.is_anchor else 1))

    def end(self) -> None:
        """Forget the open round. Late answers to it still measure a node, and judge it."""
        for node in self.nodes.values():
            if node.lease and not (node.lags and node.can_lag):
                node.pace.misses += node.lease.overdue
                node.lease = None
            node.queued = None
            self.online.seat(node)
        self.backlog = self._absences = self.journal = None
        self.exact = False

    def assign(self, now: float) -> list[Lease]:
        """Expire overdue leases, plan new ones, and return those to send now."""
        leases, self._repeats = [lease for lease in self._repeats if lease.node.lease is lease], []
        returned, self._returned = self._returned, []
        if backlog := self.backlog:
            if self.judge.precision.is_stale:
                self._survey_precision()
            if self.online.outgrown:
                self.online.survey()
                self._timetable.revise(backlog.tally)
            backlog.set_panel(auditing.panel(self.online, self.judge))
            for node in returned:
                if self.nodes.get(node.member) is node:
                    assert self._absences is not None
                    node.queued = self._absences.resume(node, now)
                    self.online.seat(node)
            self._expire(backlog, now)
            leases += self._plan(backlog, now)
            self._fresh = False
        for lease in leases:
            lease.issued, lease.exact = now, self.exact or self.online.costly
            lease.split = lease.node.pace.splits if lease.split is None else lease.split
            if self.journal is not None and not lease.background:
                self.journal.append(journal.leased(lease))
        return leases

    def settle(self, lease: Lease, work: Work | None, now: float) -> None:
        """Take a node's reply to a lease. `work` is None if the node gave the lease up."""
        node, in_hand = lease.node, lease.node.lease is lease
        if work is not None:
            unsettled = self.backlog.open if self.backlog and lease.tally is self.tally else {}
            if lease.overdue and lease.split and all(unit in unsettled for unit in lease.units):
                node.pace.beat_its_copies()
            self._measure(lease, work, now - lease.issued)
            self._record(lease, work)
        elif in_hand:
            node.pace.let_down()
            lease.overdue, lease.background = True, False
        if self.backlog and lease.tally is self.tally:
            self.backlog.withdraw(lease)
        # A node that let its lease go gets no more of this round.
        if in_hand and work is not None:
            node.lease = None
            self._repeat(lease, work.answers)
        self.online.update(node)

    def take_news(self) -> list[News]:
        """Act on the verdicts so far, and pass them on. Call this before looking at `done`."""
        news, self.reputations.news = self.reputations.news, []
        for item in news:
            node, fallen = self.nodes.get(item.member), item.change in (Change.REJECTED, Change.BANNED)
            if node and fallen:
                self._withdraw(node)
                if node.lease:
                    node.lease.trial = True
            if node:
                self.online.update(node)
            self.judge.precision.members_changed()
            if self.backlog and (fallen or item.change is Change.COARSE):
                self.backlog.review(self.backlog.tally.void(item.member))
        return news

    def check(self) -> None:
        """Assert that the backlog, the nodes and their leases agree. It is slow, and for simulations."""
        self.online.check()
        if backlog := self.backlog:
            leases = [lease for node in self.nodes.values() for lease in (node.lease, node.queued) if lease]
            leases += self._absences.leases.values() if self._absences else ()
            backlog.check([lease for lease in leases if lease.tally is backlog.tally])

    def _survey_precision(self) -> None:
        """Find out which members are coarse, and sort again the nodes for which that has changed."""
        before = {node: node.member.coarse for node in self.online.counting}
        self.judge.precision.survey(self.nodes)
        for node, was_coarse in before.items():
            if node.member.coarse != was_coarse:
                self.online.update(node)

    def _expire(self, backlog: Backlog, now: float) -> None:
        for lease in backlog.expire(now, lambda lease: self._timetable.due_at_last(lease, now)):
            node = lease.node
            if lease is node.queued:
                node.queued = None
                self.online.seat(node)
            elif lease is node.lease and node.pace.measured and now > lease.issued + lease.expected:
                node.pace.let_down()

    def _withdraw(self, node: Node) -> None:
        for lease in (node.lease, node.queued):
            if lease and self.backlog and lease.tally is self.tally:
                self.backlog.withdraw(lease)
        node.queued = None

    def _measure(self, lease: Lease, work: Work, elapsed: float) -> None:
        member, pace = lease.node.member, lease.node.pace
        claimed = min(work.seconds, elapsed) if work.seconds >= 0 else 0.0
        member.seconds += claimed
        member.evaluations += lease.cost
        # A broken machine fails fastest.
        if not any(map(sound, work.answers)) and elapsed < lease.expected:
            pace.let_down()
        elif lease.resumed:
            pace.misses = 0
        else:
            pace.observe(len(lease.units), lease.cost, bool(lease.split), elapsed, claimed)
            member.evaluation_seconds = pace.seconds if pace.seconds >= STORED_SECONDS else 0.0
        if member.is_anchor and pace.measured:
            self.reputations.anchor_seconds = pace.seconds

    def _record(self, lease: Lease, work: Work) -> None:
        member, tally = lease.node.member, lease.tally
        if lease.repeats is not None:
            member.rechecks += lease.cost
            for unit, first, second in zip(lease.units, lease.repeats, work.answers, strict=False):
                self.judge.comparer.saw_repeat(tally.round, unit, first, second)
            return
        trial = lease.trial or not member.counts
        if not trial and tally is self.tally:
            member.checked += lease.cost
        if self.journal is not None and tally is self.tally:
            self.journal.append(journal.answered(lease, work, trial))
        for place, (unit, values) in enumerate(zip(lease.units, work.answers, strict=True)):
            losses = work.losses[place] if work.losses else None
            tally.add(member, unit, values, work.errors_at(place), trial, losses)
        if tally.checks and member.is_anchor and min(lease.units) < tally.round.parents:
            self.anchored.append(tally)

    def _repeat(self, lease: Lease, answers: list[Floats]) -> None:
        """Have an anchor answer some units again, while it still holds their parameters."""
        node, first = lease.node, dict(zip(lease.units, answers, strict=True))
        if not node.member.is_anchor or lease.repeats is not None or node.queued:
            return
        if units := self.judge.comparer.to_repeat(lease.tally.round, list(first)):
            node.lease = Lease.in_background(node, lease.tally, units)
            node.lease.repeats = [first[unit] for unit in units]
            self._repeats.append(node.lease)

    def _plan(self, backlog: Backlog, now: float) -> list[Lease]:
        horizon = self._timetable.horizon(backlog, now)
        limits = self._timetable.limits(backlog, now, self._fresh)
        allocation = Allocation(backlog, self.online, self._rng, now, horizon, *limits)
        candidates = self._candidates(backlog)
        leases = []
        if backlog.tally.checks:
            leases = self._start(self._examiner.set_checks(backlog, allocation, candidates), now)
        if backlog.tally.checks and self._fresh:
            allocation.reserve_auditors()
        allocation.share_audits()
        if backlog.for_anyone:
            takers = self._takers(backlog)
            allocation.share_work(allocation.worth_waiting_for(takers))
            if not backlog.holders:
                allocation.share_work(takers)
        leases += self._send_or_queue(backlog, allocation, now)
        for lease in (*leases, *(node.queued for node in self.online.anchors if node.queued)):
            if lease.node.member.is_anchor:
                self._examiner.planned(lease)
        leases += self._start(self._examiner.set_exams(backlog, candidates), now)
        return leases + (self._start(self._spares(backlog.tally), now) if self._fresh else [])

    def _candidates(self, backlog: Backlog) -> list[Node]:
        """Return the newcomers to examine.

        Where no exam can be set, a node whose only fault was to fail is simply trusted again after its rest.
        """
        checks, online = backlog.tally.checks, self.online
        if checks and online.anchors:
            return [] if backlog.tally.round.judged else self._examiner.candidates()
        for node in online.newcomers:
            rests = len(online.counting) > checks and self.reputations.resting(node.member)
            if not rests and (not checks or node.member in self.reputations.only_failed):
                self.reputations.promote(node.member)
        return []

    def _takers(self, backlog: Backlog) -> list[Node]:
        """The nodes to offer ordinary work to.

        Within a round, the nodes that answered last are enough, and looking at all would be quadratic.
        """
        idle = self.online.idle
        latest = idle if self._fresh else islice(reversed(idle), 2 * len(backlog.for_anyone) + 16)
        anchors = (node for node in self.online.anchors if node in idle or node.lags)
        return list(dict.fromkeys((*latest, *anchors)))

    def _send_or_queue(self, backlog: Backlog, allocation: Allocation, now: float) -> list[Lease]:
        for node in allocation.grown:
            lease = node.queued = allocation.lease(node)
            backlog.set_due(lease, self._timetable.due(lease, now, node.busy_for(now)))
            self.online.seat(node)
        leases = []
        for node in list(self.online.due):
            assert node.queued is not None
            lease, node.queued = node.queued, None
            if node not in allocation.grown and not lease.resumed:
                backlog.trim(lease)
            if not lease.units:
                self.online.seat(node)
                continue
            leases.append(lease)
            # The order must not show which units are audits.
            lease.units.sort()
            if node not in allocation.grown:
                backlog.set_due(lease, self._timetable.due(lease, now))
        return self._start(leases, now)

    def _start(self, leases: list[Lease], now: float) -> list[Lease]:
        for lease in leases:
            lease.node.lease, lease.node.rested, lease.issued = lease, 0, now
            self.online.seat(lease.node)
        return leases

    def _spares(self, tally: Tally) -> list[Lease]:
        """Lease copies of others' work to nodes that are given none of their own."""
        if not tally.probes or tally.round.judged:
            return []
        rounds = COSTLY_SPARE_ROUNDS if self.online.costly else SPARE_ROUNDS
        # Only an anchor's answer can show that a coarse node has become exact again.
        units = {False: tally.probes, True: self._examiner.exam_units or tally.probes}
        return [
            Lease.in_background(node, tally, [self._rng.choice(units[node.member.coarse])])
            for node in self.online.idle
            if node.pace.doubted or node.rested > rounds
        ]
