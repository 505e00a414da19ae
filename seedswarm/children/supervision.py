"""Makes sure that a child process ends. On Windows a job does that, and elsewhere this process's reaper."""

from __future__ import annotations

import atexit
import subprocess
import sys
import threading
from contextlib import suppress
from typing import Any

from seedswarm.children import reaper

# Keywords for `Popen`. A group of its own can be ended as a whole, and Ctrl-C does not reach it.
if sys.platform == "win32":
    import psutil

    from seedswarm.children.windows_job import CREATE_SUSPENDED, Job

    OPTIONS: dict[str, Any] = {"creationflags": subprocess.CREATE_NEW_PROCESS_GROUP | CREATE_SUSPENDED}
else:
    OPTIONS: dict[str, Any] = {"process_group": 0}


class Child:
    """Supervises a process that has just been started with OPTIONS. If it cannot, it kills it and raises OSError."""

    def __init__(self, pid: int) -> None:
        self._pid, self._ending = pid, threading.Lock()
        try:
            if sys.platform == "win32":
                self._job = Job(pid)
                psutil.Process(pid).resume()
            else:
                _reaper.watch(pid)
        except OSError:
            reaper.kill(pid)
            raise

    def end(self) -> None:
        """Kill the process and all that it started. Call this as soon as it has exited, too."""
        # Only once, since the system may then give its id to another.
        if not self._ending.acquire(blocking=False):
            return
        if sys.platform == "win32":
            self._job.close()
        else:
            reaper.kill(self._pid)
            _reaper.forget(self._pid)


class _Reaper:
    """Tells this process's reaper which children are running, and starts one whenever there is none."""

    def __init__(self) -> None:
        self._running: set[int] = set()
        self._process: subprocess.Popen[bytes] | None = None
        # The garbage collector may end a child at any point.
        self._lock = threading.RLock()
        atexit.register(self._close)

    def watch(self, pid: int) -> None:
        with self._lock:
            if self._process is None or self._process.poll() is not None:
                command, nowhere = [sys.executable, "-P", reaper.__file__], subprocess.DEVNULL
                self._process = subprocess.Popen(
                    command, bufsize=0, stdin=subprocess.PIPE, stdout=nowhere, **OPTIONS
                )
            self._running.add(pid)
            self._tell()

    def forget(self, pid: int) -> None:
        with self._lock:
            self._running.discard(pid)
            self._tell()

    def _tell(self) -> None:
        if self._process and self._process.stdin:
            with suppress(OSError, ValueError):
                self._process.stdin.write(" ".join(map(str, self._running.copy())).encode() + b"\n")

    def _close(self) -> None:
        if self._process and self._process.stdin:
            self._process.stdin.close()


_reaper = _Reaper()
