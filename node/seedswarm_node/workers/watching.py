"""Finds out whether the sandbox is why an objective fails, and tells the volunteer.

Seeing each file that confined code opens takes time, so sandboxes are watched only from the first failure on.
"""

from __future__ import annotations

import logging

from seedswarm.sandbox.refusals import Refusal, in_words, suspects
from seedswarm_node.workers.runner import Runner

log = logging.getLogger("seedswarm")

# Code may try one path after another without end.
MOST_TOLD = 20


class Watch:
    def __init__(self) -> None:
        self.is_on = False
        """Whether sandboxes are to be watched. A worker in one that is not is then replaced."""
        self._is_doubted = False
        self._told: set[Refusal] = set()

    def failed(self, runner: Runner, error: str) -> None:
        """Take the news that a worker has failed, and say what it was refused."""
        self.is_on = True
        refusals = [each for each in suspects(runner.refusals(), error) if each not in self._told]
        if refusals and len(self._told) < MOST_TOLD:
            self._told.update(refusals)
            log.warning("%s", in_words(refusals))

    def wants_repeat(self, runner: Runner, error: str) -> bool:
        """Take the same news, and return whether a watched worker should try again. That one may even succeed."""
        self.failed(runner, error)
        return runner.is_unwatched

    def doubt(self) -> None:
        """Take the news that the workers' answers were wrong, though they may not have failed."""
        self.is_on = self._is_doubted = True

    def evaluated(self, runner: Runner) -> None:
        if self._is_doubted and not runner.is_unwatched:
            self._is_doubted = False
            self.failed(runner, "")
