"""The loss against the generation, in few enough points to draw, however long the run."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from seedswarm.storage.store import Store

# A record's loss is that of the generation before it. A failed one is infinite, and has no place on a curve.
_QUERY = """
SELECT (generation - 1) / :width, avg(generation - 1), avg(loss), min(loss), max(loss)
FROM records INDEXED BY curve WHERE generation > :first AND generation <= :end AND abs(loss) < 1e300
GROUP BY 1 ORDER BY 1
"""
# A curve whose losses are this many times apart is drawn on a log scale.
LOG_RATIO = 30


class Point(NamedTuple):
    """The mean, lowest and highest loss of some consecutive generations."""

    generation: float
    mean: float
    low: float
    high: float


class Curve:
    """Groups a run's losses into points. An update reads only new generations, unless the points must widen."""

    def __init__(self, most: int) -> None:
        self.width = 1
        self._most = most
        self._points: dict[int, Point] = {}

    def update(self, store: Store, generation: int) -> list[Point]:
        width, last = _width(generation, self._most), next(reversed(self._points), 0)
        if width != self.width or last * width > generation:
            self.width, self._points, last = width, {}, 0
        self._points.update(_grouped(store, last * width, generation, width))
        return [*self._points.values(), *_final(store, generation)]


def between(store: Store, first: int, last: int, generation: int, most: int) -> tuple[int, list[Point]]:
    """The width and the points of the curve from `first` to `last`, in a run that has reached `generation`.

    A point at either end is completed with generations beyond that end.
    """
    last = min(last, generation)
    width = _width(last - first + 1, most)
    end = min((last // width + 1) * width, generation)
    points = [point for _, point in _grouped(store, first - first % width, end, width)]
    return width, points + (_final(store, generation) if first <= generation <= last else [])


def wants_log_scale(points: list[Point]) -> bool:
    """Whether no loss is negative, and those above 0 are far apart."""
    losses = [loss for point in points for loss in (point.low, point.high) if loss]
    return bool(losses) and 0 < LOG_RATIO * min(losses) < max(losses)


def _width(generations: int, most: int) -> int:
    return 1 << (max(generations - 1, 0) // most).bit_length()


def _grouped(store: Store, first: int, end: int, width: int) -> Iterator[tuple[int, Point]]:
    for place, *values in store.db.execute(_QUERY, {"width": width, "first": first, "end": end}):
        yield place, Point(*values)


def _final(store: Store, generation: int) -> list[Point]:
    """The point on which the run stopped, if it stopped on a loss."""
    loss = store.final_loss(generation)
    return [] if loss is None else [Point(generation, loss, loss, loss)]
