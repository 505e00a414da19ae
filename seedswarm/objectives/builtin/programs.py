"""Asks another program a question of one line, with a time-out and without a shell."""

from __future__ import annotations

import logging
import shlex
import shutil
import signal
import subprocess
import sys
import threading
import weakref
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import IO

import psutil

from seedswarm.errors import UserError, printable
from seedswarm.objectives.builtin import reaper
from seedswarm.objectives.local import Named

# Only this much of a line is kept, and only the latest line, so that a program may print without end.
MAX_LINE_BYTES = 4096
# The time that a program has to finish ending, and its pipes to drain.
GRACE_SECONDS = 2.0
# A program that is kept running, and whose first answer takes this long, may be holding it in a buffer.
SILENT_SECONDS, FLUSHING = 60.0, "it must read and flush line by line"

log = logging.getLogger("seedswarm")


class ProgramError(UserError):
    """One question got no answer. The next one starts the program afresh."""


def split(text: str) -> list[str]:
    """Split a command line into words, which quotes may group. A backslash is plain text, for Windows paths."""
    words = shlex.shlex(text, posix=True)
    words.whitespace_split, words.escape, words.commenters = True, "", ""
    return list(words)


class Program:
    """A program that answers a line with a number. It is started for each question, or else kept running."""

    def __init__(self, line: Named, keep_running: bool) -> None:
        self._runner = _Runner(_locate(line), line.folder)
        self._keep_running = keep_running
        weakref.finalize(self, self._runner.close)

    def ask(self, question: str, timeout: float) -> float:
        runner = self._runner
        try:
            process = runner.process or runner.start()
            answer = process.ask(question, self._keep_running, timeout)
        except BaseException:
            runner.stop()
            raise
        if not self._keep_running:
            runner.stop()
        return answer


def _locate(line: Named) -> list[str]:
    try:
        words = split(line.text)
    except ValueError:
        raise UserError(f"program = {line.text!r:.200} has a quote that is never closed") from None
    if not words:
        raise UserError("program is empty; give a command line")
    first, here = words[0], Named(words[0], line.folder).path()
    bare = Path(first).name == first
    if found := shutil.which(first if bare else here):
        return [str(Path(found).absolute()), *words[1:]]
    if not bare:
        cause = f"{str(here)!r} {'is not executable' if here.exists() else 'does not exist'}"
    else:
        advice = (
            f"write ./{first} for the file of that name" if here.is_file() else "install it, or give its path"
        )
        cause = f"{first!r} is not on the PATH; {advice}"
    raise UserError(f"program = {line.text!r:.200}: {cause}")


class _Runner:
    """Starts and stops a program's one process, and tells a reaper of it."""

    def __init__(self, words: list[str], folder: Path) -> None:
        self._words, self._folder = words, folder
        self._reaper: subprocess.Popen[bytes] | None = None
        self.process: _Process | None = None

    def start(self) -> _Process:
        if self._reaper is None or self._reaper.poll() is not None:
            script = [sys.executable, "-P", reaper.__file__]
            self._reaper = subprocess.Popen(script, bufsize=0, stdin=subprocess.PIPE, **reaper.OWN_GROUP)
        self.process = _Process(self._words, self._folder)
        self._tell_reaper(self.process.handle.pid)
        return self.process

    def stop(self) -> None:
        if self.process:
            self.process.close()
            self.process = None
            self._tell_reaper(0)

    def close(self) -> None:
        self.stop()
        if self._reaper:
            self._reaper.communicate()

    def _tell_reaper(self, pid: int) -> None:
        assert self._reaper and self._reaper.stdin
        with suppress(OSError):
            self._reaper.stdin.write(b"%d\n" % pid)


