"""How far a run has come and how long it will take, as its volunteers are told."""

from __future__ import annotations

from collections import deque

from seedswarm.core.limits import PACE_GENERATIONS, WHOLE
from seedswarm.core.wire import seedswarm_pb2 as pb
from seedswarm.search.stopping import Stop, pace


class Forecast:
    """Applies the pace of the latest generations to what is left of a run's `[stop]`."""

    def __init__(self, stop: Stop) -> None:
        self._stop = stop
        self._moments: deque[tuple[int, int, float]] = deque(maxlen=PACE_GENERATIONS + 1)

    def reached(self, generation: int, evaluations: int, seconds: float) -> None:
        self._moments.append((generation, evaluations, seconds))

    def progress(self, seconds: float) -> pb.Progress:
        """The run's progress at this age."""
        if not self._moments:
            return pb.Progress()
        first, last = self._moments[0], self._moments[-1]
        rates = pace(*(now - then for now, then in zip(last, first, strict=True)))
        done, left = self._stop.share(*last[:2], seconds), self._stop.seconds_left(*last[:2], seconds, rates)
        return pb.Progress(
            done=None if done is None else int(WHOLE * done),
            seconds_left=None if left is None else int(min(left, (1 << 32) - 1)),
        )
