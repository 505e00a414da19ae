"""Asks another program a question of one line, in a private folder, with a time-out and without a shell."""

from __future__ import annotations

import errno
import logging
import math
import os
import re
import secrets
import signal
import subprocess
import threading
import weakref
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO

from seedswarm.children.supervision import OPTIONS, Child
from seedswarm.core.errors import UserError, printable
from seedswarm.core.limits import MAX_ERROR_BYTES
from seedswarm.objectives.programs.model_files import ModelFiles
from seedswarm.objectives.programs.output import Answer, Printed
from seedswarm.objectives.programs.private_folder import PrivateFolder

# The time that a program's pipes have to drain.
GRACE_SECONDS = 2.0
# A program that is kept running, and whose first answer takes this long, may be holding it in a buffer.
SILENT_SECONDS = 15.0
FLUSHING = "it must read and flush line by line"

log = logging.getLogger("seedswarm")


class ProgramError(UserError):
    """One question got no usable answer."""


class Program:
    """A program that answers a line with a loss. It is started for each question, or else kept running."""

    def __init__(self, model: ModelFiles, keep_running: bool) -> None:
        self._model, self._keep_running = model, keep_running
        self._folder = PrivateFolder(model.copied, model.folders, model.folder)
        self._process: _Process | None = None

    def ask(self, question: str, timeout: float) -> Answer:
        try:
            return (self._process or self._start(self._folder)).ask(question, self._keep_running, timeout)
        finally:
            if not (self._process and self._process.is_waiting):
                self._stop()
                self._folder.clear()

    def try_in(self, folder: PrivateFolder, question: str, timeout: float) -> Answer | None:
        """Ask once in another folder, and leave that as it then is. Returns None for a failure."""
        self._stop()
        try:
            return self._start(folder).ask(question, self._keep_running, timeout)
        except ProgramError:
            return None
        finally:
            self._stop()

    def _start(self, folder: PrivateFolder) -> _Process:
        try:
            path = folder.take()
        except OSError as error:
            raise UserError(
                f"cannot copy the program's files to a temporary folder: {error.strerror}; TMPDIR chooses its place"
            ) from None
        self._process = _Process(self._model.words(path), path, _environment(path, folder.temporary))
        self._close = weakref.finalize(self, self._process.close)
        return self._process

    def _stop(self) -> None:
        if self._process:
            self._close()
            self._process = None


def _environment(folder: Path, temporary: Path) -> dict[str, str]:
    """This process's environment, with a decimal point in numbers and a private place for temporary files."""
    env = dict(os.environ)
    # LC_ALL would overrule LC_NUMERIC. As LANG, it still holds for all else.
    if everything := env.get("LC_ALL"):
        env = {name: value for name, value in env.items() if not name.startswith("LC_")}
        env["LANG"] = everything
    env |= {"LC_NUMERIC": "C", "PWD": str(folder)}
    return env | dict.fromkeys(("TMPDIR", "TEMP", "TMP"), str(temporary))


class _Output:
    """Follows a pipe on a thread, which is the only way to wait for one with a time-out on every system."""

    def __init__(self) -> None:
        reading, self.writing = os.pipe()
        self._last_line = secrets.token_hex().encode()
        self.printed, self._closed, self._ends_in_return = Printed(), False, False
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

    def take(self) -> Printed:
        """Return what has been printed so far, and begin anew."""
        with self._changed:
            printed, self.printed = self.printed, Printed()
        return printed

    def _read(self, pipe: BinaryIO) -> bytes:
        """Read what the pipe holds. Windows' line ends become one character, even if they come in two reads."""
        data = pipe.read(1 << 16)
        follows_return, self._ends_in_return = self._ends_in_return, data.endswith(b"\r")
        return (data.removeprefix(b"\n") if follows_return else data).replace(b"\r\n", b"\n")

    def _follow(self, reading: int) -> None:
        unfinished = b""
        with os.fdopen(reading, "rb", buffering=0) as pipe:
            while not self._closed:
                # A progress bar ends its lines with a carriage return alone.
                *lines, unfinished = re.split(rb"[\r\n]", unfinished + self._read(pipe))
                with self._changed:
                    for line in lines:
                        if line == self._last_line:
                            self._closed = True
                            break
                        self.printed.add(line)
                    unfinished, is_overlong = self.printed.shortened(unfinished), self.printed.is_overlong
                    self._changed.notify()
                if is_overlong:
                    self.on_overlong()


