"""Estimates how fast each node is, by the hub's clock alone."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import median_low

# Differences in latency below this are noise, and must not starve a node of work.
MIN_LATENCY_SECONDS = 0.01
# No estimate is shorter, so that speeds stay finite.
MIN_EVALUATION_SECONDS = 1e-7
# How much of an estimate a new measurement replaces. If it replaces all, a lab makes 3% more evaluations.
LEARNING = 0.3
# A node is believed to have this many workers at first,
FIRST_WORKERS = 8
# and to be at most this many times as wide, or as fast, as it has shown itself to be.
CREDIT = 4
# A node that let this many leases in a row run out gets only spare copies of others' work, until it answers one.
# Without it, three silent nodes of eleven cost 6% more time.
MISSES_TO_DOUBT = 2
# The most `lateness` that a node has. With none, a swarm on rough links makes 2% more evaluations.
MOST_LATENESS = 6.0
# Each round keeps this share of it. Without it, a swarm takes 9% longer after a passing slowness of three nodes.
LATENESS_FADE = 0.96


@dataclass
class SpeedEstimate:
    """A running estimate of how long one node takes to answer a lease."""

    claimed_workers: int
    believed_workers: int = FIRST_WORKERS
    round_trip: float = math.inf
    """The shortest time in which it has answered anything, its handshake included."""
    seconds: float = 0.01
    """The time of one evaluation on one worker."""
    latency: float = MIN_LATENCY_SECONDS
    """The part of a lease's time that does not grow with it."""
    wobble: float = 0.25
    """The usual relative error of `expected`; with slow evaluations, that of a single turn of them."""
    queueing: float = 0.0
    """Time that neither the round trip nor, by its own account, evaluating explains."""
    measured: bool = False
    misses: int = 0
    """Leases in a row that were overdue or abandoned, and never answered."""
    lateness: float = 0.0
    """A fading count of leases that others had to redo. Its work must end this many units before theirs."""
    can_split: bool = False
    batches: bool = False
    """Whether the objective takes batches."""
    splits: bool = False
    """Whether its workers share the evaluations of one unit, as they do if they can and those are slow."""
    _turns: float = 1.0

    @property
    def workers(self) -> int:
        return min(self.claimed_workers, self.believed_workers)

    @property
    def speed(self) -> float:
        """Evaluations a second."""
        return self.workers / self.seconds

    @property
    def doubted(self) -> bool:
        return self.misses >= MISSES_TO_DOUBT

    def working(self, units: int, cost: int) -> float:
        return self.seconds * self._in_turn(units, cost, self.splits)

    def expected(self, units: int, cost: int, split: bool | None = None) -> float:
        turns = self._in_turn(units, cost, self.splits if split is None else split)
        return self.latency + self.seconds * turns

    def has_idle_worker(self, units: int, cost: int, unit_cost: int) -> bool:
        """Whether one more unit would leave a lease no longer."""
        if not (units and self.splits):
            return not units or bool(units % self.workers)
        return self._in_turn(units + 1, cost + unit_cost, True) <= self._in_turn(units, cost, True)

    def _in_turn(self, units: int, cost: int, split: bool) -> float:
        """The evaluations that the busiest worker gets. A split lease is divided as `pieces` does it."""
        (waves, left_over), each = divmod(units, self.workers), cost / units
        if not split:
            return (waves + bool(left_over)) * each
        if self.batches:
            return waves * each + (left_over and math.ceil(each / (self.workers // left_over)))
        return -(-cost // self.workers)

    def observe(self, units: int, cost: int, split: bool, elapsed: float, busy: float) -> None:
        """Learn from a lease that was answered after `elapsed` seconds. A short one teaches less."""
        turns = self._in_turn(units, cost, split)
        weight = LEARNING * min(1.0, turns / self._turns) if self.measured else 1.0
        error = elapsed / (self.latency + self.seconds * turns) - 1 if self.measured else 0.0
        if self.measured:
            self.wobble += weight * (min(1.0, abs(error) * (math.sqrt(turns) if split else 1)) - self.wobble)
        self.round_trip = min(self.round_trip, elapsed)
        working = max(elapsed - max(self.round_trip, MIN_LATENCY_SECONDS), elapsed / CREDIT)
        self.seconds = _blend(self.seconds, max(MIN_EVALUATION_SECONDS, working / turns), weight)
        self.latency = _blend(self.latency, max(MIN_LATENCY_SECONDS, elapsed - working), weight)
        self.queueing += LEARNING * (max(0.0, elapsed - busy - self.round_trip) - self.queueing)
        self._turns += (LEARNING if self.measured else 1.0) * (turns - self._turns)
        if error < 1:
            shown_workers = min(cost if split else units, self.workers)
            self.believed_workers = max(self.believed_workers, CREDIT * shown_workers)
        self.measured, self.misses = True, 0

    def let_down(self) -> None:
        """Record that others had to redo the node's lease, which was overdue or failed."""
        self.lateness = min(MOST_LATENESS, self.lateness + 1)

    def beat_its_copies(self) -> None:
        """Record that an overdue lease was answered before others had redone any of it."""
        self.lateness = max(0.0, self.lateness - 1)


def _blend(old: float, new: float, weight: float) -> float:
    """Take a weighted geometric mean, so that one frozen hour is soon forgotten."""
    return math.pow(old, 1 - weight) * math.pow(new, weight)


def typical(estimates: Sequence[SpeedEstimate]) -> SpeedEstimate:
    """Combine estimates by the median of each field, which a minority cannot move beyond the others' range."""
    known = [estimate for estimate in estimates if estimate.measured]
    if not known:
        return SpeedEstimate(1)
    names = "claimed_workers", "believed_workers", "round_trip", "seconds", "latency", "wobble", "queueing"
    return SpeedEstimate(
        **{name: median_low(getattr(estimate, name) for estimate in known) for name in names}, measured=True
    )
