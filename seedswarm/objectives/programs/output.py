"""Reads what a program prints for one evaluation: its loss, figures for the report, and its last lines."""

from __future__ import annotations

import re
from collections import deque
from dataclasses import dataclass

from seedswarm.core.errors import printable
from seedswarm.core.limits import MAX_METRICS, MAX_NAME_BYTES

LAST_LINES = 12
# Fortran writes D for E, and leaves the letter out before an exponent of three digits.
_NUMBER = re.compile(
    r"(?P<digits>[+-]?(?:\d+\.?\d*|\.\d+))(?:[ed](?P<power>[+-]?\d+)|(?P<long>[+-]\d{3}))?"
    r"|(?P<word>[+-]?(?:nan|inf|infinity))",
    re.IGNORECASE | re.ASCII,
)
_NAMED = re.compile(rf"([^\W\d][\w.]{{0,{MAX_NAME_BYTES - 1}}})\s*=\s*(.*)")
_HOW = "print the loss on one line, as `loss = 5.625`"


def number_in(text: str) -> float | None:
    """The number that a text is, as C, Python or Fortran print one."""
    if not (match := _NUMBER.fullmatch(text)) or (match["long"] and "." not in match["digits"]):
        return None
    return float(match["word"] or f"{match['digits']}e{match['power'] or match['long'] or 0}")


@dataclass(frozen=True)
class Answer:
    loss: float
    figures: dict[str, float]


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

    def __bool__(self) -> bool:
        return bool(self._last)

    def add(self, line: str) -> None:
        if not (line := line.strip()):
            return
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
