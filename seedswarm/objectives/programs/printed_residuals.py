"""Collects the residuals that a program prints: after `residuals =`, and on the lines of numbers that follow."""

from __future__ import annotations

import re

import numpy as np

from seedswarm.core.arrays import Floats
from seedswarm.core.limits import MAX_RESIDUALS
from seedswarm.objectives.programs.numerals import numbers_in

_MARK = re.compile(r"\s*residuals\s*=", re.IGNORECASE)
_HOW = "begin each line of residuals with `residuals =`"


class PrintedResiduals:
    """Takes a program's lines, or the parts of a long one, and keeps those that hold residuals."""

    def __init__(self) -> None:
        self.is_marked = False
        """Whether any line has begun with `residuals =`."""
        self.count = 0
        self._parts: list[Floats] = []
        self._fault = ""
        self._is_open = False
        """Whether the latest line held residuals, so that the next may go on with more."""
        self._is_in_line = False
        """Whether a part of the current line has been taken."""
        self._on_marked_line = 0
        self._unmarked = 0
        """The residuals on the latest line that had the mark, and on the lines since."""
        self._line_has_mark = self._follows_gap = False

    def take(self, text: str, ends_line: bool = True) -> bool:
        """Keep the residuals in a line or a part of it, and say whether it is one of theirs."""
        goes_on, self._is_in_line = self._is_in_line, False
        if not goes_on:
            if mark := _MARK.match(text):
                text, self._on_marked_line, self._unmarked = text[mark.end() :], 0, 0
                self.is_marked = self._is_open = True
            self._line_has_mark = bool(mark)
        if not self.is_marked:
            return False
        try:
            numbers = numbers_in(text)
        except ValueError as word:
            if not (goes_on or self._line_has_mark):
                self._is_open = False
                return False
            numbers = np.zeros(0)
            self._fault = self._fault or f"printed {str(word)!r} among its residuals, which is no number"
        if not self._is_open:
            if self._unmarked and len(numbers):
                self._fault = self._fault or f"printed other text amid lines of numbers; {_HOW}"
            return False
        if self._follows_gap and len(numbers) and not self._line_has_mark:
            self._fault = self._fault or f"printed numbers after its residuals and an empty line; {_HOW}"
        self._is_in_line = not ends_line
        self._follows_gap = not (goes_on or self._line_has_mark or len(numbers)) and self.count > 0
        self._add(numbers)
        return True

    def _add(self, numbers: Floats) -> None:
        self.count += len(numbers)
        if self._line_has_mark:
            self._on_marked_line += len(numbers)
        else:
            self._unmarked += len(numbers)
        if self.count <= MAX_RESIDUALS:
            self._parts.append(numbers)

    def row(self) -> Floats:
        """All of the residuals. Raises ValueError, whose text goes on from the program's name."""
        if self.count > MAX_RESIDUALS:
            raise ValueError(f"printed more residuals than the limit of {MAX_RESIDUALS:,}")
        if self._fault:
            raise ValueError(self._fault)
        if not self.count:
            raise ValueError("printed no number after `residuals =`")
        residuals = np.concatenate(self._parts)
        if self._on_marked_line and self._unmarked == 1:
            raise ValueError(
                f"printed {residuals[-1]:g} alone after its residuals, which may or may not be one of them; {_HOW}, "
                "and give any other number a name"
            )
        return residuals
