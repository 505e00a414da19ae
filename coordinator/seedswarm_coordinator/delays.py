"""Notices a generation that takes far longer than usual, and says what it waits for."""

from __future__ import annotations

import math
from collections import deque
from collections.abc import Collection
from statistics import median

from seedswarm.util.units import duration
from seedswarm_coordinator.scheduling import waiting
from seedswarm_coordinator.scheduling.dispatcher import Dispatcher

# A generation is late after this many times the median of the latest ones, and no sooner than this.
LATE_FACTOR, GENERATIONS, LEAST_SECONDS = 4.0, 15, 8.0
# A generation is late after this, while none has been timed yet.
FIRST_SECONDS = 30.0


def late_after(durations: Collection[float]) -> float:
    """The seconds after which a generation is late, given how long the latest ones took."""
    return max(LEAST_SECONDS, LATE_FACTOR * median(durations)) if durations else FIRST_SECONDS


class Delays:
    """Times each generation by the run's age, which stands still while the run is paused or has no nodes."""

    def __init__(self) -> None:
        self._durations: deque[float] = deque(maxlen=GENERATIONS)
        self._generation, self._began = -1, 0.0
        self._text, self._late_after = "", math.inf

    def describe(self, dispatcher: Dispatcher, age: float) -> str:
        """Say why the open generation is late, or "" if it is not. The text is renewed as the wait doubles."""
        if dispatcher.tally is None:
            return ""
        if (generation := dispatcher.tally.round.generation) != self._generation:
            if self._generation >= 0:
                self._durations.append(age - self._began)
            self._generation, self._began, self._text = generation, age, ""
            self._late_after = late_after(self._durations)
        if (taken := age - self._began) >= self._late_after:
            usual = f", where {duration(median(self._durations))} is usual" if self._durations else ""
            self._late_after = 2 * taken
            self._text = (
                f"generation {generation + 1:,} has taken over {duration(taken)}{usual}: "
                f"{waiting.outstanding(dispatcher)}"
            )
        return self._text
