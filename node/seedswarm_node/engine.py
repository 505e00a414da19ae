"""A node's workers and its replica, which outlive its connections."""

from __future__ import annotations

import asyncio
import logging
import sqlite3
import threading
from collections.abc import Callable
from contextlib import suppress
from typing import TYPE_CHECKING

from seedswarm.core.chain.amendments import Amendment, stage_of
from seedswarm.core.chain.genesis import Genesis
from seedswarm.core.conversation import Prepare, Task
from seedswarm.core.errors import ProtocolError, UserError, printable
from seedswarm.core.limits import SNAPSHOT_SECONDS
from seedswarm.core.wire.profile import Profile
from seedswarm.objectives.builtin import BUILT_IN
from seedswarm.objectives.compare import Survey
from seedswarm.objectives.local import Local, is_file
from seedswarm.util import extras, machine
from seedswarm_node.backoff import Lag
from seedswarm_node.folder import RESULTS_FILE, SHARED_FILE, SNAPSHOT_FILE, NodeFolder
from seedswarm_node.replica.state import Replica
from seedswarm_node.status import Status
from seedswarm_node.workers import memory, messages
from seedswarm_node.workers.pool import Pool, PoolOptions, Spawn
from seedswarm_node.workers.replies import Built

if TYPE_CHECKING:
    from seedswarm.kits.confinement import Confinement

log = logging.getLogger("seedswarm")

# A step on fewer parameters than this is over sooner than a thread could be woken.
INLINE_PARAMETERS = 1 << 17
START_FILE = "start.tmp"


class _InterruptedError(Exception):
    """Stops a thread that replays steps, once its caller has been cancelled."""


