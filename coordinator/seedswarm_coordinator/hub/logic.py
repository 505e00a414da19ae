"""A hub's logic: it admits nodes, feeds them the chain and leases, and acts on verdicts. It does no I/O.

Events and `now` go in; `poll` gives what to store and send. Where rounds and steps come from is left to
the coordinator and the relay.
"""

from __future__ import annotations

import math
import random
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager

from seedswarm.core.errors import ProtocolError
from seedswarm.core.wire import bounds, codec
from seedswarm.core.wire import seedswarm_pb2 as pb
from seedswarm.core.wire.trust_settings import Trust
from seedswarm.storage.archive import Tip
from seedswarm_coordinator.hub.bans import Bans
from seedswarm_coordinator.hub.bulletin import Bulletin
from seedswarm_coordinator.hub.controls import LOCAL, Controls, Order
from seedswarm_coordinator.hub.digests import DigestCheck
from seedswarm_coordinator.hub.feed import Feed
from seedswarm_coordinator.hub.gate import Gate, TurnedAwayError
from seedswarm_coordinator.hub.output import Changes, Output, RefusalError
from seedswarm_coordinator.hub.roster import Roster
from seedswarm_coordinator.hub.sessions import EXPECTED, Sent, Session, Stage
from seedswarm_coordinator.scheduling.dispatcher import Dispatcher
from seedswarm_coordinator.trust.judge import Judge
from seedswarm_coordinator.trust.members import Member, Standing
from seedswarm_coordinator.trust.reputation import Change, News

# Counters are stored and volunteers' progress renewed this often, and an objective's errors shown this often.
# Standings are stored at once.
PROGRESS_SECONDS = 2.0
ERROR_SECONDS = 10.0
# The owner is told this often that nodes are being turned away.
QUIET_SECONDS = 600.0


