"""The node's end of a worker process on this machine, which it talks to over pipes."""

from __future__ import annotations

import asyncio

from seedswarm.children.python_child import PythonChild
from seedswarm.sandbox.confined import Sandbox
from seedswarm.sandbox.policy import Policy
from seedswarm.sandbox.refusals import Refusal
from seedswarm.util import scratch
from seedswarm.util.memory import memory_of
from seedswarm_node.workers import messages, spawning
from seedswarm_node.workers.runner import PipedRunner


class Process(PipedRunner):
    """A `Runner` for a worker on this machine."""

    def __init__(self, child: PythonChild, sandbox: Sandbox | None) -> None:
        process = child.process
        assert process.stdin and process.stdout
        super().__init__(process.stdout)
        self._process, self._requests = process, process.stdin
        self._child, self._sandbox = child, sandbox
        self.is_unwatched = bool(sandbox and not sandbox.policy.watched)

    @classmethod
    async def spawn(cls, threads: int, polite: bool, policy: Policy | None = None) -> Process:
        return cls(*await spawning.spawn(threads, polite, policy))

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

    def _memory_bytes(self) -> int:
        return memory_of(self._process.pid)

    async def _ending(self) -> str:
        return f"exit status {await self._child.status()}"
