"""A node's workers. One that crashes or passes the time-out costs its unit, and is replaced."""

from __future__ import annotations

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable, Coroutine
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

from seedswarm.core.arithmetic.parameters import state_shape
from seedswarm.core.arrays import Floats
from seedswarm.core.chain.genesis import Proposal
from seedswarm.core.decoders import create_decoder
from seedswarm.core.errors import UserError
from seedswarm.core.limits import MAX_WORKERS, STORED_SECONDS
from seedswarm.core.rounds.pieces import pieces
from seedswarm.core.rounds.round import Round, Work
from seedswarm.core.wire.profile import Profile
from seedswarm.core.wire.reported import Reported
from seedswarm.objectives.local import Local
from seedswarm.util import machine
from seedswarm.util.tasks import in_daemon_thread, stop
from seedswarm_node.replica.state import Replica
from seedswarm_node.workers import messages
from seedswarm_node.workers.progress import LeaseProgress
from seedswarm_node.workers.replies import Built
from seedswarm_node.workers.runner import Runner
from seedswarm_node.workers.shared_memory import Shared
from seedswarm_node.workers.slot import PoolState, Slot, WantedReport, setting_up
from seedswarm_node.workers.watching import Watch

if TYPE_CHECKING:
    from seedswarm.kits.confinement import Confinement
    from seedswarm.sandbox.policy import Policy
    from seedswarm_node.workers.cluster import Cluster

log = logging.getLogger("seedswarm")

# The time between looks at a cluster's size.
RESIZE_SECONDS = 1.0
# A report waits this long for a worker to leave a stale lease, and then has it replaced.
STALE_SECONDS = 5.0

_T = TypeVar("_T")
Spawn = Callable[[], Awaitable[Runner]]


@dataclass(frozen=True)
class PoolOptions:
    """How many workers the volunteer wants, and where."""

    workers: int
    ray: str | None = None
    """A Ray cluster's address. With one, the cluster's size takes the place of `workers`."""
    devices: tuple[str, ...] = ()
    """PyTorch devices, which workers take in turn if the objective can be moved to one."""
    polite: bool = False
    confinement: Confinement | None = None
    spawn: Spawn | None = None
    """Starts a worker in place of a process, as a tab must."""


