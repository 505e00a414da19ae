"""The objective of swarm.py: one linear layer, slow enough that emulated nodes get work."""

import time

import numpy as np


class Layer:
    def shapes(self) -> list[tuple[int, ...]]:
        return [(4, 6), (4,)]

    def initial(self, seed: int) -> np.ndarray:
        return np.linspace(-1, 1, 28)

    def loss(self, params: np.ndarray, sample: int) -> float:
        time.sleep(0.02)
        inputs = np.cos(np.arange(60.0) ** 2).reshape(10, 6)
        outputs = inputs @ params[:24].reshape(4, 6).T + params[24:]
        return float(np.mean((outputs - np.sin(3 * inputs[:, :4])) ** 2))
