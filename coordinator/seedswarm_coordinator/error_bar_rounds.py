"""Takes the measurement of a run's error bars from round to round, and keeps what a restart needs of it."""

from __future__ import annotations

from collections.abc import Iterable

import numpy as np

from seedswarm.core.arrays import Floats
from seedswarm.core.rounds.round import Round
from seedswarm.search.driver import SearchDriver
from seedswarm.search.error_bars import ErrorBars

Told = list[list[float]]
"""A round's answers, as plain values that JSON can hold."""


class ErrorBarRounds:
    def __init__(self, search: SearchDriver, told: Iterable[Told] = ()) -> None:
        """After a restart, it is given the answers that it had been `told`."""
        self.told: list[Told] = []
        self.round: Round | None = None
        """The one to evaluate next. After the last there is none."""
        self.result: ErrorBars | None = None
        self._asking = search.error_bars()
        self._advance(None)
        for answers in told:
            self.tell(list(map(np.array, answers)))

    def tell(self, answers: list[Floats]) -> None:
        self.told.append([answer.tolist() for answer in answers])
        self._advance(answers)

    def _advance(self, answers: list[Floats] | None) -> None:
        try:
            self.round = next(self._asking) if answers is None else self._asking.send(answers)
        except StopIteration as done:
            self.round, self.result = None, done.value
