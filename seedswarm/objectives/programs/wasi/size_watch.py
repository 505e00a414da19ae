"""Measures what a guest has written, while it runs. The runtime has no limit on that."""

from __future__ import annotations

import os
import stat
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from seedswarm.util.disk_quota import DiskQuota

# A guest's folder is measured this often,
WATCH_SECONDS = 0.1
# or less often, so that measuring takes at most this share of the time.
WATCH_SHARE = 0.1
# The host may have so many files open, so that it can measure them all.
OPEN_FILES = 1024


def limit_open_files() -> None:
    if sys.platform != "win32":
        import resource

        _, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        most = OPEN_FILES if hard == resource.RLIM_INFINITY else min(OPEN_FILES, hard)
        resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))


@contextmanager
def watching(folder: Path, most_bytes: int, on_breach: Callable[[str], object]) -> Iterator[None]:
    """Call `on_breach`, from any thread, if the folder grows too large during the block or by its end."""
    quota, done = DiskQuota(folder, most_bytes), threading.Event()

    def watch() -> None:
        pause = WATCH_SECONDS
        while not done.wait(pause):
            began = time.monotonic()
            if breach := quota.breach(_deleted_sizes()):
                on_breach(breach)
            pause = max(WATCH_SECONDS, (time.monotonic() - began) / WATCH_SHARE)

    watcher = threading.Thread(target=watch, daemon=True)
    watcher.start()
    try:
        yield
    finally:
        done.set()
        watcher.join()
    if breach := quota.breach():
        on_breach(breach)


def _deleted_sizes() -> list[int]:
    """The sizes of the files that are open here and in no folder. Windows has no list of those."""
    sizes = []
    for descriptor in range(0 if sys.platform == "win32" else OPEN_FILES):
        with suppress(OSError):
            found = os.fstat(descriptor)
            if stat.S_ISREG(found.st_mode) and not found.st_nlink:
                sizes.append(found.st_size)
    return sizes
