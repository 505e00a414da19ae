"""Ends a program with all that it started; and, run as a script, does so for a parent that no longer can.

A worker may be killed at any moment, so it cannot be the only one to clean up. It writes the id of its running
program, or 0, to the script's standard input, which closes however the worker ends.
"""

from __future__ import annotations

import os
import signal
import sys
from contextlib import suppress

import psutil


def end(program: psutil.Process) -> None:
    """The program must lead a process group, where the system has them."""
    family = []
    with suppress(psutil.Error):
        family = [program, *program.children(recursive=True)]
    if sys.platform != "win32":
        # The group also holds those whose parent has gone.
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(program.pid, signal.SIGKILL)
    for process in family:
        with suppress(psutil.Error):
            process.kill()


def main() -> None:
    program = None
    for line in sys.stdin:
        program = None
        with suppress(psutil.Error):
            program = psutil.Process(int(line)) if int(line) else None
    if program:
        end(program)


if __name__ == "__main__":
    main()
