"""One node's stream: where it is in the handshake, and the updates that it has yet to answer."""

from __future__ import annotations

from collections import deque
from dataclasses import dataclass, field
from enum import Enum, auto

from seedswarm.core.history.pages import Pages
from seedswarm.core.limits import DIGEST_GENERATIONS, MAX_DISPUTES, PROGRESS_SHARE, WINDOW_UPDATES
from seedswarm.core.rounds.round import Round
from seedswarm.core.wire import codec
from seedswarm.core.wire import seedswarm_pb2 as pb
from seedswarm_coordinator.hub.output import RefusalError
from seedswarm_coordinator.scheduling.leases import Lease, Node
from seedswarm_coordinator.trust.members import Member

# What gRPC, HTTP/2 and TLS add to a message, at least.
FRAMING_BYTES = 36
# The longest `Progress` as part of an update; and the rest of an update that is sent only for it, with its report.
PROGRESS_BYTES, EMPTY_UPDATE_BYTES = 26, 150


class Stage(Enum):
    """How far a stream has come, from the challenge to the finish."""

    CHALLENGED = auto()
    WAITING = auto()  # for the first anchor to supply the genesis
    PROPOSED = auto()
    WELCOMED = auto()
    WORKING = auto()
    FINISHING = auto()


# What a node may send at each stage. Goodbye is always allowed.
EXPECTED: dict[Stage, tuple[str, ...]] = {
    Stage.CHALLENGED: ("hello",),
    Stage.WAITING: (),
    Stage.PROPOSED: ("ready",),
    Stage.WELCOMED: ("ready",),
    Stage.WORKING: ("report",),
    Stage.FINISHING: ("report",),
}


@dataclass(frozen=True, slots=True)
class Sent:
    """What an update that is not yet answered carried and asked for."""

    generation: int
    lease: Lease | None
    digest: bool
    report: bool
    scaling: bool
    at_head: bool


