"""Notices when the two sides of nearly every pair of probes have the same loss, so that the search learns little."""

from __future__ import annotations

from collections import deque

import numpy as np

from seedswarm.core.arrays import Floats
from seedswarm.core.rounds.round import Round

# The warning is given when fewer than this share of the latest pairs differ.
FEW = 0.1
# It ends when this share do.
ENOUGH = 0.2
# The least that the latest pairs must number, and the rounds that they must come from.
PAIRS, ROUNDS = 48, 3
WARNING = (
    "the loss hardly differs between candidates: over nine pairs in ten tie. Unless the task is solved, raise "
    "strategy.sigma, or let the loss or reward give partial credit"
)


class TiedPairs:
    """An observer of a run's rounds. `warning` is empty unless most pairs tie."""

    def __init__(self) -> None:
        self.warning = ""
        self._rounds: deque[tuple[int, int]] = deque(maxlen=PAIRS)
        """For each of the latest rounds, newest first, its pairs and how many of them differed."""

    def __call__(self, round: Round, answers: list[Floats]) -> None:
        if round.kind.sides != 2:
            return
        with np.errstate(invalid="ignore"):
            slopes = round.kind.slopes(round.table(answers).ravel())
        # Where both sides have failed, they tie.
        differ = np.nan_to_num(slopes) != 0
        self._rounds.appendleft((differ.size, int(np.count_nonzero(differ))))
        pairs = differing = 0
        for rounds, (asked, found) in enumerate(self._rounds, 1):
            pairs, differing = pairs + asked, differing + found
            if pairs >= PAIRS and rounds >= ROUNDS:
                self.warning = WARNING if differing < (ENOUGH if self.warning else FEW) * pairs else ""
                return
