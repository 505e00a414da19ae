"""Keeps a tab's node folder from one visit to the next. The folder is in memory, and its copy in IndexedDB."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path

from seedswarm.core.errors import UserError
from seedswarm.storage import store
from seedswarm.storage.keys import Key
from seedswarm.util import tab
from seedswarm.util.folders import NODE_KEY
from seedswarm_node.folder import SNAPSHOT_FILE, NodeFolder

# Files are copied whole, so they are copied no more often than this,
SAVE_SECONDS = 2.0
# and large ones less often, to spare the disk.
SAVED_BYTES_PER_SECOND = 200_000
_FILES = (store.FILE, SNAPSHOT_FILE)


class Keeper:
    def __init__(self, folder: NodeFolder) -> None:
        self.folder = folder
        self._saved_at = dict.fromkeys(_FILES, 0)
        """Each file's time of change, when it was last copied."""
        self._due_at = 0.0

    @classmethod
    @contextmanager
    def opened(
        cls, path: Path, run: bytes, secret: bytes, files: Mapping[str, memoryview]
    ) -> Iterator[Keeper]:
        """Make the folder from a key and the kept files. If those are of no use, the history is fetched again."""
        path.mkdir()
        Key(secret).write(path / NODE_KEY)
        for name in files.keys() & _FILES:
            (path / name).write_bytes(files[name])
        with ExitStack() as stack:
            try:
                folder = stack.enter_context(NodeFolder.claim(path, run))
            except UserError:
                (path / store.FILE).unlink()
                folder = stack.enter_context(NodeFolder.claim(path, run))
            yield cls(folder)

    def save_if_due(self, now: float) -> None:
        if now >= self._due_at:
            self._due_at = now + max(SAVE_SECONDS, self.save() / SAVED_BYTES_PER_SECOND)

    def save(self) -> int:
        """Copy the files that have changed, and return their size. No transaction lasts over an `await`."""
        changed = {}
        for path in filter(Path.exists, (self.folder.path / name for name in _FILES)):
            if self._saved_at[path.name] != (stamp := path.stat().st_mtime_ns):
                self._saved_at[path.name], changed[path.name] = stamp, path.read_bytes()
        if changed:
            tab.call("keep", changed)
        return sum(map(len, changed.values()))
