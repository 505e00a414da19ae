"""The loss against the generation, in few enough points to draw, however long the run."""

from __future__ import annotations

from dataclasses import dataclass

from seedswarm.chain.store import Store

# A record's loss is that of the generation before it. A failed one is infinite, and has no place on a curve.
_QUERY = """
SELECT (generation - 1) / :width, avg(generation - 1), avg(loss), min(loss), max(loss)
FROM records INDEXED BY curve WHERE generation > :after AND abs(loss) < 1e300 GROUP BY 1 ORDER BY 1
"""


@dataclass(frozen=True)
class Point:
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
        width = 1 << (max(generation - 1, 0) // self._most).bit_length()
        last = next(reversed(self._points), 0)
        if width != self.width or last * width > generation:
            self.width, self._points, last = width, {}, 0
        for place, *values in store.db.execute(_QUERY, {"width": width, "after": last * width}):
            self._points[place] = Point(*values)
        return list(self._points.values())


def wants_log_scale(points: list[Point]) -> bool:
    return bool(points) and 0 < 30 * min(point.low for point in points) < max(point.high for point in points)
