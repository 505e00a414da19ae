"""A stencil: a point and the probes around it, from which a search takes finite differences."""

from __future__ import annotations

from dataclasses import dataclass

# A stencil counts from one of its decoder's bases: the best point, the mean of the samples, or one that steps move.
BEST, MEAN, FIRST_MOVABLE = 0, 1, 2
# So many probes lie on a line from the centre. How far they are from a smooth curve shows the noise.
LINE_PROBES = 6


@dataclass(frozen=True, slots=True)
class Stencil:
    """Names `count` points from the `first` on, in this order.

    The centre comes first: the base plus `offset`. Then come a probe along each axis whose length is not zero, one
    the other way along each, and the line along all of them at once. Both vectors hold float32 values, and an empty
    one is all zeros.
    """

    base: int
    offset: tuple[float, ...] = ()
    lengths: tuple[float, ...] = ()
    first: int = 0
    count: int = 1

    @property
    def axes(self) -> int:
        return len(self.lengths) - self.lengths.count(0.0)
