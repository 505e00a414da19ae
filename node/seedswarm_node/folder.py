"""A node's folder: its key, its copy of the chain, and what its command line has named."""

from __future__ import annotations

import logging
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import asdict, dataclass
from itertools import count
from pathlib import Path

from seedswarm.core.chain.genesis import Genesis
from seedswarm.core.errors import UserError
from seedswarm.core.limits import BAN_MARK_BYTES, MAX_PEERS
from seedswarm.objectives.local import Local
from seedswarm.storage import store
from seedswarm.storage.chain_check import ChainError
from seedswarm.storage.keys import Key
from seedswarm.storage.store import Store
from seedswarm.storage.stored_chain import StoredChain
from seedswarm.util import folders
from seedswarm.util.folders import NODE_KEY
from seedswarm_node.pruning import prune
from seedswarm_node.workers import shared_memory

log = logging.getLogger("seedswarm")

SNAPSHOT_FILE = "snapshot.npz"
SHARED_FILE = "shared/parameters.tmp"
RESULTS_FILE = "lease.tmp"


@dataclass(frozen=True)
class NodeFolder:
    path: Path
    key: Key
    store: Store

    @classmethod
    @contextmanager
    def claim(cls, path: Path | None, run: bytes, wait: float = 0.3) -> Iterator[NodeFolder]:
        """Lock and open a node's folder, or make one. Without a path, take this user's first free one."""
        with ExitStack() as stack:
            if path:
                stack.enter_context(folders.claimed(path, NODE_KEY, wait))
            else:
                path = _claim_default(stack, run)
            key = Key.read(path / NODE_KEY) if (path / NODE_KEY).exists() else Key.create(path / NODE_KEY)
            database = stack.enter_context(Store(path / store.FILE))
            folder = cls(path, key, database)
            with database.checking("move it away, and join with the invite again"):
                if database.note("genesis") and database.note("run") != run.hex():
                    raise UserError(f"{path} belongs to another run; choose another --dir")
                # Each of these raises if its note is malformed.
                _ = folder.local(), folder.ticket, folder.series, folder.peers
                folder._drop_damage()
            stack.callback(shared_memory.remove, path / SHARED_FILE)
            yield folder

    def _drop_damage(self) -> None:
        """Cut the chain back to its sound part. The rest is fetched again, as by any node that is behind."""
        while self.store.note("genesis"):
            try:
                chain = StoredChain(self.store)
                chain.check(chain.generation, every_signature=False)
                return
            except ChainError as error:
                log.warning("in %s, %s; this node fetches it again from there", self.path, str(error))
                with self.store.transaction():
                    self.store.cut(error.sound)
                if StoredChain(self.store).generation == chain.generation:
                    raise ValueError(str(error)) from None

    @classmethod
    @contextmanager
    def reopen(cls, path: Path) -> Iterator[NodeFolder]:
        """Hold the folder of a node that has joined its run."""
        with Store.existing(path) as database:
            if database.note("role") != "node":
                raise UserError(f"{path} is not the folder of a node that has joined a run")
            run = bytes.fromhex(database.note("run"))
        with cls.claim(path, run) as folder:
            yield folder

    def local(self) -> Local:
        return Local(**self.store.note("local", {}))

    @property
    def run(self) -> bytes:
        return bytes.fromhex(self.store.note("run"))

    @property
    def anonymous_name(self) -> str:
        """A name that tells nothing about the node."""
        return f"node-{self.key.public.hex()[:6]}"

    @property
    def ticket(self) -> bytes:
        return bytes.fromhex(self.store.note("ticket", ""))

    @property
    def series(self) -> tuple[bytes, bytes]:
        """The key of the owner's series of runs, and this node's ticket for them."""
        key, ticket = map(bytes.fromhex, self.store.note("series", ["", ""]))
        return key, ticket

    def keep_series(self, key: bytes, ticket: bytes) -> None:
        self.store.set_notes(series=[key.hex(), ticket.hex()])

    @contextmanager
    def successor(self, run: bytes) -> Iterator[NodeFolder]:
        """The folder for another run of the series. It has this one's key, which the ticket names."""
        path = self.path / "runs" / run.hex()[:12]
        path.mkdir(parents=True, exist_ok=True)
        self.key.write(path / NODE_KEY)
        with self.claim(path, run) as folder:
            folder.keep_series(*self.series)
            prune(path.parent)
            yield folder

    @property
    def peers(self) -> list[str]:
        return list(self.store.note("peers", []))

    def add_peers(self, addresses: list[str]) -> None:
        if addresses:
            self.store.set_notes(peers=list(dict.fromkeys(addresses + self.peers))[: 2 * MAX_PEERS])

    def keep_bans(self, marks: bytes) -> None:
        """Store whom the run has banned, so that this node serves them no history, even without its coordinator."""
        banned = marks.hex(" ", -BAN_MARK_BYTES).split()
        if banned != self.store.note("banned", []):
            self.store.set_notes(banned=banned)

    def adopt(self, run: bytes, genesis: Genesis, local: Local) -> None:
        """Record the run in this folder. Call it once the objective has proved to be the run's."""
        if self.store.genesis() not in (None, genesis):
            raise UserError(
                f"{self.path} holds a run with the same key but other settings; choose another --dir"
            )
        notes = {"run": run.hex(), "genesis": genesis.data.decode(), "name": genesis.contents.name}
        with self.store.transaction():
            self.store.set_notes(role="node", local=asdict(local), **notes)


def _claim_default(stack: ExitStack, run: bytes) -> Path:
    home, numbers = folders.home(), count(1)
    while True:
        path = home / f"{run.hex()[:12]}-{next(numbers)}"
        with suppress(folders.InUseError):
            stack.enter_context(folders.claimed(path, NODE_KEY, wait=0))
            return path
