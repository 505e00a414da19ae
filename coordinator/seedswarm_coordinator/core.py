"""The coordinator's logic. Events and `now` go in; `poll` gives what to store and send. It does no I/O."""

from __future__ import annotations

import math
import random
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from pydantic import ValidationError

from seedswarm.chain import Description, Genesis
from seedswarm.errors import PeerError, UserError, printable
from seedswarm.keys import Key
from seedswarm.limits import MAX_NAME_BYTES
from seedswarm.runfile import RunFile
from seedswarm.swarm.dispatch import Dispatcher
from seedswarm.swarm.members import Member, Standing
from seedswarm.swarm.reputation import Change, News, Reputations
from seedswarm.wire import bounds, codec
from seedswarm.wire import seedswarm_pb2 as pb
from seedswarm_coordinator.digests import DigestCheck
from seedswarm_coordinator.feed import Feed
from seedswarm_coordinator.gate import Gate
from seedswarm_coordinator.generations import Generations, Observer, Outcome
from seedswarm_coordinator.ledger import History, Ledger
from seedswarm_coordinator.output import Changes, Output, RefusalError
from seedswarm_coordinator.roster import LOCAL, Controls, Order, Roster
from seedswarm_coordinator.sessions import EXPECTED, Session, Stage

# Counters are stored this often, and an objective's errors shown this often. Standings are stored at once.
PROGRESS_SECONDS = 2.0
ERROR_SECONDS = 10.0
# A wait shorter than this is only nodes starting up, and not worth a line.
SITUATION_SECONDS = 8.0


@dataclass(frozen=True)
class Saved:
    """What a run's folder holds when the coordinator starts."""

    history: History
    genesis: Genesis | None = None
    epoch: int = 0
    members: dict[Member, bool] = field(default_factory=dict)
    """Each with whether it was online."""
    seconds: float = 0.0
    outcome: Outcome | None = None
    last_order: int = 0


