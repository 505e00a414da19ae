"""A bounded sample of a run's evaluated points, which grows with the run in short spells of work."""

from __future__ import annotations

import heapq
import math
import struct
import zlib
from collections.abc import Collection
from time import monotonic

from seedswarm.core.arrays import Floats
from seedswarm.core.chain.amendments import comparable_from
from seedswarm.core.limits import FEW_PARAMETERS
from seedswarm.objectives.choices import Value
from seedswarm.storage.stored_chain import StoredChain
from seedswarm_coordinator.closed_rounds import ClosedRound
from seedswarm_coordinator.dashboard.naming import Naming
from seedswarm_coordinator.hub.store import HubStore
from seedswarm_coordinator.stored_points import Place, PointReader, evaluated_units

# The sample has at most so many points, and so many values in all.
MOST_POINTS, MOST_VALUES = 1200, 16_000
# So many first generations are all read. After them the gaps grow with the run's age, since a search explores early.
DENSE_GENERATIONS = 100
# An anchor may measure a generation late, so the parameters of so many of the last are kept in case one is the best.
RECENT_GENERATIONS = 32
# Steps that are replayed between two looks at the clock.
STRIDE_GENERATIONS = 256


class Sample:
    """Replays one stage's chain once. Each unit has a fixed random priority, and the points of the lowest are kept."""

    def __init__(self, store: HubStore, naming: Naming) -> None:
        chain = StoredChain(store)
        self._store, self._naming, self._reader = store, naming, PointReader(chain, naming.space)
        description = chain.stage_at(chain.generation).contents.description
        self._reads_points = description.count <= FEW_PARAMETERS and not description.compares
        self._most = min(MOST_POINTS, MOST_VALUES // description.count)
        # Earlier losses are of another objective, whose values may have had other meanings.
        self.first = self.generation = self._next_read = comparable_from(chain.genesis, chain.amendments)
        """`generation` is the one whose rounds are being read."""
        self._rounds_read: set[int] = set()
        self._heap: list[tuple[int, Place, float, list[Value]]] = []
        self.is_complete = True
        """Whether no point has been left out."""
        self.failed: dict[Place, list[Value]] = {}
        self._parents: dict[int, Floats] = {}
        """The parameters of the best generation, and of the last few."""

    @property
    def points(self) -> list[tuple[float, list[Value]]]:
        """Each point's loss and values, in the order of the run."""
        return [(loss, values) for _, _, loss, values in sorted(self._heap, key=lambda kept: kept[1])]

    def has_passed(self, generation: int) -> bool:
        """Whether a generation's values were not kept, so that only a new sample can give them."""
        return self.first <= generation < self.generation and generation not in self._parents

    def values_towards(self, generation: int) -> tuple[int, list[Value]] | None:
        """A generation and its values: the wanted one or, until that has been read, the last that has."""
        reached = generation if generation in self._parents else max(self._parents, default=None)
        return None if reached is None else (reached, self._naming.values(self._parents[reached]))

    def extend(self, last: int, best: int, failures: Collection[Place], seconds: float) -> bool:
        """Read on towards generation `last`, for about so many seconds. Returns whether it got there."""
        deadline, recent = monotonic() + seconds, last - RECENT_GENERATIONS
        stops = {best, *(place[0] for place in failures)}
        self.failed = {place: values for place, values in self.failed.items() if place in failures}
        replay = self._reader.replay
        assert replay is not None
        while monotonic() < deadline:
            later = (at for at in (*stops, self._next_read) if at >= self.generation)
            stop = min(last, max(recent, self.generation), *later)
            self._reader.advance(min(stop, replay.generation + STRIDE_GENERATIONS))
            if replay.generation < stop:
                continue
            self.generation = stop
            self._parents = {at: kept for at, kept in self._parents.items() if at == best or at >= recent}
            self._parents[stop] = replay.parameters.current()
            self._read({place for place in failures if place[0] == stop})
            # More of the last generation's rounds may yet close.
            if stop == last:
                return True
            self._leave_generation()
        return False

    def _leave_generation(self) -> None:
        if self.generation >= self._next_read:
            gap = (self.generation - self.first) // DENSE_GENERATIONS
            self._next_read = self.generation + 1 + gap
            self.is_complete &= not gap
        self.generation += 1
        self._rounds_read.clear()

    def _read(self, failures: set[Place]) -> None:
        is_sampled = self._reads_points and self.generation >= self._next_read
        if not (is_sampled or failures):
            return
        for closed in map(
            ClosedRound.unpack, self._store.evaluations.rounds(self.generation, self.generation)
        ):
            if closed.round.number not in self._rounds_read:
                self._rounds_read.add(closed.round.number)
                self._read_round(closed, is_sampled, failures)

    def _read_round(self, closed: ClosedRound, is_sampled: bool, failures: set[Place]) -> None:
        round = closed.round
        priorities = {
            unit: _priority(round.generation, round.number, unit) for unit in evaluated_units(closed)
        }
        limit = -self._heap[0][0] if len(self._heap) == self._most else math.inf
        hopeful = (unit for unit, priority in priorities.items() if is_sampled and priority < limit)
        chosen = set(heapq.nsmallest(self._most, hopeful, key=priorities.__getitem__))
        self.is_complete &= not is_sampled or len(chosen) == len(priorities)
        failed = {unit for _, number, unit, _ in failures if number == round.number and unit in priorities}
        for point in self._reader.points(closed, sorted(chosen | failed)):
            if len(point.sides) != 1:
                continue
            if point.place in failures:
                self.failed[point.place] = self._naming.values(point.sides[0])
            elif (unit := point.place[2]) in chosen and math.isfinite(point.loss):
                self._keep((-priorities[unit], point.place, point.loss, self._naming.values(point.sides[0])))

    def _keep(self, point: tuple[int, Place, float, list[Value]]) -> None:
        heapq.heappush(self._heap, point)
        if len(self._heap) > self._most:
            heapq.heappop(self._heap)
            self.is_complete = False


def _priority(*unit: int) -> int:
    return zlib.crc32(struct.pack("<3Q", *unit))
