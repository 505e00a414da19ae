"""Builds a policy as releases up to 0.3.0 did, so that a stored stage's parameters keep their meaning."""

from __future__ import annotations

from typing import Any

import numpy as np

from seedswarm.core.arrays import Floats
from seedswarm.objectives.builtin.gym.objective import SURVEY_STEPS, Gym
from seedswarm.objectives.builtin.gym.statistics import InputStatistics
from seedswarm.objectives.mlp import Units


class _Statistics030(InputStatistics):
    @property
    def scale(self) -> Floats:
        """An input that random play left constant kept its size."""
        return np.where(super().scale > 0, super().scale, 1)


class Gym030(Gym):
    """Its outputs were the actions themselves, and its loss kept any bonus for surviving.

    `normalize` was off by default, and rested on random play alone.
    """

    def __init__(self, normalize: bool = False, **keys: Any) -> None:
        super().__init__(normalize=False, **{"training_options": {}, **keys})
        outputs = self._network.widths[-1]
        self._actions = Units(np.zeros(outputs), np.ones(outputs))
        if normalize:
            seen = self._random_play(SURVEY_STEPS)
            self._statistics = _Statistics030(1, np.mean(seen, axis=0), np.std(seen, axis=0))

    def digests(self) -> dict[str, str]:
        return {}
