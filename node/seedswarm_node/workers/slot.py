"""One place in a node's pool. It keeps a worker running there, and gives it the pool's pending work."""

from __future__ import annotations

import asyncio
import logging
import math
import time
from collections import deque
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from seedswarm.core.errors import UserError
from seedswarm.core.limits import STORED_SECONDS
from seedswarm.core.rounds.round import first_error
from seedswarm.core.wire.reported import Reported
from seedswarm.sandbox.refusals import LIMITS, explained
from seedswarm_node.replica.state import Replica
from seedswarm_node.workers import messages
from seedswarm_node.workers.errors import CrashError, GoneError
from seedswarm_node.workers.progress import LeaseProgress
from seedswarm_node.workers.runner import Runner
from seedswarm_node.workers.watching import Watch

log = logging.getLogger("seedswarm")

# Workers in a row that may be taken away, or fail to follow, before one has answered anything.
ATTEMPTS = 4
# A worker in a stale evaluation is replaced if the rest of that would take this many times as long as its start did.
WORTH_A_START = 2.0


@dataclass(frozen=True)
class WantedReport:
    """What a `messages.Report` is to ask for, and where its reply goes."""

    figures: bool
    renews: bool
    reply: asyncio.Future[Reported]


@dataclass
class PoolState:
    """The work and the replica that a pool shares with its slots. Whoever changes it sets `changed`."""

    results_file: Path
    watch: Watch
    lease: LeaseProgress | None = None
    report: WantedReport | None = None
    replica: Replica | None = None
    """The node's replica, or None while it is changing."""
    known: tuple[int, str] = (0, "")
    """The generation of the replica's latest digest, and that digest."""
    ready: int = 0
    piece_seconds: float = math.inf
    """How long the latest piece took."""
    build_seconds: float = 1.0
    """How long the first worker took to start."""
    changed: asyncio.Event = field(default_factory=asyncio.Event)


@contextmanager
def setting_up(runner: Runner) -> Iterator[None]:
    """Surrounds a worker's `build` or `attach`. An error then also says where that was, and what it was refused."""
    try:
        yield
    except GoneError:
        raise
    except (CrashError, UserError, OSError) as error:
        is_crash = isinstance(error, CrashError)
        cause = f"a worker crashed while it set the objective up ({error})" if is_crash else str(error)
        told = runner.place + explained(cause, runner.refusals())
        if isinstance(error, OSError) and told == cause:
            raise
        raise UserError(told) from None


