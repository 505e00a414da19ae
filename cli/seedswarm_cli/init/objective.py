"""An objective to start from: fit a polynomial to a sine wave. Put your own problem in its place."""

import numpy as np
from numpy.typing import NDArray

Vector = NDArray[np.float64]


class Curve:
    # Keys that are paths on each machine are declared, so that they never travel:
    # local = ("data",)
    # The loss depends on the sample:
    noisy = True

    def __init__(self, degree: int = 5, points: int = 64) -> None:
        """Built with the keys of the run file's [objective] table."""
        self.degree, self.points = degree, points

    def initial(self, seed: int) -> Vector:
        """The start: the same bits on every machine. For a random one, use seedswarm.normal(seed, count)."""
        return np.zeros(self.degree + 1)

    def loss(self, params: Vector, sample: int) -> float:
        """Lower is better. Take all randomness from `sample`, so that another node can repeat the result."""
        x = np.random.default_rng(sample).uniform(-1, 1, self.points)
        return float(np.mean(self.errors(params, x) ** 2))

    def report(self, params: Vector) -> dict[str, float]:
        """Optional: figures to show when the run ends."""
        return {"worst error": float(np.abs(self.errors(params, np.linspace(-1, 1, 1000))).max())}

    def errors(self, params: Vector, x: Vector) -> Vector:
        fitted: Vector = np.polynomial.Chebyshev(params)(x)
        return fitted - np.sin(3 * x)
