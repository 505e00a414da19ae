"""The objective of generated trials: a sphere that every kind of probe can use."""

from __future__ import annotations

import numpy as np

from seedswarm.core.arithmetic.noise.philox import normal
from seedswarm.core.arrays import Floats

DIMENSIONS = 24


class Bowl:
    """The squared distance from all ones. A sample changes the weights by about `spread`, as a batch would."""

    def __init__(self, spread: float = 0.0) -> None:
        self._spread = spread

    def initial(self, seed: int) -> Floats:
        return np.zeros(DIMENSIONS)

    def loss(self, params: Floats, sample: int) -> float:
        return float(self._weights(sample) @ (params - 1) ** 2)

    def gradient(self, params: Floats, sample: int) -> Floats:
        return 2 * self._weights(sample) * (params - 1)

    def _weights(self, sample: int) -> Floats:
        return np.exp(self._spread * normal(sample, DIMENSIONS, 1)) if self._spread else np.ones(DIMENSIONS)
