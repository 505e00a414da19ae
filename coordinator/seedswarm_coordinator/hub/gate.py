"""Tracks the open streams: their handshake, up to the point where a node is a member, and their end."""

from __future__ import annotations

import math
import random

from seedswarm.core.chain import signing
from seedswarm.core.limits import FAREWELL_SECONDS, HANDSHAKE_SECONDS, MAX_PENDING_HANDSHAKES, RETURN_SECONDS
from seedswarm.core.wire import codec
from seedswarm.core.wire import seedswarm_pb2 as pb
from seedswarm.core.wire.bounds import NONCE_BYTES
from seedswarm.core.wire.invites import join_address, secret_hash
from seedswarm.storage.keys import Key, verifies
from seedswarm_coordinator.hub.output import RefusalError
from seedswarm_coordinator.hub.roster import Roster
from seedswarm_coordinator.hub.sessions import Session
from seedswarm_coordinator.trust.members import Member

# A node that dropped out longer ago than this is not waited for at the end of a run.
RECENT_SECONDS = 60.0


class TurnedAwayError(RefusalError):
    """A refusal of nodes that may be sound, so that the owner should hear its `cause`."""

    def __init__(self, code: pb.Notice.Code.ValueType, reason: str, cause: str) -> None:
        super().__init__(code, reason)
        self.cause = cause


class Gate:
    """Opens and closes sessions, and checks each node's key and invite."""

    def __init__(self, run: bytes, certificate: bytes, roster: Roster, rng: random.Random) -> None:
        self.sessions: dict[int, Session] = {}
        self.online: dict[Member, Session] = {}
        self.dropped: dict[Member, float] = {}
        """When each member that left without a goodbye did so."""
        self.takes_tickets = False
        """Whether the run's ticket admits a node that the roster has lost. It does not at a relay."""
        self.series: Key | None = None
        """The key of the run's series. Its tickets, from earlier runs, stand in for the public invite."""
        self.capacity = math.inf
        """How many nodes may be online. Anchors get in regardless."""
        self._run, self._certificate, self._roster, self._rng = run, certificate, roster, rng
        self._pending: dict[int, Session] = {}

    def open(self, stream: int, host: str, origin: str, now: float) -> pb.Challenge:
        if len(self._pending) >= MAX_PENDING_HANDSHAKES:
            raise RefusalError(pb.Notice.BUSY, "too many nodes are joining at once")
        nonce = self._rng.randbytes(NONCE_BYTES)
        self.sessions[stream] = self._pending[stream] = Session(stream, host, nonce, now, origin)
        return pb.Challenge(version=codec.VERSION, nonce=nonce)

    def identify(self, session: Session, hello: pb.Hello, now: float) -> Member:
        if mismatch := codec.version_mismatch(hello.version, codec.VERSION):
            raise TurnedAwayError(
                pb.Notice.VERSION, mismatch, "they run another release, and are told what to do"
            )
        binding = signing.tab_binding(session.origin) if session.origin else self._certificate
        challenge = signing.join_statement(self._run, binding, session.nonce)
        if not verifies(hello.key, hello.proof, challenge):
            raise RefusalError(pb.Notice.PROOF, "the node's proof of its key is wrong")
        known = self._roster.members.get(hello.key.hex())
        new, statement = known is None, signing.ticket_statement(hello.key)
        ticketed = new and self.takes_tickets and verifies(self._run, hello.ticket, statement)
        terms = self._roster.invites.get(secret_hash(hello.secret))
        if new and not terms and self.series and verifies(self.series.public, hello.series_ticket, statement):
            terms = self._roster.public()
        has_place = (terms and terms.anchor) or (known and (known.is_anchor or known in self.online))
        is_privileged = (terms and (terms.anchor or terms.vouched)) or (
            known and (known.is_anchor or known.vouched)
        )
        # A proxy, or plain HTTP, lets others read a tab's stream and write to it.
        if session.origin and (is_privileged or hello.relay):
            raise RefusalError(pb.Notice.INVITE, "a tab cannot be an anchor, a relay or vouched for")
        if len(self.online) >= self.capacity and not has_place:
            raise TurnedAwayError(
                pb.Notice.BUSY,
                "the run is full: its machine has no room for another connection",
                f"the limit on open files allows {self.capacity:,}",
            )
        member = self._roster.admit(hello.key, terms, hello.name, ticketed, now)
        if hello.relay and member.is_anchor:
            raise RefusalError(
                pb.Notice.INVITE, "an anchor cannot be a relay: its members' answers would go unchecked"
            )
        return member

    def seat(self, session: Session, member: Member, hello: pb.Hello, now: float) -> None:
        del self._pending[session.stream]
        member.relay, session.round_trip = hello.relay, now - session.heard_at
        session.wants_progress = hello.wants_progress
        if session.host and 0 < hello.share_port < 1 << 16:
            session.shared_at = join_address(session.host, hello.share_port)
        self.dropped.pop(member, None)
        session.member, self.online[member] = member, session

    def offer_series(self, member: Member, welcome: pb.Welcome) -> None:
        if self.series:
            welcome.series = self.series.public
            welcome.series_ticket = self.series.sign(signing.ticket_statement(bytes.fromhex(member.key)))

    def close(self, stream: int) -> Session | None:
        self._pending.pop(stream, None)
        session = self.sessions.pop(stream, None)
        if session and session.member:
            del self.online[session.member]
        return session

    @property
    def deadline(self) -> float:
        """When the oldest pending handshake runs out."""
        return next(iter(self._pending.values())).heard_at + HANDSHAKE_SECONDS if self._pending else math.inf

    def oldest_pending(self) -> int:
        return next(iter(self._pending))

    def farewell(self, finished_at: float) -> float:
        """The time until which a finished run waits for nodes. An anchor has no limit: its report can be slow."""
        if any(member.is_anchor for member in self.online):
            return math.inf
        waits = (max(each.heard_at, finished_at) + RETURN_SECONDS for each in self.online.values())
        until = min(max(waits, default=finished_at), finished_at + FAREWELL_SECONDS)
        returning = self._pending or any(at > finished_at - RECENT_SECONDS for at in self.dropped.values())
        return max(until, finished_at + RETURN_SECONDS) if returning else until
