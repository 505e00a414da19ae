"""Sizes `population = "auto"`: generations long enough to hide the links, with steps that the links carry."""

from __future__ import annotations

from seedswarm.limits import MAX_DIRECTIONS
from seedswarm.scheduling.speed import MIN_LATENCY_SECONDS, SpeedEstimate
from seedswarm.search.strategies.search import Budget

ROUND_TRIPS = 10
EVALUATIONS_EACH = 4
MIN_SECONDS = 0.25
# Audits, and ends of leases that do not line up.
USEFUL_SHARE = 0.85
# A step this wide takes 40 ms on a modem.
FEWEST_DIRECTIONS = 256
QUEUEING_SHARE = 0.05
# Speed beyond that of a swarm of typical nodes counts up to this many times what the last round delivered.
GROWTH = 2.0
# A round is begun again, smaller, when what is left would take this many generations.
OVERRUN = 4.0


class PopulationPlanner:
    """Sets each generation's budget from the swarm's measured speed and links."""

    def __init__(self, seconds: float | None) -> None:
        self._seconds = seconds
        self._directions = float(FEWEST_DIRECTIONS)
        self._delivered = 0.0
        self._planned_speed = self._planned_seconds = 0.0

    def delivered(self, evaluations: int, seconds: float) -> None:
        """Record the throughput of a round that was answered and checked."""
        self._delivered = evaluations / max(seconds, MIN_LATENCY_SECONDS)

    def budget(self, usual: SpeedEstimate, speed: float, nodes: int) -> Budget:
        """Plan the next generation's budget.

        Called once a generation. Steps widen until they begin to queue on the typical link.
        """
        if not usual.measured:
            return Budget(0, FEWEST_DIRECTIONS)
        seconds = self._seconds or max(
            MIN_SECONDS,
            ROUND_TRIPS * max(usual.round_trip, MIN_LATENCY_SECONDS),
            EVALUATIONS_EACH * usual.seconds,
        )
        speed = min(speed, max(nodes * usual.speed, GROWTH * self._delivered))
        self._planned_speed, self._planned_seconds = speed, seconds
        evaluations = int(speed * max(seconds - usual.latency, seconds / 2) * USEFUL_SHARE)
        wanted = self._directions * (0.85 if usual.queueing > QUEUEING_SHARE * seconds else 1.15)
        self._directions = max(FEWEST_DIRECTIONS, min(wanted, MAX_DIRECTIONS))
        return Budget(evaluations, int(self._directions), max(1, int(speed * usual.seconds * USEFUL_SHARE)))

    def overrun(self, evaluations_left: int, speed: float) -> bool:
        """Whether the open round was sized for nodes that have since gone, or lost their standing."""
        return (
            0 < 2 * speed < self._planned_speed and evaluations_left > OVERRUN * self._planned_seconds * speed
        )
