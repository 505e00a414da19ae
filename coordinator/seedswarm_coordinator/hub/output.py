"""What a hub's logic asks of its shell."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

from seedswarm.core.chain.records import Entry
from seedswarm.core.wire import seedswarm_pb2 as pb
from seedswarm_coordinator.trust.members import Member


@dataclass
class Changes:
    """What the shell must store, in one transaction."""

    entries: list[Entry] = field(default_factory=list)
    members: dict[Member, bool] = field(default_factory=dict)
    """The members to store, each with whether it is online."""
    digests: dict[int, str] = field(default_factory=dict)
    notes: dict[str, object] = field(default_factory=dict)
    events: list[str] = field(default_factory=list)
    """Lines for the owner."""
    moments: list[tuple[int, float, int]] = field(default_factory=list)
    """For each new generation: the run's age, and the nodes online."""
    reports: dict[int, dict[str, float]] = field(default_factory=dict)
    rounds: list[tuple[int, int, float, bytes]] = field(default_factory=list)
    """For each round that has closed: its generation, its number, its lowest loss, and its answers."""
    failures: list[tuple[int, int, int, int, str]] = field(default_factory=list)
    """For each failed evaluation of those rounds: its generation, round, unit and row, and why it failed."""
    new_journal: bool = False
    """Whether to delete the journal of the open round before adding to it."""
    journal: list[dict[str, Any]] = field(default_factory=list)
    known: dict[bytes, tuple[float, str] | None] = field(default_factory=dict)
    """Points that need no further evaluation, each with its loss and who gave that. None deletes one."""

    @property
    def signs(self) -> bool:
        """Whether they begin the chain, or extend it."""
        return bool(self.entries) or "genesis" in self.notes

    def __bool__(self) -> bool:
        return any(vars(self).values())


@dataclass
class Output:
    """What one poll asks the shell to store, send and dial.

    No message may leave before the changes are on disk, or a restart could sign a second history.
    """

    changes: Changes = field(default_factory=Changes)
    messages: list[tuple[int, pb.FromCoordinator | None]] = field(default_factory=list)
    """Each stream's number, with a message to send on it. None closes the stream."""
    dials: list[tuple[int, str, bytes]] = field(default_factory=list)
    """Streams whose nodes say that they share, each with the address to try and the key that must answer."""


class RefusalError(Exception):
    """Ends one stream, with a code and a reason for the node."""

    def __init__(
        self, code: pb.Notice.Code.ValueType, reason: str, head: pb.SignedHead | None = None
    ) -> None:
        super().__init__(reason)
        self.code, self.head = code, head
