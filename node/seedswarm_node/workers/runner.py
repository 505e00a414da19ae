"""The node's end of a worker, wherever that runs."""

from __future__ import annotations

import asyncio
from abc import ABC, abstractmethod
from collections.abc import Awaitable
from dataclasses import dataclass, replace
from typing import Protocol, TypeVar

from seedswarm.core.arrays import Floats
from seedswarm.core.errors import ProtocolError
from seedswarm.core.rounds.round import Errors
from seedswarm.core.wire.reported import Reported
from seedswarm.sandbox.refusals import Refusal
from seedswarm_node.workers import messages, replies
from seedswarm_node.workers.errors import CrashError
from seedswarm_node.workers.replies import Built

_T = TypeVar("_T")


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

    async def report(self, request: messages.Report) -> Reported: ...

    def drop(self, lease: int) -> None: ...

    def refusals(self) -> list[Refusal]:
        """What its sandbox, if it has one, has refused it."""

    async def wait(self) -> None:
        """Wait until the worker has ended."""

    async def end(self) -> None: ...


class PipedRunner(ABC):
    """The requests of a `Runner` whose worker replies through a stream of bytes."""

    place = ""

    def __init__(self, pipe: asyncio.StreamReader) -> None:
        self._replies, self._dropped = replies.Reader(pipe), 0

    @abstractmethod
    def _send(self, request: object) -> None: ...

    @abstractmethod
    def _memory_bytes(self) -> int:
        """What the worker holds now."""

    @abstractmethod
    async def _ending(self) -> str:
        """How the worker has ended, now that its stream has."""

    async def build(self, request: messages.Build) -> Built:
        self._send(request)
        built = await self._heard(self._replies.built(request))
        if not built.space:
            return built
        built.space.park(request.start_file)
        return replace(built, memory_bytes=self._memory_bytes())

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

    async def report(self, request: messages.Report) -> Reported:
        self._send(request)
        return await self._heard(self._replies.reported())

    def drop(self, lease: int) -> None:
        self._dropped = max(self._dropped, lease)
        self._send(messages.Drop(lease))

    async def _heard(self, reply: Awaitable[_T]) -> _T:
        try:
            return await reply
        except ProtocolError as error:
            raise CrashError(f"it sent {error}") from None
        except asyncio.IncompleteReadError:
            raise CrashError(await self._ending()) from None
