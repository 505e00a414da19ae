"""A relay's logic: the hub whose rounds are its own leases, and whose anchor it is itself. It does no I/O."""

from __future__ import annotations

import random

from seedswarm.core.chain.genesis import Contents
from seedswarm.core.conversation import Prepare, Task
from seedswarm.core.history.pages import Pages
from seedswarm.core.limits import MAX_WORKERS, SHORT_DIGEST_BYTES
from seedswarm.core.rounds.round import Round, Work
from seedswarm.core.wire import seedswarm_pb2 as pb
from seedswarm.storage.archive import Tip, stored_lineage
from seedswarm_coordinator.hub.controls import LOCAL
from seedswarm_coordinator.hub.feed import Feed
from seedswarm_coordinator.hub.logic import Hub
from seedswarm_coordinator.hub.sessions import Session
from seedswarm_coordinator.hub.store import HubStore
from seedswarm_coordinator.scheduling.leases import Lease
from seedswarm_coordinator.trust.members import Member, Standing
from seedswarm_coordinator.trust.tally import Tally
from seedswarm_node.status import RUN_WAITS, Status


class Relay(Hub):
    """A hub that splits each lease from upstream among its members, and checks their answers.

    For each update from upstream, call `disputed` and `rechecked`; `follow` once it is stored; then `work`.
    """

    def __init__(
        self,
        run: bytes,
        certificate: bytes,
        store: HubStore,
        prepare: Prepare,
        rng: random.Random,
        now: float,
    ) -> None:
        assert prepare.genesis is not None
        super().__init__(run, certificate, store.members(), prepare.trust, rng, now)
        if isinstance(prepare.proposal, Contents):
            self.dispatcher.judge.comparer.exactness.begin(prepare.proposal.description)
        self.pages = Pages(
            prepare.genesis, stored_lineage(store), store.entries, store.checkpoint(), store.amendments()
        )
        if last := store.last():
            self.pages.add(last)
        self._feed = Feed(self.pages, self.dispatcher, prepare.amendment, prepare.profile)
        self._timeout, self.upstream = prepare.timeout, Status()
        """The relay's own status as a node, whose progress it passes down."""
        itself = Member("", "relay", LOCAL.name, Standing.ANCHOR)
        self._own = self.dispatcher.join(itself, 1, 0.0, can_split=True)
        self._own.can_lag = False
        self._own_lease: Lease | None = None
        self._tallies: list[Tally] = []
        """The closed tallies of this generation, kept in case of a dispute."""
        self._began, self._doubted = now, False
        self._finish: str | None = None
        self.dispatcher.set_available(self._own, True)

    def workers(self, own: int) -> int:
        """How many evaluations the whole lab makes at once, given the relay's own workers."""
        self._own.pace.claimed_workers = own
        nodes = self.dispatcher.nodes.values()
        return min(MAX_WORKERS, sum(node.pace.workers for node in nodes if node.member.counts))

    def disputed(self, task: Task) -> list[tuple[Round, int]]:
        """The units to evaluate again, before the parameters move."""
        found = (
            (self._holding(dispute.round, dispute.unit), dispute.unit) for dispute in task.update.disputes
        )
        return [(tallies[0].round, unit) for tallies, unit in found if tallies]

    def rechecked(self, round: Round, unit: int, work: Work) -> None:
        for tally in self._holding(round.number, unit):
            for answer in work.answers:
                tally.add(self._own.member, unit, answer, work.errors_at(0), trial=False)
        self._spread_news()

    def follow(self, task: Task, digest: str, now: float) -> None:
        self.end()
        if task.update.HasField("banned"):
            self.bans.inherit(task.update.banned)
        for entry in task.entries:
            self.pages.add(entry)
            self._tallies.clear()
        if task.update.notice.code in (pb.Notice.REJECTED, pb.Notice.TRUSTED):
            self._doubted = task.update.notice.code == pb.Notice.REJECTED
        if task.update.digest:
            self._compare(None, self.pages.generation, bytes.fromhex(digest)[:SHORT_DIGEST_BYTES])
        if task.finish:
            self._finish, self._finished_at = task.finish.reason, now
        elif task.round:
            # A relay that is set aside answers by itself, so that no member can keep it there.
            units = list(dict.fromkeys(task.units))
            self.dispatcher.begin(task.round, units, for_anchors=units if self._doubted else ())
            self._units, self._began = task.units, now

    def take_own(self) -> Lease | None:
        """Take the lease that is waiting for the relay's own workers, if there is one."""
        lease, self._own_lease = self._own_lease, None
        return lease

    def settle_own(self, lease: Lease, work: Work, now: float) -> None:
        self.dispatcher.settle(lease, work, now)
        self.dispatcher.anchored.clear()
        self._spread_news()

    def work(self, now: float) -> Work | None:
        """The checked answers to the lease from upstream, or None until all are in."""
        tally = self.dispatcher.tally
        if tally is None or not self.dispatcher.done:
            return None
        tally.close()
        chosen = tally.chosen()
        answers = [chosen[unit] for unit in self._units]
        self._tallies.append(tally)
        self.end()
        return Work([each.values for each in answers], now - self._began, [each.errors for each in answers])

    def end(self) -> None:
        self.dispatcher.end()
        self._own_lease = None

    def _holding(self, number: int, unit: int) -> list[Tally]:
        return [tally for tally in self._tallies if tally.round.number == number and tally.holds(unit)]

    def _advance(self, now: float) -> None:
        assert self._feed is not None
        for lease in self._feed.supply(self._finish, now, self._out):
            self._own_lease = lease

    def _run_progress(self, now: float) -> pb.Progress:
        told, left = self.upstream.progress, self.upstream.seconds_left(now)
        return pb.Progress(
            wait=told.wait if told.wait in (pb.Progress.NONE, *RUN_WAITS) else pb.Progress.RELAY,
            done=told.done if told.HasField("done") else None,
            seconds_left=None if left is None else int(left),
        )

    def _welcome(self, session: Session, member: Member) -> None:
        assert self._feed is not None
        welcome = self._feed.welcome(session, self._timeout)
        self.gate.offer_series(member, welcome)
        self._send_welcome(session, welcome)

    def _compare_history(self, member: Member, tip: Tip) -> None:
        if (tip.lineage.epoch, tip.generation) > (self.pages.lineage.epoch, self.pages.generation):
            self._say(f"{member.name} is ahead of this relay, and waits for it")
