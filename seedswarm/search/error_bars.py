"""The error bars of the parameters that a fit to residuals ends on, and the rounds that measure them."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from seedswarm.core.arrays import Floats
from seedswarm.core.rounds.round import Round
from seedswarm.search import final_loss

MOST_ROUNDS = 5
# They are numbered from here, beyond those of any generation and before that of the final loss.
FIRST_ROUND = final_loss.ROUND_NUMBER - MOST_ROUNDS


@dataclass(frozen=True)
class ErrorBars:
    """NaN stands for a parameter that has no standard error.

    If neither list names it, it is held, a whole number or a choice, or there are no more residuals than parameters.
    """

    stderr: Floats
    """In units of position."""
    correlations: Floats
    undetermined: list[int]
    """The parameters that can change, alone or with others, without the data telling."""
    on_bound: list[int]
    """Those that lie on a bound, or at the edge of where the objective works."""

    def as_lists(self) -> dict[str, object]:
        return {name: np.asarray(value).tolist() for name, value in vars(self).items()}


def is_its_round(round: Round) -> bool:
    return FIRST_ROUND <= round.number < final_loss.ROUND_NUMBER
