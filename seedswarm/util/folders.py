"""Locks a run's or a node's folder, so that one process at a time works in it."""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import filelock
import platformdirs

from seedswarm.core.errors import UserError
from seedswarm.util import disks
from seedswarm.util.files import contents

RUN_KEY, NODE_KEY, OWNER_KEY = "run.key", "node.key", "owner.key"
_LOCK = "lock"


class InUseError(UserError):
    """Another process holds the folder's lock."""


def is_own(folder: Path) -> bool:
    """Whether a folder holds one of seedswarm's secret keys."""
    return any(os.path.lexists(folder / key) for key in (RUN_KEY, NODE_KEY, OWNER_KEY))


def home() -> Path:
    """This user's own folder, for what belongs to no one run."""
    return platformdirs.user_data_path("seedswarm", appauthor=False)


@contextmanager
def claimed(folder: Path, key_file: str, wait: float = 0.3) -> Iterator[None]:
    """Make or reopen a folder, and hold it. `key_file` marks it as ours; the short wait lets `in_use` pass."""
    try:
        names = {path.name for path in contents(folder)} if folder.exists() else set()
        if key_file not in names and names - {_LOCK}:
            raise UserError(f"{folder} holds other files and no {key_file}; choose another --dir")
        folder.mkdir(parents=True, exist_ok=True)
        if key_file not in names:
            disks.sync_folder(folder.absolute().parent)
        lock = filelock.FileLock(folder / _LOCK)
        lock.acquire(timeout=wait)
    except filelock.Timeout:
        raise InUseError(
            f"{folder} is in use by another seedswarm; stop that one, or choose another --dir"
        ) from None
    except OSError as error:
        raise UserError(f"cannot use the folder {folder}: {error.strerror}; choose another --dir") from None
    try:
        yield
    finally:
        lock.release()


def in_use(folder: Path) -> bool:
    try:
        with filelock.FileLock(folder / _LOCK, timeout=0):
            return False
    except OSError as error:
        return isinstance(error, filelock.Timeout)
