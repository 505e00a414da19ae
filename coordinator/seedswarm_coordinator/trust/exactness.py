"""Finds out whether a portable program's answers repeat to the last bit, so that audits may allow no difference.

Such a program gives the same bits on every machine, unless it reads a clock or remembers earlier questions. Only an
anchor can show that it does, by differing from itself: any other difference may be a lie.
"""

from __future__ import annotations

from seedswarm.core.chain.genesis import Description
from seedswarm.objectives.compare import PORTABLE

# A program is exact once an anchor has repeated so many units to the last bit.
# With four, a program that varies in one evaluation of twenty gets 20% of honest nodes set aside, and not none.
EXACT_REPEATS = 32


class Exactness:
    """What is known of whether a stage's answers repeat. No repeat is asked for while all answers are the same."""

    def __init__(self) -> None:
        self.is_expected = False
        """Whether the program is portable, and no anchor has yet differed from itself."""
        self._repeats, self._is_questioned = 0, False

    def begin(self, description: Description) -> None:
        self.is_expected = PORTABLE in description.digests
        self._repeats, self._is_questioned = 0, False

    @property
    def is_shown(self) -> bool:
        return self.is_expected and self._repeats >= EXACT_REPEATS

    @property
    def repeats_lacking(self) -> int:
        return max(0, EXACT_REPEATS - self._repeats) if self.is_expected and self._is_questioned else 0

    def saw_difference(self) -> None:
        self._is_questioned = True

    def saw_repeat(self, is_same: bool) -> None:
        self._repeats += 1
        self.is_expected &= is_same
