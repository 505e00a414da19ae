"""The running mean and deviation of a policy's inputs, by which they are standardised.

A policy that improves meets inputs that random play never showed, so they follow it. This is the state
normalisation of Mania, Guy and Recht, "Simple random search provides a competitive approach to RL", 2018.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from seedswarm.core.arrays import Floats

# An input that varies by less than this share of its size, or of one, is constant.
MIN_DEVIATION = 1e-6
# Any return is an improvement on this, which a float32 can hold.
NO_RETURN = -(2.0**100)


@dataclass(frozen=True)
class InputStatistics:
    """Each input's mean and standard deviation, over the batches of steps that have been measured."""

    weight: float
    """How many batches they count as, against a new one."""
    centre: Floats
    deviation: Floats
    last_return: float = NO_RETURN
    """That of the policy on which they were last measured."""

    @classmethod
    def unmeasured(cls, inputs: int) -> InputStatistics:
        """Those that leave the inputs as they are."""
        return cls(0.0, np.zeros(inputs), np.ones(inputs))

    @classmethod
    def unpack(cls, values: Floats, inputs: int) -> InputStatistics:
        if len(values) != 2 + 2 * inputs:
            raise ValueError(f"a scaling of {len(values):,} values is not for {inputs:,} inputs")
        centre, deviation = values[2:].reshape(2, inputs).copy()
        return cls(float(values[0]), centre, deviation, float(values[1]))

    def pack(self) -> Floats:
        return np.concatenate([[self.weight, self.last_return], self.centre, self.deviation])

    @property
    def scale(self) -> Floats:
        """What each input is multiplied by, once its centre has been subtracted.

        That is zero for a constant, whose weights are chance: a slight change of it would wreck the policy.
        """
        varies = self.deviation > MIN_DEVIATION * np.maximum(np.abs(self.centre), 1)
        return inverse(self.deviation * varies)

    def including(self, seen: Floats, measured: NDArray[np.bool_]) -> InputStatistics:
        """These statistics with one more batch, of a row for each step. Inputs that are not `measured` keep theirs."""
        weight = self.weight + 1
        share, shift = 1 / weight, seen.mean(axis=0) - self.centre
        variance = (1 - share) * (self.deviation**2 + share * shift**2) + share * seen.var(axis=0)
        centre = np.where(measured, self.centre + share * shift, self.centre)
        return InputStatistics(weight, centre, np.where(measured, np.sqrt(variance), self.deviation))


def inverse(values: Floats) -> Floats:
    """Turn deviations into scales, or those back. Zero stays zero."""
    return np.divide(1, values, out=np.zeros_like(values), where=values > 0)
