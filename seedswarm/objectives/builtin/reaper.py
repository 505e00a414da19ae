"""Kills a program and all that it started. Run as a script, it does so once its parent has ended.

A worker may be killed at any moment, so it cannot be the only one to clean up. It writes the id of its running
program, or 0, to the script's standard input, which closes however the worker ends.
"""

from __future__ import annotations

import os
import signal
import subprocess
import sys
from contextlib import suppress
from typing import Any

import psutil

# Keywords for `Popen`. A group of its own can be ended as a whole, and Ctrl-C does not reach it.
if sys.platform == "win32":
    OWN_GROUP: dict[str, Any] = {"creationflags": subprocess.CREATE_NEW_PROCESS_GROUP}
else:
    OWN_GROUP: dict[str, Any] = {"process_group": 0}


def end(program: psutil.Process) -> None:
    """Kill a process that was started in its OWN_GROUP, and all that it started. It may be this one, or dead."""
    family = [program]
    with suppress(psutil.Error):
        family += program.children(recursive=True)
    for process in sorted(family, key=lambda process: process.pid == os.getpid()):
        if sys.platform != "win32":
            # A group that it leads also holds those whose parent has gone.
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(process.pid, signal.SIGKILL)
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
