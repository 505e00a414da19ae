"""Who is banned, as far as that reaches beyond this hub: from its owner's other runs, and to its members' peers."""

from __future__ import annotations

from collections.abc import Container, Iterable

from seedswarm.core.limits import BAN_MARK_BYTES, MAX_TOLD_BANS
from seedswarm_coordinator.trust.members import Member, Standing


class Bans:
    def __init__(self, members: Iterable[Member]) -> None:
        self.from_other_runs: Container[str] = ()
        """The keys that are banned as soon as they call."""
        self._banned = dict.fromkeys(member for member in members if member.standing is Standing.BANNED)
        self._inherited, self._has_changed = b"", False
        self._marks: bytes | None = None

    @property
    def marks(self) -> bytes:
        """The start of each banned key, as members are told it."""
        if self._marks is None:
            own = b"".join(bytes.fromhex(member.key)[:BAN_MARK_BYTES] for member in reversed(self._banned))
            self._marks = (own + self._inherited)[: BAN_MARK_BYTES * MAX_TOLD_BANS]
        return self._marks

    def update(self, member: Member) -> None:
        if (member.standing is Standing.BANNED) == (member in self._banned):
            return
        self._has_changed, self._marks = True, None
        if member in self._banned:
            del self._banned[member]
        else:
            self._banned[member] = None

    def inherit(self, marks: bytes) -> None:
        """Take the marks that a relay is told, to pass them on."""
        if marks != self._inherited:
            self._inherited, self._has_changed, self._marks = marks, True, None

    def take_change(self) -> bool:
        """Whether the marks have changed since this was last asked."""
        has_changed, self._has_changed = self._has_changed, False
        return has_changed
