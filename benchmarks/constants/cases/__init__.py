"""The benchmarks of some seconds each, against which `rules` switches each rule off.

One turns the number of a case into figures, and one number always gives the same figures. Lower is better.
"""

from collections.abc import Callable
from typing import NamedTuple

Figures = dict[str, float]
"""A name that ends in % is a share, in points. Any other is a cost above zero, which is compared by its ratio."""


class Benchmark(NamedTuple):
    figures: Callable[[int], Figures]
    cases: int
    """How many it usually plays."""
