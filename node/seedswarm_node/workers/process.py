"""Starts a worker process on this machine, and talks to it over pipes."""

from __future__ import annotations

import asyncio
import os
import pickle
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from typing import Any, Protocol

from seedswarm.children.python_child import PythonChild
from seedswarm.util import scratch
from seedswarm_node.workers import entry, messages

# Left alone, each library under an objective starts a thread for every core, in every worker.
_THREAD_VARIABLES = (
    "OMP_NUM_THREADS",
    "OPENBLAS_NUM_THREADS",
    "MKL_NUM_THREADS",
    "BLIS_NUM_THREADS",
    "VECLIB_MAXIMUM_THREADS",
    "NUMBA_NUM_THREADS",
    "RAYON_NUM_THREADS",
)
# What a worker prints goes into the node's log.
_NO_PROGRESS_BARS = {"HF_HUB_DISABLE_PROGRESS_BARS": "1"}


class CrashError(Exception):
    """The worker's process has ended, which may be the objective's doing."""


class GoneError(CrashError):
    """The worker was taken away, which says nothing about its work."""


class SpawnError(OSError):
    """The system would not start a worker."""


@dataclass
class Answers:
    """What a worker returned for one Evaluate request."""

    values: list[tuple[bytes, dict[int, str]]]
    """The values and the errors of each piece that was answered, in order."""
    crash: str = ""
    """How the worker ended, if it crashed on the next unit."""


class Runner(Protocol):
    """The node's end of one worker, local or remote. It takes one request at a time, and `drop` at any time."""

    place: str
    """The prefix for a message about a worker that is not on this machine."""

    async def ask(self, request: object) -> Any: ...

    async def evaluate(self, request: messages.Evaluate) -> Answers: ...

    def drop(self, lease: int) -> None: ...

    async def wait(self) -> None:
        """Wait until the worker has ended."""

    async def end(self) -> None: ...


def threads_each(cores: int, workers: int) -> int:
    """The threads for each worker: one, or what OMP_NUM_THREADS asks for, up to its share of the cores."""
    wanted = os.environ.get("OMP_NUM_THREADS", "")
    return max(1, min(int(wanted) if wanted.isdecimal() else 1, cores // workers))


class Process:
    """A `Runner` for a worker on this machine."""

    place = ""

    def __init__(self, child: PythonChild) -> None:
        process = child.process
        assert process.stdin and process.stdout
        self._process, self._requests, self._replies = process, process.stdin, process.stdout
        self._child = child

    @classmethod
    async def spawn(cls, threads: int, polite: bool) -> Process:
        if spare := _spares.pop((threads, polite), None):
            return spare
        arguments = [entry.POLITE] if polite else []
        env = {**_NO_PROGRESS_BARS, **os.environ, **dict.fromkeys(_THREAD_VARIABLES, str(threads))}
        try:
            return cls(await PythonChild.start(entry.__name__, *arguments, stderr=None, env=env))
        except OSError as error:
            raise SpawnError(error.errno, error.strerror, error.filename) from None

    async def ask(self, request: object) -> Any:
        self._send(request)
        return await self._reply()

    async def evaluate(self, request: messages.Evaluate) -> Answers:
        answers = Answers([])
        self._send(request)
        try:
            while len(answers.values) < len(request.pieces) and (reply := await self._reply()):
                answers.values.append(reply)
        except CrashError as error:
            answers.crash = str(error)
        return answers

    def drop(self, lease: int) -> None:
        self._send(messages.Drop(lease))

    async def wait(self) -> None:
        await self._process.wait()

    async def end(self) -> None:
        """End the worker, and whatever the objective has started, and remove their temporary folders."""
        self._child.kill()
        self._requests.close()
        await self._process.wait()
        await asyncio.to_thread(scratch.sweep)

    def _send(self, request: object) -> None:
        if not self._requests.is_closing():
            self._requests.write(messages.frame(request))

    async def _reply(self) -> Any:
        try:
            (length,) = messages.LENGTH.unpack(await self._replies.readexactly(messages.LENGTH.size))
            return pickle.loads(await self._replies.readexactly(length))
        except asyncio.IncompleteReadError:
            raise CrashError(f"exit status {await self._process.wait()}") from None


_spares: dict[tuple[int, bool], Process] = {}


@asynccontextmanager
async def head_start(polite: bool) -> AsyncIterator[None]:
    """Start the first worker now, so that it does its imports while the node does its own."""
    if threads_each(cores=2, workers=1) == 1:
        # The pool tries again, and says why if it cannot either.
        with suppress(SpawnError):
            _spares[1, polite] = await Process.spawn(1, polite)
    try:
        yield
    finally:
        while _spares:
            await _spares.popitem()[1].end()