class Coordinator:
    """`rng` chooses nonces and audits, so outside a simulation it must be the system's."""

    def __init__(
        self, run: RunFile, key: Key, certificate: bytes, saved: Saved, rng: random.Random, now: float
    ) -> None:
        self.wait_for = 0
        """Begin only when this many nodes are ready, anchors included."""
        self.observers: list[Observer] = []
        self.roster = Roster(saved.members, run.trust.check)
        self.gate = Gate(key.public, certificate, self.roster, rng)
        self.dispatcher = Dispatcher(Reputations(run.trust), rng)
        self.generations: Generations | None = None
        self.seconds = saved.seconds
        self.failure = ""
        self._run, self._key, self._saved = run, key, saved
        self._feed: Feed | None = None
        self._digests = DigestCheck()
        self._out = Output()
        self._paused, self._last_order, self._situation = False, saved.last_order, ""
        self._polled_at = self._progress_at = self._error_at = now
        self._finished_at = self._situation_at = math.inf
        for member in (member for member, online in saved.members.items() if online):
            self.gate.dropped[member] = now
            self._store(member)
        if saved.genesis:
            self._begin(saved.genesis)

    @property
    def outcome(self) -> Outcome | None:
        return self.generations.outcome if self.generations else None

    @property
    def deadline(self) -> float:
        """When `poll` is next due if nothing happens."""
        end = self.gate.farewell(self._finished_at) if self.outcome else math.inf
        return min(self.dispatcher.deadline, self.gate.deadline, self._progress_at, end)

    def over(self, now: float) -> bool:
        return bool(self.failure) or (
            self.outcome is not None and now >= self.gate.farewell(self._finished_at)
        )

    def situation(self) -> str:
        """Why the run is not going on as usual, if it is not."""
        if self.outcome or self.failure:
            return ""
        if not self.generations:
            return "waiting for the first anchor"
        if self._paused:
            return "paused"
        return "waiting for more nodes before it begins" if self.wait_for else self.dispatcher.situation()

    def opened(self, stream: int, now: float) -> None:
        with self._refusing(stream):
            self._send(stream, pb.FromCoordinator(challenge=self.gate.open(stream, now)))

    def closed(self, stream: int, now: float) -> None:
        if (session := self._close(stream)) and session.member:
            self.gate.dropped[session.member] = now
            self._say(f"{session.member.name} dropped out")

    def received(self, stream: int, message: pb.FromNode, now: float) -> None:
        session, kind = self.gate.sessions.get(stream), message.WhichOneof("body")
        if session is None:
            return
        with self._refusing(stream):
            bounds.check(message)
            if kind == "goodbye":
                self._goodbye(session, message.goodbye)
            elif kind is None or kind != EXPECTED[session.stage]:
                raise RefusalError(
                    pb.Notice.UNASKED, f"a {kind or 'message of no known kind'} was not expected"
                )
            elif kind == "hello":
                self._hello(session, message.hello, now)
            elif kind == "ready":
                self._ready(session, message.ready)
            else:
                self._report(session, message.report, now)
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
        for order in controls.orders:
            if order.number > self._last_order:
                self._obey(order)
                self._last_order = self._out.changes.notes["last_order"] = order.number
        self._spread_news()

    def poll(self, now: float) -> Output:
        while self.gate.deadline <= now:
            self._refuse(self.gate.oldest_pending(), pb.Notice.BUSY, "the handshake took too long")
        if self.dispatcher.tally and self.dispatcher.nodes:
            self.seconds += now - self._polled_at
        self._polled_at = now
        if self.generations and self._feed and not self.failure:
            self._advance(self.generations, self._feed, now)
        self._tell_situation(now)
        if now >= self._progress_at:
            self._progress_at = now + PROGRESS_SECONDS
            self._save_progress()
        out, self._out = self._out, Output()
        return out

    def progress(self) -> Changes:
        """The counters, which are not stored at every change."""
        return Changes(members=dict.fromkeys(self.gate.online, True), notes={"seconds": self.seconds})

    def _save_progress(self) -> None:
        progress = self.progress()
        self._out.changes.members |= progress.members
        self._out.changes.notes |= progress.notes

    def _tell_situation(self, now: float) -> None:
        if self._situation != (situation := self.situation()):
            self._situation = self._out.changes.notes["situation"] = situation
            self._situation_at = now + SITUATION_SECONDS if situation else math.inf
        elif now >= self._situation_at:
            self._situation_at = math.inf
            self._say(situation)

    def _advance(self, generations: Generations, feed: Feed, now: float) -> None:
        if len(self.dispatcher.nodes) >= self.wait_for:
            self.wait_for = 0
        generations.advance(self.seconds, not (self._paused or self.wait_for), self._out.changes)
        if (outcome := generations.outcome) and self._finished_at == math.inf:
            self._finished_at = now
            self._save_progress()
            if outcome.failed:
                self._fail(outcome.reason)
        feed.supply(outcome, now, self._out)

    def _begin(self, genesis: Genesis) -> None:
        ledger = Ledger(genesis, self._key, self._saved.epoch, self._saved.history)
        self.generations = Generations(
            self._run, ledger, self.dispatcher, self._saved.outcome, self.observers
        )
        self._feed = Feed(ledger, self.dispatcher)
        self.dispatcher.reputations.generation = ledger.generation

    def _hello(self, session: Session, hello: pb.Hello, now: float) -> None:
        member = self.gate.identify(session, hello, now)
        if earlier := self.gate.online.get(member):
            self._refuse(earlier.stream, pb.Notice.REPLACED, "another node has joined with this one's key")
        self.gate.seat(session, member)
        self._store(member)
        self._welcome(session, member)

    def _welcome(self, session: Session, member: Member) -> None:
        welcome = pb.Welcome(epoch=self._saved.epoch, timeout=self._run.timeout or 0)
        if self.generations:
            session.stage, welcome.genesis = Stage.WELCOMED, self.generations.ledger.genesis.data
        elif member.is_anchor:
            session.stage, welcome.proposal = Stage.PROPOSED, self._run.proposal.model_dump_json().encode()
        else:
            session.stage = Stage.WAITING
        self._send(session.stream, pb.FromCoordinator(welcome=welcome))

    def _ready(self, session: Session, ready: pb.Ready) -> None:
        assert session.member is not None
        if session.stage is Stage.WELCOMED and self._feed:
            self._feed.add(session, session.member, ready)
            self._say(f"{session.member.name} joined ({session.member.standing})")
            return
        if not self.generations:
            self._found(ready.description)
        if self.generations:
            for member, other in self.gate.online.items():
                if other is session or other.stage is Stage.WAITING:
                    self._welcome(other, member)

    def _found(self, description: bytes) -> None:
        try:
            genesis = self._run.genesis(Description.model_validate_json(description))
        except ValidationError:
            raise PeerError("the objective's description is malformed") from None
        except UserError as error:
            self._fail(str(error))
        else:
            self._out.changes.notes["genesis"] = genesis.data.decode()
            self._begin(genesis)

    def _report(self, session: Session, report: pb.Report, now: float) -> None:
        assert self._feed is not None and session.member is not None
        sent = self._feed.report(session, report, now)
        if report.error and now >= self._error_at:
            self._error_at = now + ERROR_SECONDS
            self._say(f"an evaluation failed on {session.member.name}: {codec.reason(report.error)}")
        if sent.digest and report.digest:
            if session.member.is_anchor:
                self._out.changes.digests[sent.generation] = report.digest.hex()
            for other in self._digests.differing(session, sent.generation, report.digest):
                other.extras.rebuild = True
                other.extras.notice.CopyFrom(
                    codec.notice(pb.Notice.DIGEST, f"at generation {sent.generation}")
                )

    def _goodbye(self, session: Session, goodbye: pb.Goodbye) -> None:
        if member := session.member:
            if session.stage is Stage.FINISHING and len(goodbye.digest) == bounds.HASH_BYTES:
                member.digest = goodbye.digest.hex()
                if member.is_anchor:
                    metrics = {
                        printable(metric.name, MAX_NAME_BYTES): metric.value for metric in goodbye.report
                    }
                    self._out.changes.digests[session.generation] = member.digest
                    self._out.changes.notes["report"] = {"generation": session.generation, "values": metrics}
            # Why the coordinator's own anchor gave up is for its parent process to say.
            if goodbye.error if session.stage is Stage.FINISHING else member.invite != LOCAL.name:
                self._say(
                    f"{member.name} left" + (f": {codec.reason(goodbye.error)}" if goodbye.error else "")
                )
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
            self._store(news.member)
            self._say(str(news))
            if session := self.gate.online.get(news.member):
                self._notify(session, news)

    def _notify(self, session: Session, news: News) -> None:
        if news.change is Change.BANNED:
            self._refuse(session.stream, pb.Notice.BANNED, news.reason)
            return
        code = pb.Notice.TRUSTED if news.change is Change.TRUSTED else pb.Notice.REJECTED
        session.extras.notice.CopyFrom(codec.notice(code, news.reason))
        # Damaged parameters look like a lie until they are rebuilt.
        session.extras.rebuild |= news.change is Change.REJECTED and news.member.lies == 1

    def _fail(self, reason: str) -> None:
        self.failure = reason
        for stream in list(self.gate.sessions):
            self._refuse(stream, pb.Notice.FAILED, reason)

    @contextmanager
    def _refusing(self, stream: int) -> Iterator[None]:
        try:
            yield
        except (RefusalError, PeerError) as error:
            if (session := self.gate.sessions.get(stream)) and session.member:
                self._say(f"{session.member.name} was refused: {error}")
            self._refuse(
                stream, error.code if isinstance(error, RefusalError) else pb.Notice.MALFORMED, str(error)
            )

    def _refuse(self, stream: int, code: pb.Notice.Code.ValueType, reason: str) -> None:
        self._send(stream, pb.FromCoordinator(refusal=codec.notice(code, reason)))
        self._close(stream)

    def _close(self, stream: int) -> Session | None:
        self._out.messages.append((stream, None))
        if (session := self.gate.close(stream)) and session.member:
            self._store(session.member)
            if self._feed:
                self._feed.remove(session)
        return session

    def _store(self, member: Member) -> None:
        self._out.changes.members[member] = member in self.gate.online

    def _send(self, stream: int, message: pb.FromCoordinator) -> None:
        self._out.messages.append((stream, message))

    def _say(self, line: str) -> None:
        self._out.events.append(line)
