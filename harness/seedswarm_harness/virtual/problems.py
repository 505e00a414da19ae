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


class Decay:
    """A fit of two decays and an offset to more observations than there are projections."""

    def __init__(self, spread: float = 0.0, floor: float = 0.0) -> None:
        self._spread, self._times = spread, np.linspace(0, 6, 200)
        self._truth = np.array([3.0, 2.5, 2.0, 0.5, 1.0])
        # What no parameters can fit is kept apart, so that the lowest loss is the floor.
        self._unfitted = np.sqrt(floor / 20) * np.resize([1.0, -1.0], 20)

    def initial(self, seed: int) -> Floats:
        return np.array([1.0, 4.0, 4.0, 1.5, 0.0])

    def bounds(self) -> tuple[float, float]:
        return 0.0, 5.0

    def excess(self, params: Floats) -> float:
        return float(np.sum(self._misses(params) ** 2))

    def residuals(self, params: Floats, sample: int) -> Floats:
        weight = 1 + self._spread / 2 * random.Random(sample).gauss(0, 1) if self._spread else 1.0
        return np.append(weight * self._misses(params), self._unfitted)

    def _misses(self, params: Floats) -> Floats:
        return self._curve(params) - self._curve(self._truth)

    def _curve(self, params: Floats) -> Floats:
        return np.asarray(params[0:4:2] @ np.exp(-np.outer(params[1:4:2], self._times)) + params[4])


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
