"""The base of an objective whose parameters have named ranges or choices."""

from typing import Any

import numpy as np

from seedswarm.objectives.ranges import Ranges


class Ranged:
    """Part of an objective: the same map from places to values as a `command` has, and a list for its losses."""

    def __init__(self, parameters: dict[str, Any]) -> None:
        self.losses_seen: list[float] = []
        self.ranges = Ranges(parameters)

    def initial(self, seed: int) -> np.ndarray:
        return self.ranges.start

    def bounds(self) -> tuple[np.ndarray, np.ndarray]:
        return self.ranges.bounds

    def grains(self) -> list[float]:
        return self.ranges.grains

    def unordered(self) -> list[bool]:
        return self.ranges.unordered
