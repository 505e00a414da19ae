"""When to ask an anchor for the objective's `report`, so that a run can be watched without being slowed."""

from __future__ import annotations

import math
from collections.abc import Mapping

from seedswarm_coordinator.hub.sessions import Session
from seedswarm_coordinator.trust.members import Member

INTERVAL_SECONDS = 2.0
# The run may wait for the anchor meanwhile, so a report takes at most this share of the time.
SHARE = 0.03
# The interval grows as this share of the run's age.
AGE_SHARE = 0.005
# The longest interval, which also follows an empty report.
LONGEST_SECONDS = 600.0


class Reports:
    """Schedules the requests for reports. It asks for none until `begin`."""

    def __init__(self) -> None:
        self._due = math.inf
        self._anchor: Session | None = None

    def begin(self) -> None:
        self._due = -math.inf

    def ask(self, online: Mapping[Member, Session], now: float) -> None:
        """Ask an anchor for a report if one is due. Call at a new generation, so it travels with the step."""
        waiting = self._anchor and self._anchor.member and online.get(self._anchor.member) is self._anchor
        if now < self._due or waiting:
            return
        self._anchor = next((s for member, s in online.items() if member.is_anchor and s.live), None)
        self._due = now + INTERVAL_SECONDS
        if self._anchor:
            self._anchor.ask_for_report()

    def answered(self, with_figures: bool, seconds: float, age: float, now: float) -> None:
        interval = min(AGE_SHARE * age, LONGEST_SECONDS) if with_figures else LONGEST_SECONDS
        rest = max(INTERVAL_SECONDS, interval, seconds / SHARE)
        self._anchor, self._due = None, now + rest
