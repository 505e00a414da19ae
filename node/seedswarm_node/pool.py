"""A node's worker processes. One that crashes or passes the time-out costs its unit, and is replaced."""

from __future__ import annotations

import asyncio
import os
import pickle
import sys
from collections import deque
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import psutil

from seedswarm import strategies
from seedswarm.arrays import Floats
from seedswarm.chain import Description, Genesis, Proposal
from seedswarm.errors import UserError
from seedswarm.objectives.local import Local
from seedswarm.parameters import state_shape
from seedswarm.rounds import Round
from seedswarm.space import Space
from seedswarm_node import frames
from seedswarm_node.logic import Work

# Each worker is one core; the libraries under an objective must not each start a thread for every core.
_ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1")


class _CrashError(Exception):
    pass


class _Process:
    def __init__(self, process: asyncio.subprocess.Process) -> None:
        assert process.stdin and process.stdout
        self._process, self._requests, self._replies = process, process.stdin, process.stdout

    @classmethod
    async def spawn(cls) -> _Process:
        pipe, command = asyncio.subprocess.PIPE, (sys.executable, "-P", "-m", "seedswarm_node.worker")
        return cls(
            await asyncio.create_subprocess_exec(
                *command, stdin=pipe, stdout=pipe, env=_ONE_THREAD | os.environ
            )
        )

    @property
    def alive(self) -> bool:
        return self._process.returncode is None

    def send(self, request: object) -> None:
        self._requests.write(frames.frame(request))

    async def reply(self) -> Any:
        try:
            (length,) = frames.LENGTH.unpack(await self._replies.readexactly(frames.LENGTH.size))
            return pickle.loads(await self._replies.readexactly(length))
        except asyncio.IncompleteReadError:
            raise _CrashError(f"exit status {await self._process.wait()}") from None

    async def ask(self, request: object) -> Any:
        self.send(request)
        try:
            reply = await self.reply()
        except _CrashError as error:
            raise UserError(f"a worker crashed while it set the objective up ({error})") from None
        if isinstance(reply, UserError):
            raise reply
        return reply

    async def end(self) -> None:
        """With whatever the objective has started."""
        with suppress(psutil.Error):
            if self.alive:
                parent = psutil.Process(self._process.pid)
                for process in [*parent.children(recursive=True), parent]:
                    process.kill()
        self._requests.close()
        await self._process.wait()


@dataclass
class _Lease:
    number: int
    round: Round
    units: list[int]
    waiting: deque[int]
    """Places in `units` that no worker has taken."""
    answers: dict[int, Floats]
    done: asyncio.Future[None]
    error: str = ""


class Pool:
    def __init__(self, size: int, local: Local) -> None:
        self.size = size
        self._local = local
        self._processes: list[_Process] = []
        self._lanes: list[asyncio.Task[None]] = []
        self._lease: _Lease | None = None
        self._leases = 0
        self._busy: set[int] = set()
        self._wanted = asyncio.Event()

    async def build(self, proposal: Proposal) -> tuple[Description, Space]:
        """Start one worker first, so that a wrong objective is one message and not one for each."""
        self._build = frames.Build(proposal, self._local, send_space=False)
        self._processes = [await _Process.spawn()]
        built: tuple[Description, Space] = await self._processes[0].ask(replace(self._build, send_space=True))
        return built

    async def share(self, genesis: Genesis, path: Path, timeout: float | None) -> Floats:
        """Start the other workers, and return the memory for the parameters that all of them read."""
        rule, description = strategies.create(genesis).rule, genesis.contents.description
        shared = frames.Shared(path, state_shape(rule, description.count), description.dtype)
        shared.create()
        self._in_hand, state = shared.map(writable=True)
        self._build = replace(self._build, proposal=genesis.contents)
        self._attach = frames.Attach(shared, rule, genesis.contents.seed, timeout)
        self._processes += [await _Process.spawn() for _ in range(1, self.size)]
        await asyncio.gather(self._processes[0].ask(self._attach), *map(self._set_up, self._processes[1:]))
        self._lanes = [asyncio.create_task(self._lane(index)) for index in range(self.size)]
        return state

    async def evaluate(self, round: Round, units: list[int]) -> Work:
        """If this is cancelled, workers leave the lease at their next call of the objective."""
        loop = asyncio.get_running_loop()
        start, self._leases = loop.time(), self._leases + 1
        lease = self._lease = _Lease(
            self._leases, round, units, deque(range(len(units))), {}, loop.create_future()
        )
        self._in_hand[0] = lease.number
        self._wanted.set()
        try:
            done, _ = await asyncio.wait([lease.done, *self._lanes], return_when=asyncio.FIRST_COMPLETED)
            for finished in done:
                finished.result()
        finally:
            self._in_hand[0], self._lease = 0, None
        return Work([lease.answers[place] for place in range(len(units))], loop.time() - start, lease.error)

    async def report(self) -> tuple[dict[str, float], str]:
        """The objective's report and an error text. No lease may follow."""
        await self._stop_lanes()
        # A worker that was still on a stale unit has replies to come, which are not this one.
        if 0 in self._busy or not self._processes[0].alive:
            await self._replace(0)
        try:
            self._processes[0].send(frames.Report())
            reply: tuple[dict[str, float], str] = await self._processes[0].reply()
        except _CrashError as error:
            return {}, f"a worker crashed in the objective's report ({error})"
        return reply

    async def close(self) -> None:
        await self._stop_lanes()
        await asyncio.gather(*(process.end() for process in self._processes))
        self._processes = []

    async def _stop_lanes(self) -> None:
        lanes, self._lanes = self._lanes, []
        for lane in lanes:
            lane.cancel()
        await asyncio.gather(*lanes, return_exceptions=True)

    async def _set_up(self, process: _Process) -> None:
        await process.ask(self._build)
        await process.ask(self._attach)

    async def _replace(self, index: int) -> None:
        await self._processes[index].end()
        self._processes[index] = await _Process.spawn()
        await self._set_up(self._processes[index])

    async def _lane(self, index: int) -> None:
        while True:
            lease = self._lease
            if lease is None or not lease.waiting:
                self._wanted.clear()
                await self._wanted.wait()
                continue
            self._busy.add(index)
            if self._processes[index].alive:
                await self._run(self._processes[index], lease)
            if not self._processes[index].alive:
                await self._replace(index)
            self._busy.discard(index)

    async def _run(self, process: _Process, lease: _Lease) -> None:
        # Shrinking shares: few messages, and yet the workers end together.
        share = len(lease.waiting) if self.size == 1 else -(-len(lease.waiting) // (2 * self.size))
        places = deque(lease.waiting.popleft() for _ in range(share))
        process.send(frames.Evaluate(lease.number, lease.round, [lease.units[place] for place in places]))
        try:
            while places and (reply := await process.reply()):
                _record(lease, places.popleft(), np.frombuffer(reply[0]), reply[1])
        except _CrashError as crash:
            limit = f" or passed the time-out of {self._attach.timeout:g} s" if self._attach.timeout else ""
            place = places.popleft()
            _record(
                lease, place, lease.round.failure(lease.units[place]), f"a worker crashed{limit} ({crash})"
            )
            lease.waiting.extend(places)
            self._wanted.set()


def _record(lease: _Lease, place: int, values: Floats, error: str) -> None:
    lease.answers[place], lease.error = values, lease.error or error
    if len(lease.answers) == len(lease.units):
        lease.done.set_result(None)