class Slot:
    def __init__(
        self,
        state: PoolState,
        spawn: Callable[[], Awaitable[Runner]],
        build: messages.Build,
        attach: messages.Attach,
    ) -> None:
        self.ready = asyncio.Event()
        self.lease = 0
        """The number of the lease that its worker is on, or 0."""
        self.runner: Runner | None = None
        """Its worker. One that is put here before `run` must have built the objective already."""
        self._state, self._spawn, self._build, self._attach = state, spawn, build, attach
        self._place: tuple[int, int] | None = None
        """A follower's `starts` and `generation`."""
        self._failures = 0
        self._start_seconds = self._busy_since = 0.0
        self._condemned = False

    async def end_if_stuck(self, lease: int) -> None:
        """End the worker, if a new one would be ready much sooner than it leaves its evaluation of a stale lease."""
        while self.runner and self.lease == lease and not self._condemned:
            spent, usual = time.monotonic() - self._busy_since, self._state.piece_seconds
            # An evaluation that has outlasted the usual may take as long again.
            if (usual - spent if spent < usual < math.inf else spent) > WORTH_A_START * self._start_seconds:
                self._condemned = True
                await self.runner.end()
            else:
                await asyncio.sleep(self._start_seconds)

    async def run(self) -> None:
        """Keep a worker busy here until cancelled, replacing any that is lost. Raises UserError if none lasts."""
        while True:
            try:
                await self._serve(await self._start_worker())
            except CrashError as error:
                self._failures += 1
                if self._failures == ATTEMPTS:
                    raise UserError(f"{ATTEMPTS} workers in a row were lost; the last: {error}") from None
                log.warning("a worker was lost, and is replaced: %s", error)
            finally:
                runner, self.runner, self._place, self.lease = self.runner, None, None, 0
                self._condemned = False
                if runner:
                    await runner.end()

    async def _start_worker(self) -> Runner:
        began = time.monotonic()
        if self.runner is None:
            self.runner = await self._spawn()
            with setting_up(self.runner):
                await self.runner.build(self._build)
        with setting_up(self.runner):
            await self.runner.attach(self._attach)
        self._start_seconds = max(time.monotonic() - began, self._state.build_seconds)
        return self.runner

    async def _serve(self, runner: Runner) -> None:
        """Give a worker one request after another, until it ends."""
        state, ended = self._state, asyncio.create_task(runner.wait())
        ended.add_done_callback(lambda _: state.changed.set())
        state.ready += 1
        self.ready.set()
        try:
            while not ended.done() and await self._next(runner):
                pass
        finally:
            state.ready -= 1
            self.ready.clear()
            ended.cancel()

    async def _next(self, runner: Runner) -> bool:
        """Do one thing, or wait for one. Returns whether the worker can go on."""
        state, replica = self._state, self._state.replica
        if state.watch.is_on and runner.is_unwatched:
            return False
        if replica and not self._attach.shared and self._place != (replica.starts, replica.generation):
            await self._follow(runner, replica)
        elif replica and state.report:
            return await self._report(runner, replica, state.report)
        elif replica and state.lease and state.lease.waiting:
            return await self._evaluate(runner, replica, state.lease)
        else:
            state.changed.clear()
            await state.changed.wait()
        return True

    async def _follow(self, runner: Runner, replica: Replica) -> None:
        starts = replica.starts
        at = self._place[1] if self._place and self._place[0] == starts else None
        reached, request = replica.lead(at, self._state.known)
        if not await runner.follow(request):
            raise CrashError(f"{runner.place}its parameters differ from the node's at generation {reached:,}")
        self._place = starts, reached

    async def _report(self, runner: Runner, replica: Replica, wanted: WantedReport) -> bool:
        self._state.report = None
        request = messages.Report(
            wanted.figures, wanted.renews, replica.generation, replica.parameters.scaling
        )
        try:
            reported = await runner.report(request)
            if not (reported.error and self._state.watch.wants_repeat(runner, reported.error)):
                wanted.reply.set_result(reported)
        except GoneError:
            raise
        except CrashError as error:
            limit = self._or_timed_out(messages.REPORT_CALLS)
            cause = f"the objective's report crashed its worker{limit} ({error})"
            wanted.reply.set_result(Reported(error=cause))
            self._state.watch.failed(runner, cause)
            return False
        finally:
            if not wanted.reply.done():
                self._state.report = self._state.report or wanted
                self._state.changed.set()
        return True

    def _or_timed_out(self, calls: int) -> str:
        timeout = self._attach.timeout
        return f" or passed the time-out of {calls * timeout:g} s" if timeout else ""

    async def _evaluate(self, runner: Runner, replica: Replica, lease: LeaseProgress) -> bool:
        state = self._state
        # Shrinking shares: few messages, and yet the workers end together. Slow pieces are stored one by one.
        share = len(lease.waiting) if state.ready == 1 else -(-len(lease.waiting) // (2 * state.ready))
        share = 1 if state.piece_seconds >= STORED_SECONDS else share
        pieces, self.lease = deque(lease.waiting.popleft() for _ in range(share)), lease.number
        try:
            located = [replica.locate(lease.round, piece.unit) for piece in pieces]
            self._busy_since = time.monotonic()
            request = messages.Evaluate(
                lease.number, lease.round, list(pieces), located, replica.parameters.scaling
            )
            answers = await runner.evaluate(request)
            self._failures = 0
            if answers.values:
                state.piece_seconds = (time.monotonic() - self._busy_since) / len(answers.values)
            state.watch.evaluated(runner)
            for results, errors in answers.values:
                if errors and state.watch.wants_repeat(runner, first_error(errors)):
                    return False
                piece = pieces.popleft()
                if state.piece_seconds >= STORED_SECONDS and lease is state.lease:
                    lease.store(state.results_file, piece, results, errors)
                lease.record(piece, results, errors)
            if answers.crash and not self._condemned:
                state.watch.failed(runner, answers.crash)
            if answers.crash:
                cause = f"a worker crashed{self._or_timed_out(1)} ({answers.crash})"
                limits = [refusal for refusal in runner.refusals() if refusal.action in LIMITS]
                lease.crashed(pieces.popleft(), explained(cause, limits))
            return not (answers.crash or self._condemned)
        finally:
            self.lease = 0
            if pieces:
                lease.waiting.extend(pieces)
                state.changed.set()
