"""The node's end of a worker process on this machine, which it talks to over pipes."""

from __future__ import annotations

import asyncio
from collections.abc import Awaitable
from dataclasses import dataclass, replace
from typing import Protocol, TypeVar

from seedswarm.children.python_child import PythonChild
from seedswarm.core.arrays import Floats
from seedswarm.core.errors import ProtocolError
from seedswarm.core.rounds.round import Errors
from seedswarm.sandbox.confined import Sandbox
from seedswarm.sandbox.policy import Policy
from seedswarm.sandbox.refusals import Refusal
from seedswarm.util import scratch
from seedswarm.util.memory import memory_of
from seedswarm_node.workers import messages, replies, spawning
from seedswarm_node.workers.replies import Built, Reported

_T = TypeVar("_T")


class CrashError(Exception):
    """The worker's process has ended or broken the protocol, which may be the objective's doing."""


class GoneError(CrashError):
    """The worker was taken away, which says nothing about its work."""


@dataclass
class Answers:
    """What a worker returned for one Evaluate request."""

    values: list[tuple[Floats, Errors]]
    """The values and the errors of each piece that was answered, in order."""
    crash: str = ""
    """How the worker ended, if it crashed on the next unit."""


class Runner(Protocol):
    """The node's end of one worker, local or remote. It takes one request at a time, and `drop` at any time."""

    place: str
    """The prefix for a message about a worker that is not on this machine."""
    is_unwatched: bool
    """Whether it is in a sandbox that does not see which files it is refused."""

    async def build(self, request: messages.Build) -> Built: ...

    async def attach(self, request: messages.Attach) -> None: ...

    async def follow(self, request: messages.Follow) -> bool: ...

    async def evaluate(self, request: messages.Evaluate) -> Answers: ...

    async def report(self) -> Reported: ...

    def drop(self, lease: int) -> None: ...

    def refusals(self) -> list[Refusal]:
        """What its sandbox, if it has one, has refused it."""

    async def wait(self) -> None:
        """Wait until the worker has ended."""

    async def end(self) -> None: ...


class Process:
    """A `Runner` for a worker on this machine."""

    place = ""

    def __init__(self, child: PythonChild, sandbox: Sandbox | None) -> None:
        process = child.process
        assert process.stdin and process.stdout
        self._process, self._requests, self._replies = process, process.stdin, replies.Reader(process.stdout)
        self._child, self._sandbox = child, sandbox
        self.is_unwatched = bool(sandbox and not sandbox.policy.watched)
        self._dropped = 0

    @classmethod
    async def spawn(cls, threads: int, polite: bool, policy: Policy | None = None) -> Process:
        return cls(*await spawning.spawn(threads, polite, policy))

    async def build(self, request: messages.Build) -> Built:
        self._send(request)
        built = await self._heard(self._replies.built(request))
        if not built.space:
            return built
        built.space.park(request.start_file)
        return replace(built, memory_bytes=memory_of(self._process.pid))

    async def attach(self, request: messages.Attach) -> None:
        self._send(request)
        await self._heard(self._replies.attached())

    async def follow(self, request: messages.Follow) -> bool:
        self._send(request)
        return await self._heard(self._replies.verdict())

    async def evaluate(self, request: messages.Evaluate) -> Answers:
        answers = Answers([])
        self._send(request)
        try:
            for unit, start, stop in request.pieces:
                shape = stop - start, *request.round.shape(unit)[1:]
                if not (reply := await self._heard(self._replies.results(shape))):
                    if request.lease > self._dropped:
                        raise CrashError("it gave up a lease that was not dropped")
                    break
                answers.values.append(reply)
        except CrashError as error:
            answers.crash = str(error)
        return answers

    async def report(self) -> Reported:
        self._send(messages.Report())
        return await self._heard(self._replies.reported())

    def drop(self, lease: int) -> None:
        self._dropped = max(self._dropped, lease)
        self._send(messages.Drop(lease))

    def refusals(self) -> list[Refusal]:
        return self._sandbox.refusals() if self._sandbox else []

    async def wait(self) -> None:
        await self._process.wait()

    async def end(self) -> None:
        """End the worker, and whatever the objective has started, and remove their temporary folders."""
        sandbox, self._sandbox = self._sandbox, None
        await self._child.end()
        await asyncio.to_thread(sandbox.close if sandbox else scratch.sweep)

    def _send(self, request: object) -> None:
        if not self._requests.is_closing():
            self._requests.write(messages.frame(request))

    async def _heard(self, reply: Awaitable[_T]) -> _T:
        try:
            return await reply
        except ProtocolError as error:
            raise CrashError(f"it sent {error}") from None
        except asyncio.IncompleteReadError:
            raise CrashError(f"exit status {await self._child.status()}") from None
