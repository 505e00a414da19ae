"""Tells when a folder has passed a size. The system has no such quota that an ordinary user can set."""

from __future__ import annotations

import os
import shutil
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from seedswarm.util import units

# What a stranger's code may write in one worker, unless the volunteer says otherwise.
DEFAULT_BYTES = 10 * 10**9
# Whatever the quota, the disk keeps this much free. That also stops files which no folder lists.
RESERVE_BYTES = 200 * 10**6
# Each entry counts as at least one block, so that empty files cannot use up the disk's inodes.
BLOCK_BYTES = 4096


class DiskQuota:
    def __init__(self, folder: Path, limit: int) -> None:
        self._folder, self._limit = folder, limit
        self._reserve = min(RESERVE_BYTES, shutil.disk_usage(folder).free // 2)

    def breach(self, unlisted: Iterable[int] = ()) -> str:
        """How the quota is broken, in words that go on from "it"; or nothing. `unlisted` are further sizes."""
        if shutil.disk_usage(self._folder).free < self._reserve:
            return f"left under {units.size(self._reserve)} of the disk free"
        try:
            used = sum(unlisted) + _size_of(self._folder, self._limit)
        except OSError as error:
            return f"made a folder whose size cannot be measured ({error.strerror})"
        return f"wrote over {units.size(self._limit)}" if used > self._limit else ""


def _size_of(folder: Path, enough: int) -> int:
    """The bytes below a folder that is in use, counted only until they pass `enough`."""
    total, waiting = 0, [str(folder)]
    while waiting:
        with suppress(FileNotFoundError, NotADirectoryError), os.scandir(waiting.pop()) as entries:
            for entry in entries:
                with suppress(FileNotFoundError):
                    total += max(entry.stat(follow_symlinks=False).st_size, BLOCK_BYTES)
                    if entry.is_dir(follow_symlinks=False):
                        waiting.append(entry.path)
                if total > enough:
                    return total
    return total
