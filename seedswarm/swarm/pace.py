"""How fast each node is, and what the whole swarm can do in a generation."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import median

from seedswarm.limits import MAX_DIRECTIONS
from seedswarm.strategies.base import Budget

# Differences in latency below this are noise, and must not starve a node of work.
MIN_LATENCY_SECONDS = 0.01
MIN_EVALUATION_SECONDS = 1e-7
# How much of an estimate a new measurement replaces.
LEARNING = 0.3


@dataclass
class Pace:
    workers: int
    seconds: float = 0.01
    """For one evaluation on one worker."""
    latency: float = MIN_LATENCY_SECONDS
    """All of a lease's time that is not evaluation: the link, queues, and applying the step."""
    least_latency: float = math.inf
    wobble: float = 0.25
    """The usual relative error of `expected`."""
    measured: bool = False
    misses: int = 0
    """Leases in a row that were overdue and never answered."""

    @property
    def speed(self) -> float:
        """Evaluations a second."""
        return self.workers / self.seconds

    def working(self, units: int, cost: int) -> float:
        return self.seconds * self._in_turn(units, cost)

    def expected(self, units: int, cost: int) -> float:
        return self.latency + self.working(units, cost)

    def _in_turn(self, units: int, cost: int) -> float:
        """The evaluations that the busiest worker gets."""
        return -(-units // self.workers) * cost / units

    def observe(self, units: int, cost: int, busy: float, elapsed: float) -> None:
        weight = LEARNING if self.measured else 1.0
        if self.measured:
            self.wobble += weight * (min(1.0, abs(elapsed / self.expected(units, cost) - 1)) - self.wobble)
        latency = max(MIN_LATENCY_SECONDS, elapsed - busy)
        self.seconds = _blend(
            self.seconds, max(MIN_EVALUATION_SECONDS, busy / self._in_turn(units, cost)), weight
        )
        self.latency = _blend(self.latency, latency, weight)
        self.least_latency = min(self.least_latency, latency)
        self.measured, self.misses = True, 0


def _blend(old: float, new: float, weight: float) -> float:
    """A geometric mean, so that one frozen hour is soon forgotten."""
    return math.pow(old, 1 - weight) * math.pow(new, weight)


def typical(paces: Sequence[Pace]) -> Pace:
    known = [pace for pace in paces if pace.measured]
    if not known:
        return Pace(1)
    seconds, latency, least = (
        median(getattr(p, name) for p in known) for name in ("seconds", "latency", "least_latency")
    )
    return Pace(1, seconds, latency, least, measured=True)


class Planner:
    """Sizes `population = "auto"`: generations long enough to hide the links, with steps that the links carry."""

    ROUND_TRIPS = 10
    EVALUATIONS_EACH = 4
    MIN_SECONDS = 0.25
    # Audits, and ends of leases that do not line up.
    USEFUL_SHARE = 0.85
    # A step this wide takes 40 ms on a modem.
    FEWEST_DIRECTIONS = 256
    QUEUEING_SHARE = 0.05

    def __init__(self, seconds: float | None) -> None:
        self._seconds = seconds
        self._directions = float(self.FEWEST_DIRECTIONS)

    def budget(self, usual: Pace, speed: float) -> Budget:
        """Called once a generation. Steps widen until they begin to queue on the typical link."""
        if not usual.measured:
            return Budget(0, self.FEWEST_DIRECTIONS)
        seconds = self._seconds or max(
            self.MIN_SECONDS, self.ROUND_TRIPS * usual.least_latency, self.EVALUATIONS_EACH * usual.seconds
        )
        evaluations = int(speed * max(seconds - usual.latency, seconds / 2) * self.USEFUL_SHARE)
        queueing = usual.latency - usual.least_latency > self.QUEUEING_SHARE * seconds
        wanted = self._directions * (0.85 if queueing else 1.15)
        self._directions = max(self.FEWEST_DIRECTIONS, min(wanted, MAX_DIRECTIONS))
        return Budget(
            evaluations, int(self._directions), max(1, int(speed * usual.seconds * self.USEFUL_SHARE))
        )
