"""The objectives of generated trials. Each has an `excess`: its true loss, above the lowest."""

from __future__ import annotations

import random
import zlib

import numpy as np

from seedswarm.core.arithmetic.noise.philox import normal
from seedswarm.core.arrays import Floats


class Bowl:
    """The squared distance from all ones. A sample changes the weights by about `spread`, as a batch would."""

    count = 24

    def __init__(self, spread: float = 0.0) -> None:
        self._spread = spread

    def initial(self, seed: int) -> Floats:
        return np.zeros(self.count)

    def excess(self, params: Floats) -> float:
        return float(np.sum((params - 1) ** 2))

    def loss(self, params: Floats, sample: int) -> float:
        return float(self._weights(sample) @ (params - 1) ** 2)

    def gradient(self, params: Floats, sample: int) -> Floats:
        return 2 * self._weights(sample) * (params - 1)

    def _weights(self, sample: int) -> Floats:
        return np.exp(self._spread * normal(sample, self.count, 1)) if self._spread else np.ones(self.count)


class Valley:
    """A narrow, rotated valley with steep walls, above a `floor` as in a fit to real data."""

    count = 6

    def __init__(self, spread: float = 0.0, floor: float = 0.0) -> None:
        self._spread, self._floor = spread, floor
        rotation = np.linalg.qr(normal(1, self.count**2, 1).reshape(self.count, -1))[0]
        self._axes = rotation * np.logspace(0, 1, self.count)

    def initial(self, seed: int) -> Floats:
        return np.zeros(self.count)

    def excess(self, params: Floats) -> float:
        squares = ((params - 1) @ self._axes) ** 2
        return float(squares.sum() + squares @ squares)

    def loss(self, params: Floats, sample: int) -> float:
        weight = 1 + self._spread * random.Random(sample).gauss(0, 1) if self._spread else 1.0
        return self._floor + weight * self.excess(params)


class Game:
    """Matches that the player nearer to all ones mostly wins. They repeat, but any change replays a `chaotic` one."""

    count = 8

    def __init__(self, chaotic: bool = False) -> None:
        self._chaotic = chaotic

    def initial(self, seed: int) -> Floats:
        return np.zeros(self.count)

    def excess(self, params: Floats) -> float:
        return float(np.sum((params - 1) ** 2))

    def compare(self, one: Floats, other: Floats, sample: int) -> float:
        luck = random.Random((sample << 32) + self._chaotic * zlib.crc32(one.tobytes())).gauss(0, 1)
        return float(np.sign(self.excess(one) - self.excess(other) + luck))
