"""Names the failures of a node's own machine, and decides whether to try again."""

from __future__ import annotations

import sqlite3
from pathlib import Path

from seedswarm.core.errors import UserError
from seedswarm.storage import store
from seedswarm.util import shortages
from seedswarm_node.workers.process import SpawnError

# Failures other than shortages, with no work done between them, at which a node gives up.
ATTEMPTS = 5


class Faults:
    def __init__(self, folder: Path) -> None:
        self._folder, self._count = folder, 0

    def reset(self) -> None:
        self._count = 0

    def count(self, error: OSError | sqlite3.Error) -> str:
        """Count a failure, and return its cause in a line. Raises UserError once trying again seems pointless."""
        self._count += not shortages.is_shortage(error)
        if self._count >= ATTEMPTS:
            raise UserError(f"{self._cause(error)}; put that right, and start this node again") from None
        return self._cause(error)

    def _cause(self, error: OSError | sqlite3.Error) -> str:
        if isinstance(error, sqlite3.Error):
            return f"cannot use {self._folder / store.FILE}: {error}"
        text = f"{error.strerror or error}" + (f": {error.filename}" if error.filename else "")
        if isinstance(error, SpawnError):
            return f"cannot start a worker: {text}"
        if error.errno in shortages.NO_ROOM:
            return f"cannot write to {self._folder}: {text}"
        return f"a call to the system failed: {text or type(error).__name__}"
