"""Reads what a program prints for one evaluation: its loss or residuals, figures for the report, and its last lines."""

from __future__ import annotations

import re
from collections import deque
from dataclasses import dataclass

from seedswarm.core.arrays import Floats
from seedswarm.core.errors import printable
from seedswarm.core.limits import MAX_METRICS, MAX_NAME_BYTES, MAX_RESIDUALS
from seedswarm.core.rounds.projections import sum_of_squares
from seedswarm.objectives.programs.numerals import number_in
from seedswarm.objectives.programs.printed_residuals import PrintedResiduals

LAST_LINES = 12
# An error shows so many characters of a line of residuals.
SHOWN_RESIDUALS = 60
# Only this much of a line is kept, unless it holds residuals, so that a program may print without end.
MAX_LINE_BYTES = 4096
_NAMED = re.compile(rf"([^\W\d][\w.]{{0,{MAX_NAME_BYTES - 1}}})\s*=\s*(.*)")
_HOW = "print the loss on one line, as `loss = 5.625`"


def _text(data: bytes) -> str:
    return data.decode("utf-8-sig", "replace")


@dataclass(frozen=True)
class Answer:
    loss: float
    figures: dict[str, float]
    residuals: Floats | None = None
    """If the program has printed those, the loss is the sum of their squares."""


class Printed:
    """The lines that a program has printed on one stream. It keeps little of them, so they may go on without end."""

    def __init__(self) -> None:
        self.closing_lines = 0
        """The lines that are no figure. The first of them ends the answer of a program that keeps running."""
        self.ran_on = False
        """Whether any line has followed the first of those."""
        self._figures: dict[str, float] = {}
        self._marked: deque[str] = deque(maxlen=2)
        self._bare: deque[str] = deque(maxlen=2)
        self._last: deque[str] = deque(maxlen=LAST_LINES)
        self._residuals = PrintedResiduals()

    def __bool__(self) -> bool:
        return bool(self._last)

    @property
    def is_overlong(self) -> bool:
        """Whether there are more residuals than the limit."""
        return self._residuals.count > MAX_RESIDUALS

    def shortened(self, unfinished: bytes) -> bytes:
        """What to keep of a line that has not yet ended. Any residuals in it are taken at once."""
        if len(unfinished) > MAX_LINE_BYTES:
            end = max(map(unfinished.rfind, b" \t,")) + 1
            if self._residuals.take(_text(unfinished[:end] if end else unfinished), ends_line=False):
                return unfinished[end:] if end else b""
        return unfinished[: MAX_LINE_BYTES + 1]

    def add(self, data: bytes) -> None:
        if self._residuals.take(line := _text(data)):
            self._add_residuals(line.strip())
        elif line := line.strip():
            self._add_other(line if len(data) <= MAX_LINE_BYTES else f"{line[:MAX_LINE_BYTES]} ...")

    def _add_residuals(self, line: str) -> None:
        if line:
            self._last.append(line if len(line) <= SHOWN_RESIDUALS else f"{line[:SHOWN_RESIDUALS]} ...")
        if line or not self.closing_lines:
            self.ran_on = bool(self.closing_lines)
            self.closing_lines += 1

    def _add_other(self, line: str) -> None:
        self._last.append(line)
        self.ran_on = bool(self.closing_lines)
        named = _NAMED.fullmatch(line)
        if named and named[1].lower() == "loss":
            self._marked.append(named[2])
        elif named and (value := number_in(named[2])) is not None:
            if len(self._figures) < MAX_METRICS or named[1] in self._figures:
                self._figures[named[1]] = value
            return
        elif number_in(line) is not None:
            self._bare.append(line)
        self.closing_lines += 1

    def answer(self) -> Answer:
        """Raises ValueError, whose text goes on from the program's name."""
        if self._residuals.is_marked:
            if self._marked:
                raise ValueError("printed both `loss =` and `residuals =`; print only the residuals")
            residuals = self._residuals.row()
            return Answer(sum_of_squares(residuals), self._figures, residuals)
        candidates = [printable(text, 40) for text in self._marked or self._bare]
        if len(self._marked) > 1:
            raise ValueError(
                f"printed `loss =` more than once, with {' and '.join(candidates)}; {_HOW}, and only once"
            )
        if len(candidates) > 1:
            raise ValueError(
                f"printed two lines that could be the loss, {' and '.join(candidates)}; mark the right one, as in "
                f"`loss = {candidates[0]}`"
            )
        if not candidates and any(line.lower().startswith("residual") for line in self._last):
            raise ValueError("printed no residuals in the form `residuals = 0.12 -0.3`, and no loss")
        if not candidates:
            raise ValueError(f"printed {'no loss' if self else 'nothing'}; {_HOW}")
        if (loss := number_in((self._marked or self._bare)[0])) is None:
            raise ValueError(f"printed a loss of {candidates[0]!r}, which is no number; {_HOW}")
        return Answer(loss, self._figures)

    def ending(self, limit: int, folder: str) -> str:
        """The last lines as one, within `limit` bytes. Paths lose the `folder` that the program ran in."""
        lines = (printable(line.replace(folder, ""), limit - 3) for line in self._last)
        data = " | ".join(lines).encode()
        return data.decode() if len(data) <= limit else "..." + data[3 - limit :].decode(errors="ignore")