class Engine:
    """Applies each task to the replica, and keeps the workers in step with it."""

    def __init__(
        self,
        folder: NodeFolder,
        run: bytes,
        local: Local,
        workers: int,
        ray: str | None = None,
        polite: bool = False,
        confinement: Confinement | None = None,
        spawn: Spawn | None = None,
    ) -> None:
        if ray is not None:
            extras.require("join --ray", "ray", "ray")
        options = PoolOptions(workers, ray, machine.devices(), polite, confinement, spawn)
        self.pool = Pool(options, local, folder.path / RESULTS_FILE, folder.path / SHARED_FILE)
        self._workers_here = workers if ray is None else 0
        self.status, self.is_owners = Status(), local.owner
        self.replica: Replica | None = None
        self._folder, self._run, self._local = folder, run, local
        self._built: Built | None = None
        self._genesis: Genesis | None = None
        self._settings: tuple[Amendment | None, float | None] = None, None
        self._use: str | None = None
        """The objective that the volunteer joined for, or has had since."""
        self.profile = Profile()
        """That of the objective as this node built it."""
        self._in_sync = False
        """Whether the parameters are those of the stored chain's end."""
        self._stop = threading.Event()
        self._lag = Lag()
        self._now = asyncio.get_running_loop().time
        self._save_at, self._save_fails = self._now() + SNAPSHOT_SECONDS, False

    async def survey(self, prepare: Prepare) -> Survey:
        """Build the objective afresh. A run's first build is kept for `set_up`."""
        await self.shut_down()
        built = await self._build(prepare)
        self._built = None if prepare.proposal.amended else built
        return built.survey

    async def set_up(self, prepare: Prepare, genesis: Genesis) -> Replica:
        """Start the workers, unless they are running with these very settings."""
        if self._genesis not in (None, genesis):
            raise ProtocolError("the run's genesis has changed")
        if self.replica and (self.pool.failed or self._settings != (prepare.amendment, prepare.timeout)):
            await self.shut_down()
        if self.replica is None:
            self.replica = await self._start(prepare, genesis)
            self._genesis, self._settings = genesis, (prepare.amendment, prepare.timeout)
        return self.replica

    async def load(self, prepare: Prepare, genesis: Genesis) -> Replica:
        """Start the workers if need be, and bring the replica to the end of the stored chain."""
        replica = await self.set_up(prepare, genesis)
        if not self._in_sync:
            self.status.target = self._folder.store.tip(genesis)[0]
            await self._change(lambda: replica.load(self._progress))
        self.pool.resume(replica)
        return replica

    async def shut_down(self) -> None:
        """End the workers, save the parameters, and let go of their memory."""
        await self.pool.close()
        with suppress(OSError):
            (self._folder.path / START_FILE).unlink()
        if self.replica and self._in_sync:
            with suppress(OSError, sqlite3.Error):
                self.replica.save()
        self.replica, self._built, self._in_sync = None, None, False

    async def _build(self, prepare: Prepare) -> Built:
        self.status.run, use = prepare.proposal.title, prepare.proposal.use
        if self._use not in (None, use) and not (use in BUILT_IN or is_file(use)):
            raise UserError(
                f"the run was amended to use the plug-in `{printable(use, 200)}`; to run that, join again as before"
            )
        self._use = use
        await self.pool.close()
        try:
            return await self.pool.build(prepare.proposal, prepare.profile, self._folder.path / START_FILE)
        except UserError as error:
            if not (prepare.amendment and self._folder.store.genesis()):
                raise
            raise UserError(
                f"the run was amended at generation {prepare.amendment.generation:,}, and {error}. Join again "
                "with --kit and the owner's new kit, or with your own copies renewed; you stay the same member"
            ) from None

    async def _start(self, prepare: Prepare, genesis: Genesis) -> Replica:
        stage = stage_of(genesis, prepare.amendment)
        built, self._built = self._built, None
        if built is None:
            memory.Needs.least(stage).check(self._workers_here)
            built = await self._build(prepare)
        built.survey.check(stage.contents.description, prepare.profile)
        assert built.space is not None
        self.profile = built.survey.profile
        needs = memory.Needs.measured(stage, built, self.pool.has_followers and not self.pool.on_gpu)
        needs.check(self._workers_here, spent=built.memory_bytes)
        self.status.memory_bytes = needs.estimate(self._workers_here)
        self._folder.adopt(self._run, genesis, self._local)
        path, store = self._folder.path, self._folder.store
        store.set_notes(profile=(prepare.profile | self.profile).pack().decode())
        attach = messages.Attach(genesis, prepare.amendment, prepare.timeout)
        state = await self.pool.start(attach, prepare.profile, needs.worker)
        return Replica(genesis, built.space, store, path / SNAPSHOT_FILE, state, prepare.amendment)

    async def follow(self, task: Task) -> str:
        """Do the parts of a task that come before its lease. Returns the digest, if the task asks for one."""
        replica = self.replica
        assert replica is not None and self._genesis is not None
        if task.entries or task.checkpoint or task.update.rebuild:
            self.status.target = replica.generation + len(task.entries) + task.update.behind
            small = self._genesis.contents.description.count < INLINE_PARAMETERS
            quick = small and len(task.entries) == 1 and not task.update.rebuild
            await self._change(lambda: replica.follow(task, self._progress), inline=quick)
            if self._lag.growing(task.update.behind, self._now()):
                log.warning(
                    f"this node cannot catch up: it is {task.update.behind} generations behind, and the run moves "
                    "faster than this link or machine can follow"
                )
        if self._now() >= self._save_at:
            await self._save(replica)
        digest = (
            await asyncio.to_thread(replica.parameters.digest) if task.update.digest or task.finish else ""
        )
        if self._in_sync:
            self.pool.resume(replica, digest)
        return digest

    def invalidate(self) -> None:
        """Mark the replica as out of step with the stored chain, so that the next `load` starts afresh."""
        self._in_sync = False
        self.pool.pause()

    async def _save(self, replica: Replica) -> None:
        """Write the snapshot, or say once why not. It only shortens the next start, so the node works on."""
        try:
            await self._off_loop(replica.save)
        except OSError as error:
            if not self._save_fails:
                path = self._folder.path / SNAPSHOT_FILE
                log.warning("cannot write %s: %s; this node works on without it", path, error.strerror)
            self._save_fails = True
        else:
            self._save_fails = False
        self._save_at = self._now() + SNAPSHOT_SECONDS

    async def _change(self, change: Callable[[], None], inline: bool = False) -> None:
        assert self.replica is not None
        self.invalidate()
        if inline:
            change()
        else:
            await self._off_loop(change)
        self._in_sync = True
        self.status.generation, self.status.loss = self.replica.generation, self.replica.loss

    async def _off_loop(self, work: Callable[[], None]) -> None:
        """Run `work` in a thread.

        If this is cancelled, the thread is stopped and waited for: nothing else may touch the replica.
        """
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
