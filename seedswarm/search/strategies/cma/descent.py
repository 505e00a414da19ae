"""What every descent has, whatever its method: where it stands, and when it ends."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections import deque
from typing import NamedTuple

from seedswarm.core.arrays import Floats
from seedswarm.core.decoders.cma.decoder import CmaDecoder
from seedswarm.search.strategies.cma.memos import Place

# A descent is given up after so many steps, so that one which crawls cannot keep the other searches waiting.
BASE_STEPS = 40
# It has so many more for each coordinate.
STEPS_A_COORDINATE = 12
# It is also given up once its latest steps have gained this share of its distance from the best that is known.
HOPELESS = 1e-3
# It has converged if so many gains together are within the tolerance.
# With one, 16% of searches on bbob in two parameters stop above the lowest minimum, and not 11%.
LATEST_STEPS = 3


class Needs(NamedTuple):
    """What one step of a descent can use of the workers, and takes of the record."""

    first_workers: int
    most_trials: int
    hessian_workers: float
    """The fewest with which it measures the Hessian."""
    step_bytes: int
    hessian_step_bytes: int


class Descent(ABC):
    """A local search, which goes downhill from one point."""

    def __init__(self, decoder: CmaDecoder, base: int, start: Floats, began: Place) -> None:
        self.base, self.point, self.began = base, start, began
        self.first_loss = self.loss = math.inf
        self.steps = 0
        self.units = decoder.sizes
        """A large change of each coordinate: its size, unless residuals have shown that to mislead."""
        self.ended = self._converged = False
        self._decoder = decoder
        self._gains: deque[float] = deque(maxlen=LATEST_STEPS)

    @property
    @abstractmethod
    def is_doubted(self) -> bool:
        """Whether its model may rest on a false answer."""

    @property
    def is_near_minimum(self) -> bool:
        """Whether it knows that it is well within the error bars of a fit's minimum."""
        return False

    @property
    def rounding(self) -> float:
        """The difference of losses that is only rounding where it stands, if it can tell."""
        return 0.0

    def probe_lengths(self, noise: float) -> Floats | None:
        """How long a probe along each axis must be to stand clear of some noise, if it knows."""
        return None

    def successor(self) -> Descent:
        """The descent that takes its next step."""
        return self

    @abstractmethod
    def doubt(self) -> None:
        """Take in that its model may rest on a false answer. It then does not converge until it has checked."""

    @abstractmethod
    def _take(self, memo: bytes) -> bool:
        """Take in a step's memo, and say whether that shows the descent to have converged."""

    def learn(self, memo: bytes, known: float) -> None:
        """Take in a step that has shifted the base. `known` is the lowest loss of the whole search."""
        self.steps += 1
        self._converged = self._take(memo)
        lately = sum(self._gains) if len(self._gains) == LATEST_STEPS else math.inf
        self._converged |= lately <= self._decoder.settings.tolerance * abs(self.loss) < math.inf
        is_hopeless = self.loss == math.inf or lately < HOPELESS * (self.loss - known)
        is_long = self.steps > BASE_STEPS + STEPS_A_COORDINATE * self._decoder.count
        self.ended = (self._converged and not self.is_doubted) or is_hopeless or is_long