class Hub(ABC):
    """The logic that a coordinator and a relay share: it handles nodes' messages and the owner's controls.

    `rng` chooses nonces and audits, so outside a simulation it must be the system's. `members` maps each member
    to whether it was online.
    """

    def __init__(
        self,
        run: bytes,
        certificate: bytes,
        members: dict[Member, bool],
        trust: Trust,
        rng: random.Random,
        now: float,
    ) -> None:
        self.roster = Roster(members, trust.check)
        self.gate = Gate(run, certificate, self.roster, rng)
        self.dispatcher = Dispatcher(Judge(trust), rng)
        self.dispatcher.reputations.any_vouched = any(member.vouched for member in members)
        self.bulletin = Bulletin()
        self.bans = Bans(members)
        self.failure = ""
        self._run_key = run
        self._feed: Feed | None = None
        self._digests = DigestCheck()
        self._out = Output()
        self._paused, self._last_order = False, 0
        self._progress_at = self._error_at = self._quiet_until = self._bulletin_at = self._polled_at = now
        self._finished_at = math.inf
        self._heard = False
        """Whether any node has sent a message since the counters were last stored."""
        for member, online in members.items():
            if online:
                self.gate.dropped[member] = now
                self._store(member)

    @abstractmethod
    def _advance(self, now: float) -> None:
        """Move the work on, and supply the nodes."""

    @abstractmethod
    def _welcome(self, session: Session, member: Member) -> None:
        """Set the session's stage, and send it a Welcome."""

    @abstractmethod
    def _compare_history(self, member: Member, tip: Tip) -> None:
        """Act on where the chain of a member that has just called ends. May raise RefusalError."""

    @abstractmethod
    def _run_progress(self, now: float) -> pb.Progress:
        """The part of the volunteers' progress that is the same for all."""

    @property
    def deadline(self) -> float:
        """When `poll` is next due if nothing happens."""
        return min(self.dispatcher.deadline, self.gate.deadline, self._progress_at, self._farewell())

    def over(self, now: float) -> bool:
        return bool(self.failure) or now >= self._farewell()

    def opened(self, stream: int, now: float, host: str = "", origin: str = "") -> None:
        with self._refusing(stream):
            self._send(stream, pb.FromCoordinator(challenge=self.gate.open(stream, host, origin, now)))

    def closed(self, stream: int, now: float) -> None:
        if (session := self._close(stream)) and session.member:
            self.gate.dropped[session.member] = now
            self._say(f"{session.member.name} dropped out")

    def received(self, stream: int, message: pb.FromNode, now: float) -> None:
        session, kind = self.gate.sessions.get(stream), message.WhichOneof("body")
        if session is None:
            return
        _count(session, message)
        self._heard = True
        with self._refusing(stream):
            bounds.check(message)
            if kind == "goodbye":
                self._goodbye(session, message.goodbye)
            elif kind not in EXPECTED[session.stage]:
                raise RefusalError(
                    pb.Notice.UNASKED, f"a {kind or 'message of no known kind'} was not expected"
                )
            elif kind == "hello":
                self._hello(session, message.hello, now)
            elif kind == "ready":
                self._ready(session, message.ready)
            else:
                self._replied(session, message.report, now)
            session.heard_at = now
        self._spread_news()

    def control(self, controls: Controls) -> None:
        self.roster.invites, self._paused = controls.invites, controls.paused
        for member in self.roster.fallen_anchors():
            # Closing its stream first means that no lease changes its kind in flight.
            if session := self.gate.online.get(member):
                self._refuse(session.stream, pb.Notice.BUSY, "this node is no longer an anchor")
            member.standing = self.roster.newcomer
            self._store(member)
        for member in self.roster.no_longer_vouched():
            member.vouched = False
            self._store(member)
        for order in controls.orders:
            if order.number > self._last_order:
                self._obey(order)
                self._last_order = self._out.changes.notes["last_order"] = order.number
        self._spread_news()

    def poll(self, now: float) -> Output:
        while self.gate.deadline <= now:
            self._refuse(self.gate.oldest_pending(), pb.Notice.BUSY, "the handshake took too long")
        if self.bans.take_change():
            for session in self.gate.online.values():
                session.tell_bans(self.bans.marks)
        self._advance(now)
        if self.dispatcher.reputations.news:
            self._spread_news()
            self._advance(now)
        self._polled_at = now
        if due := now >= self._progress_at:
            self._tell_progress(now)
        for stream, message in self._out.messages:
            _count(self.gate.sessions.get(stream), message)
        if due:
            self._progress_at = now + PROGRESS_SECONDS
            self._save_progress()
        out, self._out = self._out, Output()
        return out

    def progress(self) -> Changes:
        """The counters, which are not stored at every change."""
        return Changes(members=dict.fromkeys(self.gate.online, True))

    def _save_progress(self) -> None:
        progress = self.progress()
        self._out.changes.members |= progress.members if self._heard else {}
        self._heard = False
        self._out.changes.notes |= progress.notes

    def _tell_progress(self, now: float) -> None:
        if not (self._feed and (readers := [s for s in self.gate.online.values() if s.wants_progress])):
            return
        self._refresh_bulletin(now)
        for session in (session for session in readers if session.stage is Stage.WORKING):
            overdue = session.has_new_wait
            self.bulletin.tell(session)
            if overdue and (message := session.progress_alone(self._feed.pages)):
                self._send(session.stream, message)

    def _refresh_bulletin(self, now: float) -> None:
        if now >= self._bulletin_at:
            self._bulletin_at, has_anchor = now + PROGRESS_SECONDS / 2, bool(self.dispatcher.online.anchors)
            self.bulletin.refresh(self._run_progress(now), self.roster.members.values(), has_anchor)

    def _send_welcome(self, session: Session, welcome: pb.Welcome) -> None:
        welcome.banned = self.bans.marks
        if session.wants_progress:
            welcome.kits = self.bulletin.kits
        if session.wants_progress and welcome.genesis:
            welcome.description, welcome.page = self.bulletin.description, self.bulletin.page
        self._send(session.stream, pb.FromCoordinator(welcome=welcome))

    def _farewell(self) -> float:
        return self.gate.farewell(self._finished_at) if self._finished_at < math.inf else math.inf

    def _hello(self, session: Session, hello: pb.Hello, now: float) -> None:
        try:
            member = self.gate.identify(session, hello, now)
        except TurnedAwayError as error:
            if now >= self._quiet_until:
                self._quiet_until = now + QUIET_SECONDS
                self._say(f"turning nodes away: {error.cause}")
            raise
        if earlier := self.gate.online.get(member):
            self._refuse(earlier.stream, pb.Notice.REPLACED, "another node has joined with this one's key")
        self.gate.seat(session, member, hello, now)
        self._store(member)
        if member.key in self.bans.from_other_runs:
            self.dispatcher.reputations.ban(member, "the owner has banned this node from another run")
            return
        self._compare_history(member, Tip.read(hello.tip, self._run_key))
        self._welcome(session, member)

    def _ready(self, session: Session, ready: pb.Ready) -> None:
        assert session.member is not None and self._feed is not None
        self._feed.add(session, session.member, ready)
        if session.wants_progress:
            self._refresh_bulletin(self._polled_at)
            self.bulletin.tell(session)
        self._say(f"{session.member.name} joined ({session.member.standing})")

    def _replied(self, session: Session, reply: pb.Report, now: float) -> Sent:
        assert self._feed is not None and session.member is not None
        sent = self._feed.replied(session, reply, now)
        if reply.failures and now >= self._error_at:
            self._error_at = now + ERROR_SECONDS
            error = codec.error_text(reply.failures[0].error)
            self._say(f"an evaluation failed on {session.member.name}: {error}")
        if sent.digest and reply.digest:
            self._compare(None if session.member.is_anchor else session, sent.generation, reply.digest)
        return sent

    def _compare(self, session: Session | None, generation: int, digest: bytes) -> None:
        """Compare a digest with an anchor's, and ask the nodes that differ to rebuild.

        Without a session, the digest is an anchor's.
        """
        if session is None:
            self._out.changes.digests[generation] = digest.hex()
        for other in self._digests.differing(session, generation, digest):
            other.ask_to_rebuild()
            other.notify(pb.Notice.DIGEST, f"at generation {generation}")

    def _goodbye(self, session: Session, goodbye: pb.Goodbye) -> None:
        if member := session.member:
            if session.stage is Stage.FINISHING and len(goodbye.digest) == bounds.HASH_BYTES:
                member.digest = goodbye.digest.hex()
            # Why the coordinator's own anchor gave up is for its parent process to say.
            worth_saying = goodbye.error if session.stage is Stage.FINISHING else member.invite != LOCAL.name
            if worth_saying:
                cause = f": {codec.reason(goodbye.error)}" if goodbye.error else ""
                self._say(f"{member.name} left{cause}")
        session.said_goodbye = True
        self._close(session.stream)

    def _obey(self, order: Order) -> None:
        member = self.roster.members[order.key]
        if order.action == "ban":
            self.dispatcher.reputations.ban(member, "the owner banned this node")
            self._spread_news()
        elif member.standing is Standing.BANNED:
            member.pardon(self.roster.newcomer)
            self._store(member)
            self._say(f"{member.name} is no longer banned")

    def _spread_news(self) -> None:
        for news in self.dispatcher.take_news() if self.dispatcher.reputations.news else ():
            if news.change is not Change.DISPUTED:
                self._store(news.member)
                self._say(str(news))
            if session := self.gate.online.get(news.member):
                self._notify(session, news)

    def _notify(self, session: Session, news: News) -> None:
        if news.change is Change.BANNED:
            self._refuse(session.stream, pb.Notice.BANNED, news.reason)
        elif news.unit:
            session.dispute(*news.unit)
        elif news.change is not Change.COARSE:
            code = pb.Notice.TRUSTED if news.change is Change.TRUSTED else pb.Notice.REJECTED
            session.notify(code, news.reason)
            if news.rebuild:
                session.ask_to_rebuild()

    @contextmanager
    def _refusing(self, stream: int) -> Iterator[None]:
        try:
            yield
        except (RefusalError, ProtocolError) as error:
            if (session := self.gate.sessions.get(stream)) and session.member:
                self._say(f"{session.member.name} was refused: {error}")
            if isinstance(error, RefusalError):
                self._refuse(stream, error.code, str(error), error.head)
            else:
                self._refuse(stream, pb.Notice.MALFORMED, str(error))

    def _refuse(
        self, stream: int, code: pb.Notice.Code.ValueType, reason: str, head: pb.SignedHead | None = None
    ) -> None:
        notice = pb.Notice(code=code, reason=codec.reason(reason), head=head)
        self._send(stream, pb.FromCoordinator(refusal=notice))
        self._close(stream)

    def _close(self, stream: int) -> Session | None:
        self._out.messages.append((stream, None))
        if (session := self.gate.close(stream)) and session.member:
            self._store(session.member)
            if self._feed:
                self._feed.remove(session, self._polled_at)
        return session

    def _store(self, member: Member) -> None:
        self.bans.update(member)
        self._out.changes.members[member] = member in self.gate.online

    def _send(self, stream: int, message: pb.FromCoordinator) -> None:
        self._out.messages.append((stream, message))

    def _say(self, line: str) -> None:
        self._out.changes.events.append(line)


def _count(session: Session | None, message: pb.FromNode | pb.FromCoordinator | None) -> None:
    if session and message:
        session.count(message.ByteSize())
