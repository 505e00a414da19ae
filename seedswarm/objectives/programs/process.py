"""Runs a program as a supervised child process, with pipes for its input and its output."""

from __future__ import annotations

import errno
import signal
import subprocess
import threading
from contextlib import suppress
from pathlib import Path

from seedswarm.children.supervision import OPTIONS, Child
from seedswarm.core.errors import UserError, printable
from seedswarm.objectives.programs.stream import Stream

# The time that a program's pipes have to drain.
GRACE_SECONDS = 2.0


class ProgramError(UserError):
    """One question got no usable answer."""


class Process:
    """A child process, as a conversation's `Running` program."""

    def __init__(
        self, words: list[str], folder: Path | None = None, env: dict[str, str] | None = None
    ) -> None:
        self.name, self.output, self.errors = Path(words[0]).name, Stream(), Stream()
        self.has_ended = False
        output, errors = self.output.writing, self.errors.writing
        try:
            self._child: subprocess.Popen[bytes] = subprocess.Popen(
                words, cwd=folder, env=env, stdin=subprocess.PIPE, stdout=output, stderr=errors, **OPTIONS
            )
            self._end = Child(self._child.pid).end
        except OSError as error:
            self._finish_output()
            cause = _why_not(Path(words[0]), error)
            raise ProgramError(f"{self.name} could not be started: {cause}") from None
        assert self._child.stdin
        self._input, self.output.on_overlong = self._child.stdin, self.kill
        self._watcher = threading.Thread(target=self._watch, daemon=True)
        self._watcher.start()

    def _watch(self) -> None:
        """Once the program has exited, end what it leaves behind, and its output."""
        self._child.wait()
        self.kill()
        self._finish_output()

    def _finish_output(self) -> None:
        self.output.finish()
        self.errors.finish()

    def run(self, question: str) -> str:
        with suppress(OSError), self._input:
            self._input.write(question.encode() + b"\n")
        status = self._child.wait()
        self.close()
        return _ending(status) if status else ""

    def send(self, question: str) -> None:
        self.write(question.encode() + b"\n")

    def write(self, data: bytes) -> None:
        with suppress(OSError):
            self._input.write(data)
            self._input.flush()

    def ending(self) -> str:
        return _ending(self._child.wait())

    def kill(self) -> None:
        self.has_ended = True
        self._end()

    def close(self) -> None:
        self.kill()
        # The garbage collector may close a program from any thread.
        if threading.current_thread() is not self._watcher:
            self._watcher.join()
        with suppress(OSError):
            self._input.close()
        self.output.wait(GRACE_SECONDS)
        self.errors.wait(GRACE_SECONDS)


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
