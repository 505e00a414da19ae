"""Who may join, and the members who have."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterable
from contextlib import suppress

from seedswarm.core.errors import printable
from seedswarm.core.limits import MAX_NAME_BYTES, RECONNECT_BURST
from seedswarm.core.wire import seedswarm_pb2 as pb
from seedswarm_coordinator.hub.controls import PUBLIC, TICKET, Terms
from seedswarm_coordinator.hub.output import RefusalError
from seedswarm_coordinator.trust.members import Member, Standing


class Roster:
    """Holds the members and the invites, and admits or refuses each node that connects."""

    def __init__(self, members: Iterable[Member], check: bool) -> None:
        self.members = {member.key: member for member in members}
        self.invites: dict[bytes, Terms] = {}
        self.newcomer = Standing.PROBATION if check else Standing.TRUSTED
        self._names = {member.name for member in self.members.values()}
        self._uses = Counter(member.invite for member in self.members.values())
        self._debt_ends_at: dict[Member, float] = {}

    def public(self) -> Terms | None:
        return next((terms for terms in self.invites.values() if terms.name == PUBLIC.name), None)

    def admit(self, key: bytes, terms: Terms | None, name: str, ticketed: bool, now: float) -> Member:
        """Return the member with `key`, enrolling it if it is new, or raise RefusalError.

        A member is known by its key, and needs an invite again only to become an anchor, or to be vouched for.
        """
        member = self.members.get(key.hex())
        if member is None:
            try:
                terms = self._usable(terms, now)
            except RefusalError:
                if not ticketed:
                    raise
                terms = TICKET
            member = Member(key.hex(), self._unique(name), terms.name, self.newcomer)
            self.members[member.key] = member
            self._enrol(member, terms)
        elif member.standing is Standing.BANNED:
            raise RefusalError(pb.Notice.BANNED, member.reason)
        elif terms and not member.is_anchor and (terms.anchor or terms.vouched > member.vouched):
            # A lapsed invite leaves a member what it is.
            with suppress(RefusalError):
                self._enrol(member, self._usable(terms, now))
        self._limit_rate(member, now)
        # A first try often fails for want of a file, and was made before the volunteer thought of a name.
        if not member.evaluations and not re.fullmatch(rf"{re.escape(_plain(name))}(-\d+)?", member.name):
            self._names.discard(member.name)
            member.name = self._unique(name)
        return member

    def fallen_anchors(self) -> list[Member]:
        """Anchors whose invite has been revoked."""
        revoked = {terms.name for terms in self.invites.values() if terms.anchor and terms.revoked}
        return [m for m in self.members.values() if m.is_anchor and m.invite in revoked] if revoked else []

    def no_longer_vouched(self) -> list[Member]:
        """Members who were vouched for by an invite that has been revoked."""
        revoked = {terms.name for terms in self.invites.values() if terms.vouched and terms.revoked}
        return [m for m in self.members.values() if m.vouched and m.invite in revoked] if revoked else []

    def _usable(self, terms: Terms | None, now: float) -> Terms:
        if terms is None:
            cause = "is not one of this run's"
        elif terms.revoked:
            cause = "has been revoked"
        elif now >= terms.expires:
            cause = "has expired"
        elif self._uses[terms.name] >= terms.uses:
            cause = "has been used up"
        else:
            return terms
        raise RefusalError(pb.Notice.INVITE, f"the invite {cause}; ask the owner for another")

    def _enrol(self, member: Member, terms: Terms) -> None:
        self._uses[terms.name] += 1
        member.invite = terms.name
        if terms.anchor:
            member.standing = Standing.ANCHOR
        elif terms.vouched:
            member.pardon(Standing.TRUSTED)
            member.vouched = True

    def _unique(self, wanted: str) -> str:
        """The owner's commands name members, so no two share a name."""
        name = base = _plain(wanted)
        number = len(self._names)
        while name in self._names:
            name = f"{base}-{(number := number + 1)}"
        self._names.add(name)
        return name

    def _limit_rate(self, member: Member, now: float) -> None:
        """Refuse a member that connects too often. Each connection adds a second of debt."""
        debt_ends_at = max(now, self._debt_ends_at.get(member, now)) + 1
        if debt_ends_at > now + RECONNECT_BURST:
            raise RefusalError(pb.Notice.BUSY, "this node connects too often")
        self._debt_ends_at[member] = debt_ends_at


def _plain(name: str) -> str:
    return printable(name, MAX_NAME_BYTES) or "node"
