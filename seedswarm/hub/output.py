"""What a hub's logic asks of its shell."""

from __future__ import annotations

from dataclasses import dataclass, field

from seedswarm.chain.records import Entry
from seedswarm.trust.members import Member
from seedswarm.wire import seedswarm_pb2 as pb


@dataclass
class Changes:
    """To be stored in one transaction."""

    entries: list[Entry] = field(default_factory=list)
    members: dict[Member, bool] = field(default_factory=dict)
    """Each with whether it is online."""
    digests: dict[int, str] = field(default_factory=dict)
    notes: dict[str, object] = field(default_factory=dict)
    events: list[str] = field(default_factory=list)
    """Lines for the owner."""
    moments: list[tuple[int, float, int]] = field(default_factory=list)
    """For each new generation: the run's age, and the nodes online."""
    reports: dict[int, dict[str, float]] = field(default_factory=dict)

    def __bool__(self) -> bool:
        return any(vars(self).values())


@dataclass
class Output:
    """No message may leave before the changes are on disk, or a restart could sign a second history."""

    changes: Changes = field(default_factory=Changes)
    messages: list[tuple[int, pb.FromCoordinator | None]] = field(default_factory=list)
    """By stream. None closes it."""
    dials: list[tuple[int, str, bytes]] = field(default_factory=list)
    """Streams whose nodes say that they share, each with the address to try and the key that must answer."""


class RefusalError(Exception):
    """Ends one stream, with a code and a reason for the node."""

    def __init__(
        self, code: pb.Notice.Code.ValueType, reason: str, head: pb.SignedHead | None = None
    ) -> None:
        super().__init__(reason)
        self.code, self.head = code, head
