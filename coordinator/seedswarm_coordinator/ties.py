"""Notices when the two sides of nearly every pair of probes have the same loss, so that the search learns little."""

from __future__ import annotations

from collections import deque

import numpy as np

from seedswarm.search.rounds import Kind, Round
from seedswarm.util.arrays import Floats

# The warning is given when fewer than the first share of the latest pairs differ, and ends above the second.
FEW, ENOUGH, PAIRS, ROUNDS = 0.1, 0.2, 48, 3
WARNING = (
    "the loss hardly differs between candidates: over nine pairs in ten tie. Unless the task is solved, raise "
    "strategy.sigma, or let the loss or reward give partial credit"
)


class Ties:
    """An observer of a run's rounds. `warning` is empty unless most pairs tie."""

    def __init__(self) -> None:
        self.warning = ""
        self._rounds: deque[tuple[int, int]] = deque(maxlen=PAIRS)
        """For each of the latest rounds, newest first, its pairs and how many of them differed."""

    def __call__(self, round: Round, answers: list[Floats]) -> None:
        if round.kind not in (Kind.PAIRS, Kind.SLOPES):
            return
        table = round.table(answers)
        differ = table[:, 0::2] != table[:, 1::2] if round.kind is Kind.PAIRS else table != 0
        self._rounds.appendleft((differ.size, int(np.count_nonzero(differ))))
        pairs = differing = 0
        for rounds, (asked, found) in enumerate(self._rounds, 1):
            pairs, differing = pairs + asked, differing + found
            if pairs >= PAIRS and rounds >= ROUNDS:
                self.warning = WARNING * (differing < (ENOUGH if self.warning else FEW) * pairs)
                return