class _Output:
    """Follows a pipe on a thread, which is the only way to wait for one with a time-out on every system."""

    def __init__(self, pipe: IO[bytes]) -> None:
        self.latest, self.lines, self._closed = b"", 0, False
        self._changed = threading.Condition()
        threading.Thread(target=self._follow, args=(pipe,), daemon=True).start()

    def wait(self, seconds: float, lines: float = float("inf")) -> None:
        """Wait until the pipe closes, or has given this many lines that are not blank."""
        with self._changed:
            self._changed.wait_for(lambda: self._closed or self.lines >= lines, seconds)

    def shown(self) -> str:
        return repr(printable(self.latest.decode(errors="replace"), 120))

    def _follow(self, pipe: IO[bytes]) -> None:
        with pipe:
            fresh = True
            for piece in iter(partial(pipe.readline, MAX_LINE_BYTES), b""):
                if fresh and piece.strip():
                    with self._changed:
                        self.latest, self.lines = piece, self.lines + 1
                        self._changed.notify()
                fresh = piece.endswith(b"\n")
        with self._changed:
            self._closed = True
            self._changed.notify()


class _Process:
    def __init__(self, words: list[str], folder: Path) -> None:
        self._name, pipe = Path(words[0]).name, subprocess.PIPE
        try:
            self._child = subprocess.Popen(
                words, cwd=folder, stdin=pipe, stdout=pipe, stderr=pipe, **reaper.OWN_GROUP
            )
        except OSError as error:
            raise ProgramError(f"{self._name} could not be started: {error.strerror}") from None
        assert self._child.stdin and self._child.stdout and self._child.stderr
        self.handle = psutil.Process(self._child.pid)
        self._input = self._child.stdin
        self._output, self._errors = _Output(self._child.stdout), _Output(self._child.stderr)
        self._asked = 0
        self._ended = self._late = False

    def ask(self, question: str, keep_running: bool, timeout: float) -> float:
        # Ending the program also frees a write that it never reads.
        timers = [threading.Timer(timeout, self._expire)]
        if keep_running and not self._asked and timeout > SILENT_SECONDS:
            waiting = (
                f"{self._name} has not answered in {SILENT_SECONDS:g} s; unless it is that slow, {FLUSHING}"
            )
            timers.append(threading.Timer(SILENT_SECONDS, log.warning, ["%s", waiting]))
        for timer in timers:
            timer.daemon = True
            timer.start()
        try:
            fault = self._converse(question, timeout) if keep_running else self._run(question)
        finally:
            for timer in timers:
                timer.cancel()
        if self._late:
            hint = f"; {FLUSHING}" if keep_running and self._asked == 1 else ""
            fault = f"gave no answer within the time-out of {timeout:g} s, which objective.timeout sets{hint}"
        if not fault:
            with suppress(ValueError):
                return float(self._output.latest)
            fault = f"printed {self._output.shown()} where a number should be"
        self.close()
        said = f"; its last message was {self._errors.shown()}" if self._errors.lines else ""
        raise ProgramError(f"{self._name} {fault}{said}")

    def close(self) -> None:
        self._end()
        self._child.wait()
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
        return _ending(status) if status else "" if self._output.lines else "printed nothing"

    def _converse(self, question: str, timeout: float) -> str:
        """Ask a program that keeps running, and return what went wrong, if anything.

        A line too many is a fault, since it would be taken for the next answer.
        """
        if self._output.lines == self._asked:
            self._asked += 1
            with suppress(OSError):
                self._input.write(question.encode() + b"\n")
                self._input.flush()
            self._output.wait(timeout, self._asked)
            if self._output.lines == self._asked:
                return ""
        if self._output.lines > self._asked:
            return "printed more than one line for an evaluation; print other text to standard error"
        return f"{_ending(self._child.wait())} before it answered"

    def _expire(self) -> None:
        self._late = True
        self._end()

    def _end(self) -> None:
        # Only once, since the system may then give its id to another.
        if not self._ended:
            self._ended = True
            reaper.end(self.handle)


def _ending(status: int) -> str:
    if status < 0:
        return f"was ended by signal {-status} ({signal.strsignal(-status)})"
    return f"exited with status {status}"
