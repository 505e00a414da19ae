"""Asks an anchor for a new scaling of the objective's inputs, beside a generation's rounds."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence

import numpy as np

from seedswarm.core.limits import MAX_LEASE_SECONDS
from seedswarm.search.driver import SearchDriver
from seedswarm_coordinator.hub.feed import Feed
from seedswarm_coordinator.hub.sessions import Session
from seedswarm_coordinator.trust.members import Member


class ScalingRenewals:
    """A scaling joins the first step after it has come. Without an anchor, the run goes on with the one it has.

    A fixed population promises a chain that repeats, so there the generation waits for it, as long as for a lease.
    """

    def __init__(self) -> None:
        self.deadline = math.inf
        """Until when the generation waits, if it does."""
        self._anchor: Session | None = None

    def ask(self, search: SearchDriver, online: Mapping[Member, Session], feed: Feed, now: float) -> None:
        """Ask an anchor, if a scaling is due and none is on its way."""
        if not search.wants_scaling or self._is_asked(online):
            return
        self._anchor = next((s for member, s in online.items() if member.is_anchor and s.live), None)
        if self._anchor:
            feed.ask_for_scaling(self._anchor)
            if search.decoder.settings.population != "auto":
                self.deadline = now + MAX_LEASE_SECONDS

    @property
    def is_awaited(self) -> bool:
        return self.deadline < math.inf

    def advance(self, online: Mapping[Member, Session], now: float) -> None:
        """Stop waiting for an anchor that is late, or has left."""
        if now >= self.deadline or not self._is_asked(online):
            self.deadline = math.inf

    def answered(self, search: SearchDriver, values: Sequence[float]) -> None:
        self._anchor, self.deadline = None, math.inf
        search.renew(np.array(values))

    def _is_asked(self, online: Mapping[Member, Session]) -> bool:
        anchor = self._anchor
        return bool(anchor and anchor.member and online.get(anchor.member) is anchor)
