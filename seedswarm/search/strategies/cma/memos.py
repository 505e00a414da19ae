"""The bytes in which a step keeps what a descent has measured, so that its model follows from the records."""

from __future__ import annotations

import math
import struct
from dataclasses import dataclass
from enum import IntEnum

import numpy as np

from seedswarm.core.arrays import Floats
from seedswarm.search.strategies.cma.differences import Measurement, Survey

_HEADER = struct.Struct("<BBd")
"""The place, the flags and the loss."""
_NOISE, _EXPONENT = struct.Struct("<d"), struct.Struct("<h")
_HAS_SURVEY, _HAS_FACTOR, _TOO_SHORT, _FITS = 1, 2, 4, 8


class Place(IntEnum):
    """Where a descent has measured."""

    TRIAL = 0
    """At a point along its path."""
    OWN = 1
    """At its own point again, since its steps had failed."""
    BEST = 2
    """At the best point, where it begins."""
    RANDOM = 3
    """At a random point, where it begins."""
    NEIGHBOUR = 4
    """One whole number away from the lowest minimum, where it begins."""
    CHOICE = 5
    """At the lowest minimum with one choice changed, where it begins."""


def place_of(memo: bytes) -> Place:
    """The place with which any descent's memo begins."""
    return Place(memo[0])


@dataclass(frozen=True)
class Memo:
    place: Place
    found: Measurement
    factor: Floats | None = None
    """The triangular factor of the inverse Hessian, if that was measured."""
    fits: bool = False
    """Whether the step was about as long as the model had said."""

    def pack(self) -> bytes:
        found = self.found
        data, flags = (
            _packed(found.gradient),
            (_TOO_SHORT if found.too_short else 0) | (_FITS if self.fits else 0),
        )
        if found.survey:
            data += _packed(found.survey.curvatures) + _NOISE.pack(found.survey.noise)
            flags |= _HAS_SURVEY
        if self.factor is not None:
            data += _packed(self.factor[np.triu_indices(len(self.factor))])
            flags |= _HAS_FACTOR
        return _HEADER.pack(self.place, flags, found.loss) + data

    @classmethod
    def unpack(cls, data: bytes, count: int) -> Memo:
        place, flags, loss = _HEADER.unpack_from(data)
        (gradient, rest), survey, factor = _unpacked(data[_HEADER.size :], count), None, None
        if flags & _HAS_SURVEY:
            curvatures, rest = _unpacked(rest, count)
            survey, rest = Survey(curvatures, *_NOISE.unpack_from(rest)), rest[_NOISE.size :]
        if flags & _HAS_FACTOR:
            factor = np.zeros((count, count))
            factor[np.triu_indices(count)] = _unpacked(rest, count * (count + 1) // 2)[0]
        found = Measurement(loss, gradient, survey, bool(flags & _TOO_SHORT))
        return cls(Place(place), found, factor, bool(flags & _FITS))


def longest(count: int, with_factor: bool) -> int:
    """The most bytes that a descent adds to a step, with its shift."""
    return 32 + 12 * count + (2 * count * (count + 1) if with_factor else 0)


def _packed(values: Floats) -> bytes:
    """Float32 values with a power of two of their own, since a loss may have any unit."""
    exponent = math.frexp(float(np.abs(values).max()))[1]
    return _EXPONENT.pack(exponent) + np.ldexp(values, -exponent).astype("<f4").tobytes()


def _unpacked(data: bytes, count: int) -> tuple[Floats, bytes]:
    values = np.frombuffer(data, "<f4", count, _EXPONENT.size).astype(np.float64)
    return np.ldexp(values, *_EXPONENT.unpack_from(data)), data[_EXPONENT.size + 4 * count :]
