"""Thomson's problem: place equal charges on a sphere so that their energy is least."""

import numpy as np
from numpy.typing import NDArray

import seedswarm


class Charges:
    def __init__(self, count: int = 12) -> None:
        # Keys come from the coordinator, so they must not be able to ask for any amount of memory.
        if type(count) is not int or not 2 <= count <= 1000:
            raise seedswarm.UserError(f"count = {count!r:.40} should be a whole number from 2 to 1,000")
        self.count, self.pairs = count, np.triu_indices(count, 1)

    def initial(self, seed: int) -> NDArray[np.floating]:
        return seedswarm.normal(seed, 3 * self.count)

    def loss(self, params: NDArray[np.floating], sample: int) -> float:
        points = params.reshape(-1, 3)
        points = points / np.linalg.norm(points, axis=1, keepdims=True)
        return float(np.sum(1 / np.linalg.norm(points[self.pairs[0]] - points[self.pairs[1]], axis=1)))
