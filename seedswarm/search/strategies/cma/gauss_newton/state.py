"""All that a Gauss-Newton descent knows, and the bytes in which a step keeps that."""

from __future__ import annotations

import math
import struct
from dataclasses import astuple, dataclass, replace
from statistics import median_low
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from seedswarm.core.arrays import Floats
from seedswarm.search.strategies.cma.gauss_newton.correction import corrected
from seedswarm.search.strategies.cma.gauss_newton.model import Model
from seedswarm.search.strategies.cma.memos import Place

# A descent's points take at most so many bytes of a step. If it has to leave some out, it measures them again.
MOST_BYTES = 40_000
# It keeps so many points for each coordinate. With one, fits take about 15% more evaluations.
POINTS_A_COORDINATE = 2
# Points that are nearer than this share of their units are one.
SAME_POINT = 1e-30
# A point is dropped once the loss has fallen by this factor, beyond which float32 projections say nothing.
MOST_FALL = 1e30
# A point whose residuals have changed this many times more than usual is a penalty, or far outside the model.
# If it is kept, fits beside a penalty take 18% more evaluations.
WILD = 1e3

_HEADER = struct.Struct("<B3dH4?")


class Point(NamedTuple):
    """One evaluation."""

    coordinates: Floats
    loss: float
    projections: Floats

    @property
    def residuals(self) -> Floats:
        """The projections in the residuals' own unit."""
        return self.projections * math.sqrt(self.loss)


@dataclass(frozen=True)
class State:
    points: tuple[Point, ...]
    """The centre, which is the lowest trial point, and then the others, of which the latest come first."""
    units: Floats
    """A large change of each coordinate."""
    radius: float
    """That of the trust region, in those units. It is zero once there is nothing left to polish."""
    first_loss: float
    marked_loss: float
    """The loss when it last made clear progress,"""
    idle: int = 0
    """and its evaluations since."""
    checks: bool = False
    """Whether a step has failed, so that the slopes must be known well before the next."""
    has_failed: bool = False
    """Whether the latest step has failed without the radius shrinking."""
    reverses: bool = False
    """Whether probes point the other way, since one has failed."""
    has_stalled: bool = False

    @property
    def centre(self) -> Point:
        return self.points[0]

    def pack(self, place: Place) -> bytes:
        count, projections = len(self.centre.coordinates), len(self.centre.projections)
        rows = np.array(list(self.points[: most_points(count, projections)]), _row(count, projections))
        header = _HEADER.pack(place, *astuple(replace(self, points=()))[2:])
        return header + self.units.astype("<f8").tobytes() + rows.tobytes()

    @classmethod
    def unpack(cls, data: bytes, count: int, projections: int) -> State:
        points = tuple(
            Point(each["coordinates"].copy(), float(each["loss"]), each["projections"].astype(np.float64))
            for each in np.frombuffer(data, _row(count, projections), offset=_HEADER.size + 8 * count)
        )
        units = np.frombuffer(data, "<f8", count, _HEADER.size).astype(np.float64)
        return cls(points, units, *_HEADER.unpack_from(data)[1:])

    def model(self, axes: NDArray[np.bool_]) -> Model:
        """The model along some axes. Its residuals are shares of the root of the centre's loss."""
        coordinates, losses, projections = map(np.array, zip(*self.points, strict=True))
        residuals = corrected(projections, losses)
        return Model(residuals[0], ((coordinates[1:] - coordinates[0]) / self.units)[:, axes], residuals[1:])

    def usable(self, centre: Point, new: list[Point]) -> list[bool]:
        """Which of some new points a model around a centre can use."""
        changes = [
            float(np.linalg.norm(each.residuals - centre.residuals)) if each.loss < math.inf else math.inf
            for each in (*new, *self.points[1:])
        ]
        usual = median_low([each for each in changes if each < math.inf] or [0.0])
        return [change <= WILD * (math.sqrt(centre.loss) + usual) for change in changes[: len(new)]]

    def around(self, centre: Point, new: list[Point], axes: NDArray[np.bool_]) -> State:
        """The state around a centre, with some new points and the nearest of the old."""

        def distance(point: Point) -> float:
            return float(np.linalg.norm(((point.coordinates - centre.coordinates) / self.units)[axes]))

        others = {each.coordinates.tobytes(): each for each in (*new, *sorted(self.points, key=distance))}
        apart = [
            each
            for each in others.values()
            if distance(each) > SAME_POINT and each.loss < MOST_FALL * centre.loss
        ]
        return replace(self, points=(centre, *apart[: POINTS_A_COORDINATE * (int(axes.sum()) + 1)]))


def most_points(count: int, projections: int) -> int:
    """How many points a step keeps."""
    return min(1 + POINTS_A_COORDINATE * (count + 1), MOST_BYTES // _row(count, projections).itemsize)


def longest(count: int, projections: int) -> int:
    """The most bytes that a descent adds to a step, with its shift."""
    return 4 + 12 * count + _HEADER.size + most_points(count, projections) * _row(count, projections).itemsize


def _row(count: int, projections: int) -> np.dtype[np.void]:
    return np.dtype(
        [("coordinates", "<f8", (count,)), ("loss", "<f8"), ("projections", "<f4", (projections,))]
    )
