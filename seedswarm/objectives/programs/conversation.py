"""Asks a running program a question within a time-out, and makes an answer or an error of what it prints."""

from __future__ import annotations

import logging
import math
import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Protocol

from seedswarm.core.limits import MAX_ERROR_BYTES
from seedswarm.objectives.programs.output import Answer, Printed
from seedswarm.objectives.programs.process import ProgramError
from seedswarm.objectives.programs.stream import Lines
from seedswarm.util.tab import IN_TAB, time_limit

# A program that is kept running, and whose first answer takes this long, may be holding it in a buffer.
SILENT_SECONDS = 15.0
FLUSHING = "it must read and flush line by line"

log = logging.getLogger("seedswarm")


class Running(Protocol):
    """A program that has been started: a process, or a WebAssembly guest. Texts go on from its `name`."""

    name: str

    @property
    def output(self) -> Lines: ...

    @property
    def errors(self) -> Lines: ...

    def run(self, question: str) -> str:
        """Give it its only line, which it need not read, and wait for its end. Returns what went wrong, if anything."""

    def send(self, question: str) -> None:
        """Give it one line of many."""

    def ending(self) -> str:
        """Wait for its end, and say how that came."""

    def kill(self) -> None:
        """End it, from any thread."""

    def close(self) -> None:
        """End it, and wait for the last of its output."""


def lateness(timeout: float) -> str:
    """The fault of a program that has run out of time."""
    return f"gave no answer within the time-out of {timeout:g} s, which objective.timeout sets"


class Conversation:
    """The one question to a program, or all those to one that keeps running."""

    def __init__(self, running: Running, folder: Path | None, keep_running: bool) -> None:
        """Errors leave the program's `folder` out of paths."""
        self.is_waiting = False
        """Whether it has answered, and waits for another question."""
        self._running, self._folder, self._keep_running = running, folder, keep_running
        self._is_new, self._late = True, False

    def ask(self, question: str, timeout: float) -> Answer:
        running, keep_running = self._running, self._keep_running
        is_first, self._is_new, self.is_waiting = self._is_new, False, False
        late = lateness(timeout) + (f"; {FLUSHING}" if keep_running and is_first else "")
        with time_limit(timeout, f"{running.name} {late}") if IN_TAB else self._timed(timeout, is_first):
            fault = self._converse(question, timeout, is_first) if keep_running else running.run(question)
        if self._late:
            fault = late
        if fault:
            running.close()
        printed = running.output.take()
        if not fault or printed.is_overlong:
            try:
                answer = printed.answer()
            except ValueError as error:
                fault = str(error)
                running.close()
            else:
                self.is_waiting = keep_running
                # Residuals are checked later, like any objective's.
                if math.isfinite(answer.loss) or answer.residuals is not None:
                    running.errors.take()
                    return answer
                fault = f"gave a loss of {answer.loss}"
        raise ProgramError(self._with_output(f"{running.name} {fault}", printed, running.errors.take()))

    @contextmanager
    def _timed(self, timeout: float, is_first: bool) -> Iterator[None]:
        """End the program if the block takes too long. That also frees a write that it never reads."""
        timers = [threading.Timer(timeout, self._expire)]
        if self._keep_running and is_first and timeout > SILENT_SECONDS:
            silence = f"{self._running.name} has not answered in {SILENT_SECONDS:g} s"
            waiting = f"{silence}; unless it is that slow, {FLUSHING}"
            timers.append(threading.Timer(SILENT_SECONDS, log.warning, ["%s", waiting]))
        for timer in timers:
            timer.daemon = True
            timer.start()
        try:
            yield
        finally:
            for timer in timers:
                timer.cancel()
                # One that has just expired must not kill the next question's guest.
                timer.join()

    def _with_output(self, fault: str, printed: Printed, errors: Printed) -> str:
        """Add the ends of both streams to a fault. Standard error has the first call on the room."""
        lead = "; its output ended: "
        room = MAX_ERROR_BYTES - len(fault.encode()) - 2 * len(lead)
        folder = f"{self._folder}{os.sep}" if self._folder else ""
        said = errors.ending(room * 2 // 3 if printed else room, folder)
        shown = printed.ending(room - len(said.encode()), folder)
        return fault + (f"; its errors ended: {said}" if said else "") + (lead + shown if shown else "")

    def _converse(self, question: str, timeout: float, is_first: bool) -> str:
        """Ask a program that keeps running, and return what went wrong, if anything.

        A line after the loss is a fault, since it would be taken for a part of the next answer.
        """
        output = self._running.output
        if is_first or not output.printed:
            self._running.send(question)
            output.wait(timeout, for_answer=True)
            if not output.printed.closing_lines:
                return f"{self._running.ending()} before it answered"
            if not output.printed.ran_on:
                return ""
        return (
            "printed more than one line for an evaluation, apart from `name = 1.5` lines before its loss or "
            "its one line of residuals; print other text to standard error"
        )

    def _expire(self) -> None:
        self._late = True
        self._running.kill()
