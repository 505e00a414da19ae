"""Logs what a supervised node prints, without letting a talkative objective bury the owner's own lines."""

from __future__ import annotations

import logging
import math
from collections import deque
from contextlib import suppress
from pathlib import Path

from seedswarm.core.errors import printable, without_controls

log = logging.getLogger("seedswarm")

# The log takes so many printed lines, which leaves an invite on the screen, and more after so long a silence.
LOGGED_LINES, SILENT_SECONDS = 12, 60.0
# The rest goes to this file in the node's folder, which begins anew at this size.
FILE, MAX_FILE_BYTES = "output.txt", 10_000_000
# If the node ends badly, the log gets so many of the last lines, which is enough for a traceback.
LAST_LINES = 50
LINE_BYTES = 400


class Output:
    """One child's output. Its own warnings are all logged."""

    def __init__(self, name: str, folder: Path) -> None:
        self._name, self._file = name, folder / FILE
        self._room, self._printed_at, self._is_diverted = LOGGED_LINES, -math.inf, False
        self._unlogged: deque[str] = deque(maxlen=LAST_LINES)

    def warn(self, text: str) -> None:
        self._log(text.splitlines())

    def printed(self, text: str, now: float) -> None:
        if now - self._printed_at > SILENT_SECONDS:
            self._room = LOGGED_LINES
        lines, self._printed_at = text.splitlines(), now
        logged, rest = lines[: self._room], lines[self._room :]
        self._room -= len(logged)
        self._log(logged)
        if rest:
            self._divert(rest)

    def show_last(self) -> None:
        self._log(list(self._unlogged))
        self._unlogged.clear()

    def _divert(self, lines: list[str]) -> None:
        if not self._is_diverted:
            self._is_diverted = True
            log.info("%s prints a lot, so the rest of that goes to %s", self._name, self._file)
        self._unlogged.extend(lines)
        with suppress(OSError):
            is_full = self._file.exists() and self._file.stat().st_size > MAX_FILE_BYTES
            with self._file.open("w" if is_full else "a", encoding="utf-8") as file:
                print(without_controls("\n".join(lines)), file=file)

    def _log(self, lines: list[str]) -> None:
        for line in lines:
            log.info("%s: %s", self._name, printable(line, LINE_BYTES))
