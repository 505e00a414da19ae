"""The loss of the parameters that a run ends on, measured on samples that the search has not seen."""

from __future__ import annotations

import math
from dataclasses import dataclass
from statistics import fmean, stdev

from seedswarm.core.arrays import Floats

# Samples follow from a round's number, and no generation has this many rounds.
ROUND_NUMBER = (1 << 16) - 1
# Under noise the measurement adds this share to a run's evaluations,
SHARE = 0.05
# but takes no fewer and no more samples than these.
FEWEST_SAMPLES, MOST_SAMPLES = 8, 64


def samples_for(evaluations: int) -> int:
    """How many samples measure a noisy loss, at the end of a run of so many evaluations."""
    return min(max(int(SHARE * evaluations), FEWEST_SAMPLES), MOST_SAMPLES)


@dataclass(frozen=True)
class FinalLoss:
    """The mean over the samples that did not fail, and its standard error if there are several."""

    loss: float
    samples: int = 1
    standard_error: float | None = None

    @classmethod
    def of(cls, answers: list[Floats]) -> FinalLoss:
        losses = [float(answer[0]) for answer in answers if math.isfinite(answer[0])]
        if not losses:
            return cls(math.inf, 0)
        return cls(fmean(losses), len(losses), stdev(losses) / math.sqrt(len(losses)) if losses[1:] else None)
