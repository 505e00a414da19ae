"""Reconnection back-off, and a test of whether the chain grows faster than this node replays it."""

from __future__ import annotations

import math
import random

from seedswarm.core.limits import MAX_BACKOFF_SECONDS, MIN_BACKOFF_SECONDS

# Catching up is judged over this long, so that one stall is not taken for a trend.
TREND_SECONDS = 30.0


class Backoff:
    """Growing waits between attempts to connect. Jitter keeps a swarm from coming back all at once."""

    def __init__(self, rng: random.Random) -> None:
        self._rng, self._seconds = rng, MIN_BACKOFF_SECONDS

    def reset(self) -> None:
        self._seconds = MIN_BACKOFF_SECONDS

    def next(self) -> float:
        seconds, self._seconds = self._seconds, min(MAX_BACKOFF_SECONDS, 1.4 * self._seconds)
        return seconds * self._rng.uniform(0.5, 1)


class Lag:
    """Tracks how far behind the chain a node is while it catches up."""

    def __init__(self) -> None:
        self._since, self._behind = math.inf, 0

    def growing(self, behind: int, now: float) -> bool:
        """True, once in a while, as long as the chain grows at least as fast as this node replays it."""
        if not behind:
            self._since = math.inf
        elif self._since == math.inf or now - self._since >= TREND_SECONDS:
            losing = self._since < math.inf and behind >= self._behind
            self._since, self._behind = now, behind
            return losing
        return False
