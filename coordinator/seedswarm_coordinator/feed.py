"""Keeps working nodes supplied: history, leases and the finish, each within the node's window."""

from __future__ import annotations

from seedswarm.limits import MAX_WORKERS
from seedswarm.swarm.dispatch import Dispatcher
from seedswarm.swarm.leases import Node
from seedswarm.swarm.members import Member
from seedswarm.swarm.pace import Pace
from seedswarm.wire import codec
from seedswarm.wire import seedswarm_pb2 as pb
from seedswarm_coordinator.generations import Outcome
from seedswarm_coordinator.ledger import Ledger
from seedswarm_coordinator.output import Output, RefusalError
from seedswarm_coordinator.sessions import Sent, Session, Stage


class Feed:
    def __init__(self, ledger: Ledger, dispatcher: Dispatcher) -> None:
        self._ledger, self._dispatcher = ledger, dispatcher
        self._sessions: dict[Member, Session] = {}
        self._stirred: dict[Session, None] = {}
        """Those that may be owed an update. Only a new head or the finish makes that everyone."""
        self._state: tuple[int, Outcome | None] = ledger.generation, None

    def add(self, session: Session, member: Member, ready: pb.Ready) -> None:
        if not self._ledger.holds(ready.generation, ready.head):
            raise RefusalError(
                pb.Notice.DIVERGED,
                f"this node's chain at generation {ready.generation} is not the coordinator's, which is at "
                f"{self._ledger.generation}; keep this folder for the owner, and join with another --dir",
            )
        session.stage, session.generation = Stage.WORKING, ready.generation
        session.live = ready.generation == self._ledger.generation
        session.node = Node(member, Pace(min(max(ready.workers, 1), MAX_WORKERS)))
        self._sessions[member] = session
        self._stirred[session] = None
        self._dispatcher.join(session.node)

    def remove(self, session: Session) -> None:
        if session.node:
            del self._sessions[session.node.member]
            self._stirred.pop(session, None)
            self._dispatcher.leave(session.node)

    def report(self, session: Session, report: pb.Report, now: float) -> Sent:
        sent = session.answered(report.update)
        self._stirred[session] = None
        if report.workers and session.node:
            session.node.pace.workers = min(report.workers, MAX_WORKERS)
        if sent.lease:
            answers = codec.decode_answers(report, sent.lease.tally.round, sent.lease.units)
            self._dispatcher.settle(sent.lease, answers, codec.reason(report.error), report.seconds, now)
        elif report.parents or report.values:
            raise RefusalError(pb.Notice.UNASKED, f"update {report.update} held no lease")
        return sent

    def supply(self, outcome: Outcome | None, now: float, out: Output) -> None:
        if self._state != (self._ledger.generation, outcome):
            self._state = self._ledger.generation, outcome
            self._stirred = dict.fromkeys(self._sessions.values())
        stirred, self._stirred = self._stirred, {}
        for session in stirred:
            self._mark(session)
        self._lease(now, out)
        for session in stirred:
            self._catch_up(session, outcome, out)

    def _mark(self, session: Session) -> None:
        assert session.node is not None
        self._dispatcher.set_available(session.node, session.can_work(self._ledger))

    def _lease(self, now: float, out: Output) -> None:
        leases = self._dispatcher.assign(now)
        round = codec.encode_round(leases[0].tally.round) if leases else pb.Round()
        for lease in leases:
            session = self._sessions[lease.node.member]
            message = session.update(self._ledger, lease)
            message.update.lease.round.CopyFrom(round)
            message.update.lease.units.extend(lease.units)
            out.messages.append((session.stream, message))
            self._mark(session)

    def _catch_up(self, session: Session, outcome: Outcome | None, out: Output) -> None:
        while session.stage is Stage.WORKING and session.has_room:
            if session.generation == self._ledger.generation and not outcome:
                break
            message = session.update(self._ledger)
            if outcome and not message.update.behind:
                session.stage = Stage.FINISHING
                message.update.finish.reason = codec.reason(outcome.reason)
                message.update.finish.report = bool(session.member and session.member.is_anchor)
            out.messages.append((session.stream, message))
        self._mark(session)
