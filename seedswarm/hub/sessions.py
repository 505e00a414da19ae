"""One node's stream: where it is in the handshake, and the updates that it has yet to answer."""

from __future__ import annotations

from collections import deque
from dataclasses import dataclass, field
from enum import Enum, auto

from seedswarm.history.pages import Pages
from seedswarm.hub.output import RefusalError
from seedswarm.limits import DIGEST_GENERATIONS, MAX_DISPUTES, WINDOW_UPDATES
from seedswarm.scheduling.leases import Lease, Node
from seedswarm.search.rounds import Round
from seedswarm.trust.members import Member
from seedswarm.wire import codec
from seedswarm.wire import seedswarm_pb2 as pb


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
    Stage.WELCOMED: ("ready", "offer"),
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
    at_head: bool


@dataclass(eq=False)
class Session:
    """The hub's state for one stream. It builds the node's updates, and matches replies to them."""

    stream: int
    host: str
    nonce: bytes
    heard_at: float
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
    features: frozenset[str] = frozenset()
    """What the node says that it can do."""
    peers_told: int = 0
    said_goodbye: bool = False
    _extras: pb.Update = field(default_factory=pb.Update)
    """Fields to add to the next update. An update of their own would replace the lease in hand."""
    _notices: dict[int, pb.Notice] = field(default_factory=dict)
    """The notices that wait to be sent, by topic. Each update takes one."""
    _round: Round | None = None
    _window: deque[Sent] = field(default_factory=deque)
    _answered: int = 0

    @property
    def has_room(self) -> bool:
        return len(self._window) < WINDOW_UPDATES

    def can_work(self, pages: Pages) -> bool:
        """Whether one more update could bring it to the head, with a lease."""
        if not (self.stage is Stage.WORKING and self.live and self.has_room):
            return False
        return self.generation == pages.generation or pages.reaches_head(self.generation)

    def notify(self, code: pb.Notice.Code.ValueType, reason: str) -> None:
        """Queue a notice. Only a later one about the node's standing replaces an earlier one."""
        self._notices[pb.Notice.TRUSTED if code == pb.Notice.REJECTED else code] = codec.notice(code, reason)

    def require(self, needed: set[str]) -> None:
        """Refuse a node that lacks any of these features."""
        if lacking := sorted(needed - self.features):
            raise RefusalError(
                pb.Notice.VERSION,
                f"this run needs the {' and the '.join(lacking)}, which this node's seedswarm lacks; "
                "install it again from where the owner's invitation says, with `pip install --upgrade`",
            )

    def ask_to_rebuild(self) -> None:
        self._extras.rebuild = True

    def ask_for_report(self) -> None:
        self._extras.report = True

    def introduce(self, address: str) -> None:
        """Tell the node of one more peer."""
        self.peers_told += 1
        self._extras.peers.append(address)

    def welcomed_with(self, addresses: list[str]) -> None:
        """Record that the node's Welcome names these peers, in place of any that were to be introduced."""
        self.peers_told = len(addresses)
        del self._extras.peers[:]

    def update(self, pages: Pages, lease: Lease | None = None) -> pb.FromCoordinator:
        """Build the next update, with as much history as one may hold."""
        message = pb.FromCoordinator(update=self._extras)
        self._extras.Clear()
        update = message.update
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
        self._window.append(Sent(self.generation, lease, update.digest, update.report, not update.behind))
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
