"""Asks another program a question of one line, with a time-out and without a shell."""

from __future__ import annotations

import logging
import os
import secrets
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

import psutil

from seedswarm.errors import UserError, printable
from seedswarm.objectives.builtin import reaper
from seedswarm.objectives.local import Named

if sys.platform == "win32":
    from seedswarm.util import jobs

# Only this much of a line is kept, and only the latest line, so that a program may print without end.
MAX_LINE_BYTES = 4096
# The time that a program's pipes have to drain.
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
    if found := shutil.which(first) if bare else _executable(here):
        return [str(Path(found).absolute()), *words[1:]]
    if not bare:
        cause = f"{str(here)!r} {'is not executable' if here.exists() else 'does not exist'}"
    else:
        advice = (
            f"write ./{first} for the file of that name" if here.is_file() else "install it, or give its path"
        )
        cause = f"{first!r} is not on the PATH; {advice}"
    raise UserError(f"program = {line.text!r:.200}: {cause}")


def _executable(path: Path) -> str | None:
    """The program at a path. On Windows its suffix says that it is one, and may be left out."""
    if sys.platform != "win32":
        return shutil.which(path)
    suffixes = os.environ.get("PATHEXT", ".exe").lower().split(";")
    names = (
        [str(path)]
        if path.suffix.lower() in suffixes
        else [f"{path}{suffix}" for suffix in suffixes if suffix]
    )
    return next(filter(os.path.isfile, names), None)


class _Runner:
    """Starts and stops a program's one process, and tells a reaper of it. On Windows, its job does that work."""

    def __init__(self, words: list[str], folder: Path) -> None:
        self._words, self._folder = words, folder
        self._reaper: subprocess.Popen[bytes] | None = None
        self.process: _Process | None = None

    def start(self) -> _Process:
        if sys.platform != "win32" and (self._reaper is None or self._reaper.poll() is not None):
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
        if self._reaper and self._reaper.stdin:
            with suppress(OSError):
                self._reaper.stdin.write(b"%d\n" % pid)


class _Output:
    """Follows a pipe on a thread, which is the only way to wait for one with a time-out on every system."""

    def __init__(self) -> None:
        reading, self.writing = os.pipe()
        self._last_line = secrets.token_hex().encode() + b"\n"
        self.latest, self.lines, self._closed = b"", 0, False
        self._changed = threading.Condition()
        threading.Thread(target=self._follow, args=(reading,), daemon=True).start()

    def finish(self) -> None:
        """Close the pipe after what it holds now. Left alone, it lasts as long as any process that inherited it."""
        os.write(self.writing, b"\n" + self._last_line)
        os.close(self.writing)

    def wait(self, seconds: float, lines: float = float("inf")) -> None:
        """Wait until the pipe closes, or has given this many lines that are not blank."""
        with self._changed:
            self._changed.wait_for(lambda: self._closed or self.lines >= lines, seconds)

    def shown(self) -> str:
        return repr(printable(self.latest.decode(errors="replace"), 120))

    def _follow(self, reading: int) -> None:
        with os.fdopen(reading, "rb") as pipe:
            fresh = True
            for piece in iter(partial(pipe.readline, MAX_LINE_BYTES), self._last_line):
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
        self._name, self._output, self._errors = Path(words[0]).name, _Output(), _Output()
        try:
            self._start(words, folder)
        except OSError as error:
            self._finish_output()
            raise ProgramError(f"{self._name} could not be started: {error.strerror}") from None
        assert self._child.stdin
        self._input = self._child.stdin
        self._asked, self._late, self._ending = 0, False, threading.Lock()
        self._watcher = threading.Thread(target=self._watch, daemon=True)
        self._watcher.start()

    def _start(self, words: list[str], folder: Path) -> None:
        output, errors, group = self._output.writing, self._errors.writing, dict(reaper.OWN_GROUP)
        if sys.platform == "win32":
            group["creationflags"] |= jobs.CREATE_SUSPENDED
        self._child: subprocess.Popen[bytes] = subprocess.Popen(
            words, cwd=folder, stdin=subprocess.PIPE, stdout=output, stderr=errors, **group
        )
        self.handle = psutil.Process(self._child.pid)
        if sys.platform == "win32":
            try:
                self._job = jobs.Job(self._child.pid)
            except OSError:
                self._child.kill()
                raise
            self.handle.resume()

    def _watch(self) -> None:
        """Once the program has exited, end what it leaves behind, and its output."""
        self._child.wait()
        self._end()
        self._finish_output()

    def _finish_output(self) -> None:
        self._output.finish()
        self._errors.finish()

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
        if not self._ending.acquire(blocking=False):
            return
        if sys.platform == "win32":
            self._job.close()
        else:
            reaper.end(self.handle)


def _ending(status: int) -> str:
    if status < 0:
        return f"was ended by signal {-status} ({signal.strsignal(-status)})"
    return f"exited with status {status}"