class Pool:
    """Starts a node's workers, and shares each lease out among them.

    Workers on this machine's CPU map the node's parameters. All others are followers, with their own.
    """

    def __init__(self, options: PoolOptions, local: Local, results_file: Path, shared_file: Path) -> None:
        """Confined workers may read the folder of `shared_file`, so it must hold nothing else."""
        self._options, self._local, self._shared_file = options, local, shared_file.absolute()
        self._state = PoolState(results_file, Watch())
        self._policy: Policy | None = None
        self._first: Runner | None = None
        self._cluster: Cluster | None = None
        self._devices: tuple[str, ...] = ()
        self._slots: dict[Slot, asyncio.Task[None]] = {}
        self._tasks: set[asyncio.Task[None]] = set()
        self._leases = self._starts = 0
        self._failed: asyncio.Future[None] = asyncio.get_running_loop().create_future()

    @property
    def failed(self) -> bool:
        """Whether a worker could not be replaced. The pool must then be closed, and started again."""
        return self._failed.done()

    @property
    def size(self) -> int:
        return self._options.workers if self._options.ray is None else max(1, self._state.ready)

    @property
    def on_gpu(self) -> bool:
        """Whether the workers use a GPU. Like `has_followers`, it is known once the objective is built."""
        return machine.any_gpu(self._devices)

    @property
    def has_followers(self) -> bool:
        return self._options.ray is not None or bool(self._options.spawn or self._devices)

    async def build(self, proposal: Proposal, profile: Profile, start_file: Path) -> Built:
        """Build the objective in a single worker, so that a wrong one gives one message and not one for each."""
        options = self._options
        self._shared_file.parent.mkdir(exist_ok=True)
        if options.confinement:
            terms = proposal.use, options.workers, [self._shared_file.parent]
            self._policy = await in_daemon_thread(options.confinement.policy, *terms)
        built = await self._build_first(
            messages.Build(proposal, self._local, profile, True, start_file.absolute())
        )
        self._devices = options.devices if built.movable else ()
        return built

    async def _build_first(self, request: messages.Build) -> Built:
        began, self._first = time.monotonic(), (worker := await self._spawn())
        try:
            with setting_up(worker):
                built = await worker.build(request)
        except (UserError, OSError):
            if not worker.is_unwatched:
                raise
            self._state.watch.is_on = True
            await worker.end()
            return await self._build_first(request)
        self._state.build_seconds = max(1.0, time.monotonic() - began)
        return built

    async def start(self, attach: messages.Attach, profile: Profile, worker_bytes: int) -> Floats | None:
        """Start the workers. Returns the memory for the node's parameters, if they are to read it."""
        self._build, self._attach = messages.Build(attach.stage.contents, self._local, profile), attach
        self._failed = asyncio.get_running_loop().create_future()
        if self._options.ray is not None:
            await self._start_cluster(self._options.ray, worker_bytes)
            return None
        if not self.has_followers:
            description = attach.stage.contents.description
            shape = state_shape(create_decoder(attach.stage).rule, description.count)
            self._attach = replace(attach, shared=Shared.create(self._shared_file, shape, description.dtype))
        slots = [self._add_slot() for _ in range(self.size)]
        slots[0].runner, self._first = self._first, None
        for slot in slots:
            await self._unless_failed(asyncio.create_task(slot.ready.wait()))
        return self._attach.shared.map(writable=True) if self._attach.shared else None

    def doubt(self) -> None:
        """Take the news that the node is set aside. A refusal that the objective has ignored may be why."""
        self._state.watch.doubt()
        self._state.changed.set()

    def pause(self) -> None:
        """Give workers nothing more until `resume`, because the replica or its chain is about to change."""
        self.drop()
        self._state.replica = None

    def resume(self, replica: Replica, digest: str = "") -> None:
        """Let workers go on. Followers first catch up with the replica, and must match any `digest` of it."""
        state = self._state
        if digest or replica.starts != self._starts:
            state.known, self._starts = (replica.generation, digest), replica.starts
        state.replica = replica
        state.changed.set()

    async def evaluate(
        self, round: Round, units: list[int], split: bool = False, resume: bool = False
    ) -> Work:
        """Evaluate some units. If this is cancelled, the workers go on until `drop`.

        With `resume`, what they have already done of the same lease counts, even before this node last started.
        """
        state = self._state
        if not (resume and (lease := state.lease) and (lease.round, lease.units) == (round, units)):
            recalls = resume and state.lease is None
            if not recalls:
                self.drop()
            assert state.replica is not None
            self._leases += 1
            batched = self._attach.stage.contents.description.batched
            # A tab's worker hears that a lease is stale only between pieces, so even a lone one gets small pieces.
            sharers = max(self.size, 2 if self._options.spawn else 1) if split else 1
            parts = pieces(round, list(dict.fromkeys(units)), sharers, batched)
            lease = state.lease = LeaseProgress(self._leases, round, units, parts, state.replica.head)
            if recalls:
                lease.recall(state.results_file)
            state.changed.set()
        return await self._unless_failed(asyncio.shield(lease.done))

    def drop(self) -> None:
        """Forget the latest lease. Workers leave it at their next call of the objective, or are replaced."""
        lease, self._state.lease = self._state.lease, None
        if lease is None:
            return
        for slot in self._slots:
            if slot.runner and slot.lease == lease.number:
                slot.runner.drop(lease.number)
                self._watch(slot.end_if_stuck(lease.number))
        if self._state.piece_seconds >= STORED_SECONDS:
            with suppress(OSError):
                self._state.results_file.unlink()

    async def report(self, figures: bool = True, renews: bool = False) -> Reported:
        """Get the objective's report, or a new scaling. Like a lease, it must end before the replica changes."""
        wanted: asyncio.Future[Reported] = asyncio.get_running_loop().create_future()
        self._state.report = WantedReport(figures, renews, wanted)
        self._state.changed.set()
        try:
            either: list[asyncio.Future[Any]] = [wanted, self._failed]
            await asyncio.wait(either, timeout=STALE_SECONDS, return_when=asyncio.FIRST_COMPLETED)
            stale = [slot.runner for slot in self._slots if slot.lease and slot.runner]
            if self._state.report and stale:
                await stale[0].end()
            return await self._unless_failed(asyncio.shield(wanted))
        finally:
            self._state.report = None

    async def close(self) -> None:
        await stop(*self._tasks)
        # A slot that was cancelled before it began still has its worker.
        for runner in (self._first, *(slot.runner for slot in self._slots)):
            if runner:
                await runner.end()
        cluster, self._cluster, self._first, self._slots = self._cluster, None, None, {}
        self._state, self._starts = PoolState(self._state.results_file, self._state.watch), 0
        if cluster:
            await cluster.leave()

    async def _spawn(self) -> Runner:
        if self._cluster:
            return await self._cluster.spawn(self._options.polite)
        if self._options.spawn:
            return await self._options.spawn()
        from seedswarm_node.workers.process import Process  # A tab has no processes.
        from seedswarm_node.workers.spawning import threads_each

        threads, policy = threads_each(machine.cores(), self._options.workers), self._policy
        if policy and self._state.watch.is_on:
            policy = replace(policy, watched=True)
        return await Process.spawn(threads, self._options.polite, policy)

    def _add_slot(self) -> Slot:
        device = self._devices[len(self._slots) % len(self._devices)] if self._devices else None
        slot = Slot(self._state, self._spawn, self._build, replace(self._attach, device=device))
        self._slots[slot] = self._watch(slot.run())
        return slot

    def _watch(self, work: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        def on_done(task: asyncio.Task[None]) -> None:
            self._tasks.discard(task)
            if not task.cancelled() and (error := task.exception()) and not self._failed.done():
                self._failed.set_exception(error)
                # It is raised by the next call, if there is one.
                self._failed.exception()

        task = asyncio.create_task(work)
        task.add_done_callback(on_done)
        self._tasks.add(task)
        return task

    async def _unless_failed(self, awaited: asyncio.Future[_T]) -> _T:
        try:
            either: list[asyncio.Future[Any]] = [awaited, self._failed]
            await asyncio.wait(either, return_when=asyncio.FIRST_COMPLETED)
            if self._failed.done():
                self._failed.result()
            return awaited.result()
        finally:
            awaited.cancel()

    async def _start_cluster(self, address: str, worker_bytes: int) -> None:
        from seedswarm_node.workers.cluster import Cluster  # Ray is an extra.

        await self.close()
        await Cluster.connect(address)
        # Ray shows each worker only the GPU that it was given.
        self._devices = tuple(device.partition(":")[0] for device in self._devices[:1])
        self._cluster = Cluster(self.on_gpu, worker_bytes)
        self._watch(self._follow_size(self._cluster))
        while not self._state.ready:
            await self._unless_failed(asyncio.create_task(asyncio.sleep(RESIZE_SECONDS / 10)))

    async def _follow_size(self, cluster: Cluster) -> None:
        before = None
        while True:
            room = min(await cluster.room(), MAX_WORKERS)
            if not room and before != 0:
                log.warning("no machine of the Ray cluster has %s; waiting for one", cluster.wants)
            while len(self._slots) < room:
                self._add_slot()
            # A slot whose machine has gone would ask the autoscaler for another.
            unplaced = [slot for slot in self._slots if not slot.runner]
            for slot in unplaced[: len(self._slots) - room]:
                self._slots.pop(slot).cancel()
            before = room
            await asyncio.sleep(RESIZE_SECONDS)
