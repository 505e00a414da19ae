"""Temporary folders that do not outlast their process for long, even if that is killed.

A folder's process holds a lock on a file beside it. So any other process can tell that a folder is abandoned.
"""

from __future__ import annotations

import os
import secrets
import shutil
import stat
import subprocess
import sys
import tempfile
import weakref
from contextlib import suppress
from pathlib import Path

import filelock

PREFIX = "seedswarm-work-"


class Folder:
    """A new folder in the system's temporary one. It goes at `close`, or when this object or the process does."""

    def __init__(self) -> None:
        sweep()
        self.path = Path(tempfile.gettempdir()).resolve() / f"{PREFIX}{secrets.token_hex(6)}"
        lock = _lock_of(self.path)
        lock.acquire()
        self.close = weakref.finalize(self, _release, self.path, lock, os.getpid())
        self.path.mkdir(0o700)


def sweep() -> None:
    """Remove this user's folders whose processes have ended."""
    for path in Path(tempfile.gettempdir()).glob(f"{PREFIX}*"):
        # A lock that is held raises an OSError too.
        with suppress(OSError):
            found = path.lstat()
            if stat.S_ISDIR(found.st_mode) and (sys.platform == "win32" or found.st_uid == os.getuid()):
                (lock := _lock_of(path)).acquire(timeout=0)
                _release(path, lock, os.getpid())


def remove(folder: Path) -> None:
    """Remove a folder as far as that can be done, even where a program has made parts of it read-only."""
    try:
        shutil.rmtree(folder, ignore_errors=True)
        if os.path.lexists(folder):
            _allow_all(folder)
            shutil.rmtree(folder, ignore_errors=True)
    except RecursionError:
        # Folders can be nested deeper than Python can follow.
        for words in (["chmod", "-Rf", "u+rwx"], ["rm", "-rf"]):
            with suppress(OSError):
                subprocess.run([*words, folder], stderr=subprocess.DEVNULL)


def _allow_all(path: Path) -> None:
    with suppress(OSError):
        found = path.lstat()
        # A file may be a hard link to one elsewhere, and only Windows needs it writable.
        if stat.S_ISDIR(found.st_mode) or (sys.platform == "win32" and stat.S_ISREG(found.st_mode)):
            path.chmod(0o700)
            for child in path.iterdir():
                _allow_all(child)


def _lock_of(folder: Path) -> filelock.BaseFileLock:
    return filelock.FileLock(folder.with_suffix(".lock"), thread_local=False)


def _release(folder: Path, lock: filelock.BaseFileLock, owner: int) -> None:
    # A forked child inherits the object, but not the folder.
    if os.getpid() == owner:
        remove(folder)
        lock.release()
        with suppress(OSError):
            Path(lock.lock_file).unlink()