@dataclass(eq=False)
class Session:
    """The hub's state for one stream. It builds the node's updates, and matches replies to them."""

    stream: int
    host: str
    nonce: bytes
    heard_at: float
    origin: str = ""
    """That of its page, if the node is a tab."""
    stage: Stage = Stage.CHALLENGED
    member: Member | None = None
    node: Node | None = None
    generation: int = 0
    """How far the updates sent so far take the node."""
    live: bool = False
    """Whether the node has replayed the history, so that a lease would not wait behind pages."""
    round_trip: float = 0.0
    """The seconds from the challenge to the hello."""
    shared_at: str = ""
    """The address at which the node says that it serves history."""
    wants_progress: bool = False
    progress_budget: float = 0.0
    """The bytes that progress may yet take."""
    has_new_wait: bool = False
    """Whether the progress that waits to be sent gives another reason for idleness than the last one."""
    peers_told: int = 0
    said_goodbye: bool = False
    is_to_renew: bool = False
    """Whether to ask the node for a new scaling, with the first update that finds it at the head."""
    _extras: pb.Update = field(default_factory=pb.Update)
    """Fields to add to the next update. An update of their own would replace the lease in hand."""
    _notices: dict[int, pb.Notice] = field(default_factory=dict)
    """The notices that wait to be sent, by topic. Each update takes one."""
    _wait: int = pb.Progress.NONE
    _round: Round | None = None
    _window: deque[Sent] = field(default_factory=deque)
    _answered: int = 0

    @property
    def has_room(self) -> bool:
        return len(self._window) < WINDOW_UPDATES

    @property
    def is_idle_renewer(self) -> bool:
        """Whether it is to be asked for a scaling, and has no lease that an update for only that would replace."""
        return self.is_to_renew and not (self.node and self.node.lease)

    def can_work(self, pages: Pages) -> bool:
        """Whether one more update could bring it to the head, with a lease."""
        if not (self.stage is Stage.WORKING and self.live and self.has_room):
            return False
        return self.generation == pages.generation or pages.reaches_head(self.generation)

    def notify(self, code: pb.Notice.Code.ValueType, reason: str) -> None:
        """Queue a notice. Only a later one about the node's standing replaces an earlier one."""
        self._notices[pb.Notice.TRUSTED if code == pb.Notice.REJECTED else code] = codec.notice(code, reason)

    def ask_to_rebuild(self) -> None:
        self._extras.rebuild = True

    def ask_for_report(self) -> None:
        self._extras.report = True

    def tell_bans(self, marks: bytes) -> None:
        self._extras.banned = marks

    def introduce(self, address: str) -> None:
        """Tell the node of one more peer."""
        self.peers_told += 1
        self._extras.peers.append(address)

    def welcomed_with(self, addresses: list[str]) -> None:
        """Record that the node's Welcome names these peers, in place of any that were to be introduced."""
        self.peers_told = len(addresses)
        del self._extras.peers[:]

    def count(self, size: int) -> None:
        """Count a message of this size, in either direction."""
        if self.member:
            self.member.message_bytes += size
            self.progress_budget += PROGRESS_SHARE * (size + FRAMING_BYTES)

    def is_owed_progress(self, wait: int) -> bool:
        """Whether to add progress now. A new reason for idleness may overdraw the budget, which puts the rest off."""
        is_affordable = self._extras.HasField("progress") or self.progress_budget >= PROGRESS_BYTES
        return is_affordable or wait != self._wait

    def add_progress(self, progress: pb.Progress) -> None:
        self.has_new_wait |= progress.wait != self._wait
        self._wait = progress.wait
        self._extras.progress.CopyFrom(progress)

    def progress_alone(self, pages: Pages) -> pb.FromCoordinator | None:
        """An update for progress that no other has taken along, unless it would replace a lease."""
        idle = self.node and not (self._window or self.node.lease) and self.generation == pages.generation
        if not idle:
            return None
        self.progress_budget -= EMPTY_UPDATE_BYTES
        return self.update(pages)

    def update(self, pages: Pages, lease: Lease | None = None) -> pb.FromCoordinator:
        """Build the next update, with as much history as one may hold."""
        message = pb.FromCoordinator(update=self._extras)
        self._extras.Clear()
        update, self.has_new_wait = message.update, False
        if update.HasField("progress"):
            self.progress_budget -= update.progress.ByteSize() + 2
        update.number = self._answered + len(self._window)
        if self._notices:
            update.notice.CopyFrom(self._notices.pop(next(iter(self._notices))))
        round = lease.round if lease else None
        # An anchor's repeats are on the parameters that it still holds.
        if not round or round.generation != self.generation:
            self._add_history(update, pages)
        if lease and round:
            codec.encode_lease(update, round, lease.units, self._round)
            update.lease.split, update.lease.exact = bool(lease.split), lease.exact
            self._round = round
        if self.is_to_renew and self.generation == pages.generation:
            update.scaling, self.is_to_renew = True, False
        asked = update.digest, update.report, update.scaling
        self._window.append(Sent(self.generation, lease, *asked, not update.behind))
        return message

    def _add_history(self, update: pb.Update, pages: Pages) -> None:
        keeps_history = bool(self.shared_at or (self.member and self.member.relay))
        if checkpoint := pages.checkpoint(self.generation, keeps_history):
            update.checkpoint.CopyFrom(codec.encode_checkpoint(checkpoint))
            self.generation = checkpoint.generation
        elif self.generation < pages.generation:
            update.page.CopyFrom(pages.page(self.generation))
            self.generation += len(update.page.steps)
            update.digest = self.live and self.generation % DIGEST_GENERATIONS == 0
        update.behind = pages.generation - self.generation

    def dispute(self, round: Round, unit: int) -> None:
        """Ask a relay to recheck a unit. It can do so only until it takes the next step."""
        if round.generation == self.generation and len(self._extras.disputes) < MAX_DISPUTES:
            self._extras.disputes.add(round=round.number, unit=unit)

    def answered(self, number: int) -> Sent:
        if number < self._answered:
            raise RefusalError(pb.Notice.REPEATED, f"update {number} was answered before")
        if number > self._answered or not self._window:
            raise RefusalError(pb.Notice.UNASKED, f"update {number} is not the one to answer")
        self._answered += 1
        sent = self._window.popleft()
        self.live = sent.at_head or (self.live and any(later.at_head for later in self._window))
        return sent