class _Process:
    def __init__(self, words: list[str], folder: Path, env: dict[str, str]) -> None:
        self.is_waiting = False
        """Whether it has answered, and waits for another question."""
        self._folder = folder
        self._name, self._output, self._errors = Path(words[0]).name, _Output(), _Output()
        output, errors = self._output.writing, self._errors.writing
        try:
            self._child: subprocess.Popen[bytes] = subprocess.Popen(
                words, cwd=folder, env=env, stdin=subprocess.PIPE, stdout=output, stderr=errors, **OPTIONS
            )
            self._end = self._output.on_overlong = Child(self._child.pid).end
        except OSError as error:
            self._finish_output()
            cause = _why_not(Path(words[0]), error)
            raise ProgramError(f"{self._name} could not be started: {cause}") from None
        assert self._child.stdin
        self._input = self._child.stdin
        self._is_new, self._late = True, False
        self._watcher = threading.Thread(target=self._watch, daemon=True)
        self._watcher.start()

    def _watch(self) -> None:
        """Once the program has exited, end what it leaves behind, and its output."""
        self._child.wait()
        self._end()
        self._finish_output()

    def _finish_output(self) -> None:
        self._output.finish()
        self._errors.finish()

    def ask(self, question: str, keep_running: bool, timeout: float) -> Answer:
        is_first, self._is_new, self.is_waiting = self._is_new, False, False
        # Ending the program also frees a write that it never reads.
        timers = [threading.Timer(timeout, self._expire)]
        if keep_running and is_first and timeout > SILENT_SECONDS:
            waiting = (
                f"{self._name} has not answered in {SILENT_SECONDS:g} s; unless it is that slow, {FLUSHING}"
            )
            timers.append(threading.Timer(SILENT_SECONDS, log.warning, ["%s", waiting]))
        for timer in timers:
            timer.daemon = True
            timer.start()
        try:
            fault = self._converse(question, timeout, is_first) if keep_running else self._run(question)
        finally:
            for timer in timers:
                timer.cancel()
        if self._late:
            hint = f"; {FLUSHING}" if keep_running and is_first else ""
            fault = f"gave no answer within the time-out of {timeout:g} s, which objective.timeout sets{hint}"
        if fault:
            self.close()
        printed = self._output.take()
        if not fault or printed.is_overlong:
            try:
                answer = printed.answer()
            except ValueError as error:
                fault = str(error)
                self.close()
            else:
                self.is_waiting = keep_running
                # Residuals are checked later, like any objective's.
                if math.isfinite(answer.loss) or answer.residuals is not None:
                    self._errors.take()
                    return answer
                fault = f"gave a loss of {answer.loss}"
        raise ProgramError(self._with_output(f"{self._name} {fault}", printed, self._errors.take()))

    def _with_output(self, fault: str, printed: Printed, errors: Printed) -> str:
        """Add the ends of both streams to a fault. Standard error has the first call on the room."""
        lead = "; its output ended: "
        room, folder = MAX_ERROR_BYTES - len(fault.encode()) - 2 * len(lead), f"{self._folder}{os.sep}"
        said = errors.ending(room * 2 // 3 if printed else room, folder)
        shown = printed.ending(room - len(said.encode()), folder)
        return fault + (f"; its errors ended: {said}" if said else "") + (lead + shown if shown else "")

    def close(self) -> None:
        self._end()
        # The garbage collector may close a program from any thread.
        if threading.current_thread() is not self._watcher:
            self._watcher.join()
        with suppress(OSError):
            self._input.close()
        self._output.wait(GRACE_SECONDS)
        self._errors.wait(GRACE_SECONDS)

    def _run(self, question: str) -> str:
        """Ask once and wait for the exit. Returns what went wrong, if anything. A program need not read its input."""
        with suppress(OSError), self._input:
            self._input.write(question.encode() + b"\n")
        status = self._child.wait()
        self.close()
        return _ending(status) if status else ""

    def _converse(self, question: str, timeout: float, is_first: bool) -> str:
        """Ask a program that keeps running, and return what went wrong, if anything.

        A line after the loss is a fault, since it would be taken for a part of the next answer.
        """
        output = self._output
        if is_first or not output.printed:
            with suppress(OSError):
                self._input.write(question.encode() + b"\n")
                self._input.flush()
            output.wait(timeout, for_answer=True)
            if not output.printed.closing_lines:
                return f"{_ending(self._child.wait())} before it answered"
            if not output.printed.ran_on:
                return ""
        return (
            "printed more than one line for an evaluation, apart from `name = 1.5` lines before its loss or "
            "its one line of residuals; print other text to standard error"
        )

    def _expire(self) -> None:
        self._late = True
        self._end()


def _why_not(program: Path, error: OSError) -> str:
    """Why a program would not start. The system blames a script for what is wrong with its first line."""
    first = b""
    with suppress(OSError), program.open("rb") as file:
        first = file.readline(200)
    if error.errno == errno.ENOENT and first.startswith(b"#!"):
        return f"its first line names {printable(first[2:].decode(errors='replace'), 200)}, which is not installed"
    if error.errno == errno.ENOEXEC:
        return "it is built for another system, or is a script that lacks a first line such as #!/bin/sh"
    if error.errno == errno.EACCES:
        return f"{error.strerror}; if programs may not run in the temporary folder, set TMPDIR to another"
    return error.strerror or str(error)


def _ending(status: int) -> str:
    if status < 0:
        return f"was ended by signal {-status} ({signal.strsignal(-status)})"
    return f"exited with status {status}"
