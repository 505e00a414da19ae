"""What outlives a node's connections: its workers and its replica, and the doing of each task with them."""

from __future__ import annotations

import asyncio
import logging
import sqlite3
import threading
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass

from seedswarm.chain import Description, Genesis
from seedswarm.errors import PeerError
from seedswarm.limits import SNAPSHOT_SECONDS
from seedswarm.objectives.loading import check_same
from seedswarm.objectives.local import Local
from seedswarm.space import Space
from seedswarm_node.folder import SHARED_FILE, SNAPSHOT_FILE, NodeFolder
from seedswarm_node.logic import Prepare, Task
from seedswarm_node.pacing import Lag
from seedswarm_node.pool import Pool
from seedswarm_node.replica import Replica

log = logging.getLogger("seedswarm")

# A step on fewer parameters than this is over sooner than a thread could be woken.
INLINE_PARAMETERS = 1 << 17


@dataclass
class Status:
    """For a display to read at any time."""

    run: str = ""
    generation: int = 0
    target: int = 0
    """Beyond `generation` while the node catches up."""
    loss: float | None = None
    evaluations: int = 0
    busy_seconds: float = 0.0


class _InterruptedError(Exception):
    pass


class Engine:
    def __init__(
        self, folder: NodeFolder, run: bytes, local: Local, workers: int, ray: str | None = None
    ) -> None:
        self.pool = Pool(workers, local)
        self.status = Status()
        self.replica: Replica | None = None
        self._folder, self._run, self._local = folder, run, local
        self._built: tuple[Description, Space] | None = None
        self._genesis: Genesis | None = None
        self._sound = False
        """The parameters are those of the stored chain's end."""
        self._stop = threading.Event()
        self._lag = Lag()
        self._now = asyncio.get_running_loop().time
        self._save_at = self._now() + SNAPSHOT_SECONDS

    async def build(self, prepare: Prepare) -> Description:
        self.status.run = prepare.proposal.title
        if self._built is None:
            await self.pool.close()
            self._built = await self.pool.build(prepare.proposal)
        return self._built[0]

    async def load(self, prepare: Prepare, genesis: Genesis) -> Replica:
        """Be ready to work from the end of the stored chain."""
        if self.replica is None:
            check_same(await self.build(prepare), genesis.contents.description)
            assert self._built is not None
            (_, space), self._built = self._built, None
            self._folder.adopt(self._run, genesis, self._local)
            state = await self.pool.share(genesis, self._folder.path / SHARED_FILE, prepare.timeout)
            self.replica = Replica(
                genesis, space, self._folder.store, self._folder.path / SNAPSHOT_FILE, state
            )
            self._genesis = genesis
        elif genesis != self._genesis:
            raise PeerError("the run's genesis has changed")
        replica = self.replica
        if not self._sound:
            self.status.target = self._folder.store.tip(genesis)[0]
            await self._change(lambda: replica.load(self._progress))
        return replica

    async def follow(self, task: Task) -> str:
        """Do a task up to its lease; returns the digest if that asks for one."""
        replica = self.replica
        assert replica is not None and self._genesis is not None
        if task.entries or task.checkpoint or task.rebuild:
            self.status.target = replica.generation + len(task.entries) + task.behind
            small = self._genesis.contents.description.count < INLINE_PARAMETERS
            quick = small and len(task.entries) == 1 and not task.rebuild
            await self._change(lambda: replica.follow(task, self._progress), inline=quick)
            if self._lag.growing(task.behind, self._now()):
                log.warning(
                    "this node cannot catch up: it is %d generations behind, and the run moves faster than "
                    "this link or machine can follow",
                    task.behind,
                )
        if self._now() >= self._save_at:
            await self._off_loop(replica.save)
            self._save_at = self._now() + SNAPSHOT_SECONDS
        return await asyncio.to_thread(replica.parameters.digest) if task.digest or task.finish else ""

    def invalidate(self) -> None:
        """The stored chain has been cut back, so the next `load` starts afresh."""
        self._sound = False

    def remember(self, generation: int, digest: str) -> None:
        self._folder.store.add_digests({generation: digest})

    async def close(self) -> None:
        await self.pool.close()
        if self.replica and self._sound:
            with suppress(OSError, sqlite3.OperationalError):
                self.replica.save()

    async def _change(self, change: Callable[[], None], inline: bool = False) -> None:
        assert self.replica is not None
        self._sound = False
        if inline:
            change()
        else:
            await self._off_loop(change)
        self._sound = True
        self.status.generation, self.status.loss = self.replica.generation, self.replica.loss

    async def _off_loop(self, work: Callable[[], None]) -> None:
        """If this is cancelled, the thread is stopped and waited for: nothing else may touch the replica."""
        thread = asyncio.ensure_future(asyncio.to_thread(work))
        try:
            await asyncio.shield(thread)
        except asyncio.CancelledError:
            self._stop.set()
            await asyncio.gather(thread, return_exceptions=True)
            self._stop.clear()
            raise

    def _progress(self, generation: int) -> None:
        self.status.generation = generation
        if self._stop.is_set():
            raise _InterruptedError
