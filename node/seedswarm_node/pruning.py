"""Deletes the folders of old runs that `join --stay` has left behind."""

from __future__ import annotations

import shutil
import sqlite3
from contextlib import suppress
from pathlib import Path

from seedswarm.core.errors import UserError
from seedswarm.storage.store import FILE, Store
from seedswarm.util import folders
from seedswarm.util.folders import NODE_KEY

# How many runs keep their folders, the current one included. An owner may resume or restore a recent run.
KEPT_RUNS = 3
# A folder is kept if it has proof of two histories, a chain from before a restore, or later runs of its own.
_KEEP_PATTERNS = "evidence.json", "before-restore-*.db", "runs"


def prune(runs: Path) -> None:
    """Delete all but the folders that were entered last. Entering one writes its key afresh."""
    with suppress(OSError):
        keys = sorted(runs.glob(f"{'[0-9a-f]' * 12}/{NODE_KEY}"), key=lambda key: key.stat().st_mtime_ns)
        for folder in (key.parent for key in keys[:-KEPT_RUNS] if not key.parent.is_symlink()):
            # A folder that is in use, or cannot be read, stays.
            with suppress(UserError, sqlite3.Error, ValueError), folders.claimed(folder, NODE_KEY, wait=0):
                if not _must_keep(folder):
                    shutil.rmtree(folder, ignore_errors=True)
            if not (folder / NODE_KEY).exists():
                # Windows could not delete the lock's file while it was held.
                shutil.rmtree(folder, ignore_errors=True)


def _must_keep(folder: Path) -> bool:
    if any(any(folder.glob(pattern)) for pattern in _KEEP_PATTERNS):
        return True
    # Only a folder that the volunteer named to `join` remembers an invite.
    with Store(folder / FILE) as store:
        return bool(store.note("invite"))
