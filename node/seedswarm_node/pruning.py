"""Deletes the folders of old runs that `join --stay` has left behind."""

from __future__ import annotations

import shutil
import sqlite3
from contextlib import suppress
from pathlib import Path

from seedswarm.chain.store import FILE, Store
from seedswarm.errors import UserError
from seedswarm.util import folders
from seedswarm.util.folders import NODE_KEY

# The latest ones, the current run's among them. An owner may resume a recent run, or restore it from its members.
KEPT_RUNS = 3
# Proof of two histories, a chain that a restore left behind, and the later runs of a folder that stayed itself.
_PRECIOUS = "evidence.json", "before-restore-*.db", "runs"


def prune(runs: Path) -> None:
    """Delete all but the folders that were entered last. Entering one writes its key afresh."""
    with suppress(OSError):
        keys = sorted(runs.glob(f"{'[0-9a-f]' * 12}/{NODE_KEY}"), key=lambda key: key.stat().st_mtime_ns)
        for folder in (key.parent for key in keys[:-KEPT_RUNS] if not key.parent.is_symlink()):
            # A folder that is in use, or cannot be read, stays.
            with suppress(UserError, sqlite3.Error, ValueError), folders.claimed(folder, NODE_KEY, wait=0):
                if not _is_precious(folder):
                    shutil.rmtree(folder, ignore_errors=True)


def _is_precious(folder: Path) -> bool:
    if any(any(folder.glob(pattern)) for pattern in _PRECIOUS):
        return True
    # Only a folder that the volunteer named to `join` remembers an invite.
    with Store(folder / FILE) as store:
        return bool(store.note("invite"))
