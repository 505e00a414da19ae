"""Keeps working nodes supplied: history, leases and the finish, each within the node's window."""

from __future__ import annotations

from seedswarm.core.chain.amendments import Amendment, stage_of
from seedswarm.core.chain.records import Entry
from seedswarm.core.errors import without_folders
from seedswarm.core.history.pages import Pages
from seedswarm.core.limits import MAX_WORKERS
from seedswarm.core.wire import codec
from seedswarm.core.wire import seedswarm_pb2 as pb
from seedswarm.core.wire.profile import Profile
from seedswarm_coordinator.hub.output import Output, RefusalError
from seedswarm_coordinator.hub.sessions import Sent, Session, Stage
from seedswarm_coordinator.scheduling.dispatcher import Dispatcher
from seedswarm_coordinator.scheduling.leases import Lease
from seedswarm_coordinator.trust.members import Member


def diverged(generation: int, own: Entry | None) -> RefusalError:
    """The refusal of a node that has another history. `own` is the hub's entry at the node's generation."""
    return RefusalError(
        pb.Notice.DIVERGED,
        f"this node's chain at generation {generation:,} is not the coordinator's; keep this folder, and ask the "
        "owner to run `seedswarm restore`",
        codec.signed_head(own) if own else None,
    )


class Feed:
    """Decides which update each working node is sent next, and passes its replies to the dispatcher."""

    def __init__(
        self, pages: Pages, dispatcher: Dispatcher, amendment: Amendment | None, profile: Profile
    ) -> None:
        """`amendment` began the current stage. A relay's pages may not have reached it yet."""
        self.pages, self._dispatcher, self._amendment = pages, dispatcher, amendment
        self.stage = stage_of(pages.genesis, amendment)
        self.describe(profile)
        dispatcher.online.batches = self.stage.contents.description.batched
        self._sessions: dict[Member, Session] = {}
        self._pending: dict[Session, None] = {}
        """The sessions that may be owed an update. Only a new head or the finish adds them all."""
        self._state: tuple[int, str | None] = pages.generation, None

    def describe(self, profile: Profile) -> None:
        self._profile = profile.for_nodes(self.stage.contents.description)

    def welcome(self, session: Session, timeout: float | None) -> pb.Welcome:
        session.stage, pages = Stage.WELCOMED, self.pages
        relay = session.member and session.member.relay
        return pb.Welcome(
            genesis=pages.genesis.data,
            amendment=self._amendment.data if self._amendment else b"",
            profile=self._profile,
            lineage=pages.lineage.data,
            generation=pages.generation,
            timeout=timeout or 0,
            trust=self._dispatcher.reputations.trust.model_dump_json().encode() if relay else b"",
        )

    def add(self, session: Session, member: Member, ready: pb.Ready) -> None:
        if not self.pages.holds(ready.generation, ready.head):
            raise diverged(ready.generation, self.pages.entry(ready.generation))
        session.stage, session.generation = Stage.WORKING, ready.generation
        session.live = ready.generation == self.pages.generation
        workers = min(max(ready.workers, 1), MAX_WORKERS)
        session.node = self._dispatcher.join(member, workers, session.round_trip, can_split=not member.relay)
        self._sessions[member] = session
        self._pending[session] = None
        # The last stream may have ended before it carried the news.
        if member.reason and not member.counts:
            session.notify(pb.Notice.REJECTED, member.reason)
        elif member.relay and member.counts:
            session.notify(pb.Notice.TRUSTED, "")

    def remove(self, session: Session, now: float) -> None:
        if session.node:
            del self._sessions[session.node.member]
            self._pending.pop(session, None)
            self._dispatcher.leave(session.node, None if session.said_goodbye else now)

    def replied(self, session: Session, reply: pb.Report, now: float) -> Sent:
        sent = session.answered(reply.update)
        self._pending[session] = None
        if reply.workers and session.node:
            session.node.pace.claimed_workers = min(reply.workers, MAX_WORKERS)
        if sent.lease:
            work = codec.decode_answers(reply, sent.lease.tally.round, sent.lease.units)
            if sent.report or sent.scaling:
                # Only an anchor is asked for these, which are no part of the lease's time.
                sent.lease.issued += min(reply.report_seconds, now - sent.lease.issued)
            self._dispatcher.settle(sent.lease, work, now)
        elif codec.has_answers(reply):
            raise RefusalError(pb.Notice.UNASKED, f"update {reply.update} held no lease")
        return sent

    def ask_for_scaling(self, session: Session) -> None:
        session.is_to_renew, self._pending[session] = True, None

    def supply(self, finish: str | None, now: float, out: Output) -> list[Lease]:
        """Add the updates that are due to `out`, and return the leases of a node that has no stream.

        `finish` is why the run has ended, if it has.
        """
        if self._state != (self.pages.generation, finish):
            self._state = self.pages.generation, finish
            self._pending = dict.fromkeys(self._sessions.values())
        pending, self._pending = self._pending, {}
        for session in pending:
            self._mark(session)
        own = []
        for lease in self._dispatcher.assign(now) if finish is None else ():
            if holder := self._sessions.get(lease.node.member):
                out.messages.append((holder.stream, holder.update(self.pages, lease)))
                self._mark(holder)
            else:
                own.append(lease)
        for session in pending:
            self._catch_up(session, finish, out)
        return own

    def _mark(self, session: Session) -> None:
        assert session.node is not None
        self._dispatcher.set_available(session.node, session.can_work(self.pages))

    def _catch_up(self, session: Session, finish: str | None, out: Output) -> None:
        while (
            (session.generation != self.pages.generation or finish is not None or session.is_idle_renewer)
            and session.stage is Stage.WORKING
            and session.has_room
            and not (session.node and session.node.lags and finish is None)
        ):
            message = session.update(self.pages)
            if finish is not None and not message.update.behind:
                session.stage = Stage.FINISHING
                message.update.finish.reason = codec.reason(without_folders(finish))
                message.update.report = bool(session.member and session.member.is_anchor)
            out.messages.append((session.stream, message))
            self._mark(session)
