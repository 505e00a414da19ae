"""A node's folder: its key, its copy of the chain, and what its command line has named."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import asdict, dataclass
from itertools import count
from pathlib import Path

import platformdirs

from seedswarm import folders, store
from seedswarm.chain import Genesis
from seedswarm.errors import UserError
from seedswarm.keys import Key
from seedswarm.objectives.local import Local
from seedswarm.store import Store

KEY_FILE = "node.key"
SNAPSHOT_FILE = "snapshot.npz"
SHARED_FILE = "parameters.tmp"


@dataclass(frozen=True)
class NodeFolder:
    path: Path
    key: Key
    store: Store

    @classmethod
    @contextmanager
    def claim(cls, path: Path | None, run: bytes, wait: float = 0.3) -> Iterator[NodeFolder]:
        """Without a path, take this user's first free folder for the run."""
        with ExitStack() as stack:
            if path:
                stack.enter_context(folders.claimed(path, KEY_FILE, wait))
            else:
                path = _claim_default(stack, run)
            key = Key.read(path / KEY_FILE) if (path / KEY_FILE).exists() else Key.create(path / KEY_FILE)
            database = stack.enter_context(Store(path / store.FILE))
            if database.note("genesis") and database.note("run") != run.hex():
                raise UserError(f"{path} belongs to another run; choose another --dir")
            stack.callback(_remove, path / SHARED_FILE)
            yield cls(path, key, database)

    def local(self) -> Local:
        return Local(**self.store.note("local", {}))

    def adopt(self, run: bytes, genesis: Genesis, local: Local) -> None:
        """Once the objective has proved to be the run's."""
        if self.store.genesis() not in (None, genesis):
            raise UserError(
                f"{self.path} holds a run with the same key but other settings; choose another --dir"
            )
        notes = {"run": run.hex(), "genesis": genesis.data.decode(), "name": genesis.contents.name}
        with self.store.transaction():
            self.store.set_notes(role="node", local=asdict(local), **notes)


def _claim_default(stack: ExitStack, run: bytes) -> Path:
    home, numbers = platformdirs.user_data_path("seedswarm", appauthor=False), count(1)
    while True:
        path = home / f"{run.hex()[:12]}-{next(numbers)}"
        with suppress(folders.InUseError):
            stack.enter_context(folders.claimed(path, KEY_FILE, wait=0))
            return path


def _remove(path: Path) -> None:
    # Windows refuses while the file is still mapped; the next start removes it.
    with suppress(OSError):
        path.unlink()
