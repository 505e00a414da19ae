"""Runs one of seedswarm's modules as a supervised child, with pipes for asyncio."""

from __future__ import annotations

import asyncio
import sys
from contextlib import suppress
from functools import partial
from typing import Any, Self

from seedswarm.children.supervision import OPTIONS, Child

# The last output of a child that has ended is read within this.
DRAIN_SECONDS = 1.0
# A child that has closed its output is given this long to exit.
EXIT_SECONDS = 10.0


class PythonChild(asyncio.subprocess.SubprocessStreamProtocol):
    """A child whose pipes end when it does. Left alone, they would last as long as any process that it forked."""

    process: asyncio.subprocess.Process
    _child: Child | None = None

    @classmethod
    async def start(cls, module: str, *arguments: str, **options: Any) -> Self:
        loop, words = asyncio.get_running_loop(), ("-P", "-m", module, *arguments)
        transport, self = await loop.subprocess_exec(
            partial(cls, 1 << 16, loop), sys.executable, *words, **options, **OPTIONS
        )
        self.process = asyncio.subprocess.Process(transport, self, loop)
        self._supervise()
        return self

    def _supervise(self) -> None:
        self._child = Child(self.process.pid)
        if self.process.returncode is not None:
            self.kill()

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        super().connection_made(transport)
        self._close = transport.close

    def process_exited(self) -> None:
        self.kill()
        asyncio.get_running_loop().call_later(DRAIN_SECONDS, self._close)
        super().process_exited()

    def kill(self) -> None:
        if self._child:
            self._child.end()

    async def end(self) -> None:
        """Kill the child and all that it started, and wait until it has gone."""
        self.kill()
        assert self.process.stdin
        self.process.stdin.close()
        await self.process.wait()

    async def status(self) -> int:
        """The exit status of a child that has closed its output. One that runs on all the same is ended."""
        with suppress(TimeoutError):
            await asyncio.wait_for(self.process.wait(), EXIT_SECONDS)
        self.kill()
        return await self.process.wait()
