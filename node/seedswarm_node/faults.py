"""Names the failures of a node's own machine."""

from __future__ import annotations

import sqlite3
from pathlib import Path

from seedswarm.storage import store
from seedswarm.util import shortages
from seedswarm_node.workers.errors import SpawnError


def describe(error: OSError | sqlite3.Error, folder: Path) -> str:
    """The cause of a failure, in a line. `folder` is the node's."""
    if isinstance(error, sqlite3.Error):
        return f"cannot use {folder / store.FILE}: {error}"
    text = f"{error.strerror or error}" + (f": {error.filename}" if error.filename else "")
    if isinstance(error, SpawnError):
        return f"cannot start a worker: {text}"
    if error.errno in shortages.NO_ROOM:
        return f"cannot write to {folder}: {text}"
    return f"a call to the system failed: {text or type(error).__name__}"
