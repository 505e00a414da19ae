"""Holds a resumed run's first signature until its members have called, or have had time to. It does no I/O."""

from __future__ import annotations

import math
from collections.abc import Mapping

from seedswarm.core.limits import MAX_BACKOFF_SECONDS
from seedswarm_coordinator.hub.controls import LOCAL
from seedswarm_coordinator.trust.members import Member

# The time that a node takes from the end of its back-off to its Hello, on a slow link.
CALLING_SECONDS = 5.0


class RollCall:
    """Waits for the members that were online, since each one's Hello shows where its chain ends.

    A folder that is not `familiar` may not know of all who were, so it waits the whole time. `quiet_seconds` have
    passed since the folder last signed. A node that holds a later step has been cut off for less than that, and a
    back-off is never longer than its outage.
    """

    def __init__(
        self, members: Mapping[Member, bool], familiar: bool = True, quiet_seconds: float = math.inf
    ) -> None:
        # The own anchor's folder is inside the run's, and is copied with it.
        self._absent = {each.key for each, online in members.items() if online and each.invite != LOCAL.name}
        self._awaits_strangers = bool(members) and not familiar
        self.seconds = min(quiet_seconds, MAX_BACKOFF_SECONDS) + CALLING_SECONDS
        self._ends_at = math.inf

    @property
    def is_open(self) -> bool:
        return bool(self._absent) or self._awaits_strangers

    @property
    def deadline(self) -> float:
        return self._ends_at if self.is_open else math.inf

    @property
    def situation(self) -> str:
        return f"waiting up to {self.seconds:.0f} s for members to reconnect, in case this folder is a stale copy"

    def heard(self, key: str) -> None:
        self._absent.discard(key)

    def advance(self, now: float) -> None:
        """Close the roll call if its time is up. That counts from the first call, when nodes can connect."""
        self._ends_at = min(self._ends_at, now + self.seconds)
        if now >= self._ends_at:
            self._absent, self._awaits_strangers = set(), False
