"""Sizes `population = "auto"`: generations long enough to hide the links, with steps that the links carry."""

from __future__ import annotations

import math
from collections.abc import Sequence

from seedswarm.core.limits import COSTLY_SECONDS, MAX_DIRECTIONS
from seedswarm.search.rounds import Budget
from seedswarm_coordinator.scheduling.speed import MIN_LATENCY_SECONDS, SpeedEstimate, typical

# A generation lasts so many round trips. Without it, each evaluation on dial-up costs 68% more time.
ROUND_TRIPS = 10
# It lasts so many evaluations too. Without it, each evaluation of 0.3 s costs 84% more time.
EVALUATIONS_EACH = 4
# Waiting for the last slow evaluation costs much, so a generation lasts this many on the slowest node that matters.
# With one, steps use 6 points less of a lab.
COSTLY_TURNS = 6
# It lasts up to this many more if their times vary. Without it, steps then use 5 points less.
UNEVEN_TURNS = 12
# A node does not matter if it is this many times as slow as the typical one.
# Without it, wide nodes that are 20 times as slow make a generation 2.7 times as long.
SLOWEST = 4.0
# Nor does one that adds no more than this share of speed.
# Without it, one straggler makes a generation 2.6 times as long.
NEGLIGIBLE = 0.05
# The shortest generation. Without it, each evaluation of 10 ms costs 13% more time.
MIN_SECONDS = 0.25
# What audits, and ends of leases that do not line up, leave of the swarm's time.
# Without it, generations last 8% to 12% longer.
USEFUL_SHARE = 0.85
# A round of one turn leaves room for so many standard deviations more audits than usual, unless it is narrow.
# Without it, a generation of 100 strangers takes 37% longer.
AUDIT_DEVIATIONS = 3.0
# A step this wide takes 40 ms on a modem.
FEWEST_DIRECTIONS = 256
# Steps narrow again once queueing takes this share of a generation.
QUEUEING_SHARE = 0.05
# Speed beyond that of a swarm of typical nodes counts up to this many times what the last round delivered.
# Without it, generations take 5% longer in a swarm whose one wide node leaves.
GROWTH = 2.0
# A round is begun again, smaller, when what is left would take this many times as long as was planned.
# Without it, generations take 53% longer in that swarm.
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

    def budget(
        self, paces: Sequence[SpeedEstimate], speed: float, audits: float, present: int, usable: float
    ) -> Budget:
        """Plan the next generation's budget, for the nodes whose answers count.

        Called once a generation. Steps widen until they begin to queue on the typical link. `audits` is the share of
        the evaluations that will be repeated. Until a speed is known, all the `present` workers count, since those
        on probation should be trusted within the round. One turn can use only a `usable` share of the workers.
        """
        usual, nodes = typical(paces), len(paces)
        if not usual.measured:
            return Budget(0, FEWEST_DIRECTIONS, turn=max(1, present))
        known = [pace for pace in paces if pace.measured and not pace.doubted]
        known.sort(key=lambda pace: pace.seconds)
        working = EVALUATIONS_EACH * usual.seconds
        if usual.seconds >= COSTLY_SECONDS:
            slowest = min(max(usual.seconds, _slowest_seconds(known, usual)), SLOWEST * usual.seconds)
            working = (COSTLY_TURNS + UNEVEN_TURNS * usual.wobble) * slowest
        hiding_links = ROUND_TRIPS * max(usual.round_trip, MIN_LATENCY_SECONDS)
        seconds = self._seconds or max(MIN_SECONDS, hiding_links, working)
        speed = min(speed, max(nodes * usual.speed, GROWTH * self._delivered))
        self._planned_speed, self._planned_seconds = speed, seconds
        evaluations = int(speed * max(seconds - usual.latency, seconds / 2) * USEFUL_SHARE)
        wanted = self._directions * (0.85 if usual.queueing > QUEUEING_SHARE * seconds else 1.15)
        self._directions = max(FEWEST_DIRECTIONS, min(wanted, MAX_DIRECTIONS))
        at_once = min(_best_wave(known), speed * SLOWEST * usual.seconds)
        workers = max(1, int(at_once * USEFUL_SHARE))
        return Budget(
            evaluations, int(self._directions), workers, turn=_beside_audits(usable * at_once, audits)
        )

    def overrun(self, evaluations: int, left: int, speed: float, turn_seconds: float) -> bool:
        """Whether the open round was sized for nodes that have since gone, or lost their standing.

        It has so many `evaluations`, of which some are `left`. A round may be much shorter than a planned generation.
        """
        if not 0 < 2 * speed < self._planned_speed:
            return False
        seconds = min(self._planned_seconds, max(turn_seconds, evaluations / self._planned_speed))
        return left > OVERRUN * seconds * speed


def _slowest_seconds(paces: Sequence[SpeedEstimate], usual: SpeedEstimate) -> float:
    """The time of one evaluation on the slowest node that matters. `paces` has the fastest first."""
    # A node does not come to matter by claiming workers.
    speeds = [min(pace.workers, SLOWEST * usual.workers) / pace.seconds for pace in paces]
    left = (1 - NEGLIGIBLE) * sum(speeds)
    for pace, speed in zip(paces, speeds, strict=True):
        if (left := left - speed) <= 0:
            return pace.seconds
    return 0.0


def _beside_audits(workers: float, audits: float) -> int:
    """How many evaluations so many workers can make in one turn, along with their audits."""
    usual = workers / (1 + audits)
    margin = AUDIT_DEVIATIONS * math.sqrt(usual * audits) / (1 + audits)
    return max(1, round(max(usual - margin, USEFUL_SHARE * usual)))


def _best_wave(paces: Sequence[SpeedEstimate]) -> int:
    """How many evaluations to ask for at once, of a search that gains as the square root of its population.

    Slower nodes are worth waiting for only if they add enough. `paces` has the fastest first.
    """
    waves = []
    for place in sorted({(len(paces) - 1) * eighth // 8 for eighth in range(9)}) if paces else ():
        seconds = 1.1 * paces[place].seconds
        width = sum(pace.workers * int(seconds / pace.seconds) for pace in paces)
        waves.append((math.sqrt(width) / (paces[place].latency + seconds), width))
    return max(waves, default=(0, 1))[1]
