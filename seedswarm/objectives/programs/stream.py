"""Follows one output stream of a program, while it is printed."""

from __future__ import annotations

import os
import re
import secrets
import threading
from collections import deque
from collections.abc import Callable

from seedswarm.objectives.programs.output import Printed


class Lines:
    """Cuts a stream's bytes into lines, as they are added."""

    def __init__(self) -> None:
        self.printed = Printed()
        self._unfinished, self._ends_in_return = b"", False

    def add(self, data: bytes) -> None:
        # Windows' line ends become one character, even if they come in two parts.
        follows_return, self._ends_in_return = self._ends_in_return, data.endswith(b"\r")
        data = (data.removeprefix(b"\n") if follows_return else data).replace(b"\r\n", b"\n")
        # A progress bar ends its lines with a carriage return alone.
        *lines, unfinished = re.split(rb"[\r\n]", self._unfinished + data)
        for line in lines:
            self._add_line(line)
        self._unfinished = self.printed.shortened(unfinished)

    def end_line(self) -> None:
        """Take in the last line of a program that has ended, which may lack a line end."""
        self.add(b"\n")

    def wait(self, seconds: float, for_answer: bool = False) -> None:
        """Wait for more, if another thread is adding it."""

    def take(self) -> Printed:
        """Return what has been printed so far, and begin anew."""
        printed, self.printed = self.printed, Printed()
        return printed

    def _add_line(self, line: bytes) -> None:
        self.printed.add(line)


class Stream(Lines):
    """Follows a pipe on a thread, which is the only way to wait for one with a time-out on every system."""

    def __init__(self) -> None:
        super().__init__()
        reading, self.writing = os.pipe()
        self.mark = secrets.token_hex()
        """A line that begins with this is a note from whatever runs the program, and not the program's."""
        self._notes: deque[str] = deque()
        self._mark, self._last_line = self.mark.encode(), secrets.token_hex().encode()
        self._closed = False
        self.on_overlong: Callable[[], object] = lambda: None
        self._changed = threading.Condition()
        threading.Thread(target=self._follow, args=(reading,), daemon=True).start()

    def finish(self) -> None:
        """Close the pipe after what it holds now. Left alone, it lasts as long as any process that inherited it."""
        os.write(self.writing, b"\n" + self._last_line + b"\n")
        os.close(self.writing)

    def wait(self, seconds: float, for_answer: bool = False) -> None:
        """Wait until the pipe closes or, `for_answer`, has given a line that ends one."""
        with self._changed:
            self._changed.wait_for(
                lambda: self._closed or (for_answer and self.printed.closing_lines), seconds
            )

    def next_note(self, seconds: float | None = None) -> str | None:
        """Wait for the text after a `mark`. Returns None if the pipe closes first, or the time passes."""
        with self._changed:
            self._changed.wait_for(lambda: self._closed or self._notes, seconds)
            return self._notes.popleft() if self._notes else None

    def take(self) -> Printed:
        with self._changed:
            return super().take()

    def _add_line(self, line: bytes) -> None:
        if self._closed or line == self._last_line:
            self._closed = True
        elif line.startswith(self._mark):
            self._notes.append(line.removeprefix(self._mark).decode(errors="replace"))
        else:
            super()._add_line(line)

    def _follow(self, reading: int) -> None:
        with os.fdopen(reading, "rb", buffering=0) as pipe:
            while not self._closed:
                data = pipe.read(1 << 16)
                with self._changed:
                    self.add(data)
                    if self.printed.is_overlong:
                        self.on_overlong()
                    self._changed.notify()
