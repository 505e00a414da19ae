"""The node's end of a worker in a tab. The page runs each in a sandboxed frame: see static/sandboxes.js."""

from __future__ import annotations

import asyncio
import pickle
from typing import Any

from seedswarm.core.errors import printable
from seedswarm.core.limits import MAX_REASON_BYTES
from seedswarm.sandbox.refusals import Refusal
from seedswarm.util import tab
from seedswarm.util.memory import own_memory
from seedswarm_node.workers.runner import PipedRunner


class Sandboxed(PipedRunner):
    """A `Runner` for a worker in a frame."""

    is_unwatched = False

    def __init__(self) -> None:
        super().__init__(pipe := asyncio.StreamReader())
        self._pipe, self._cause, self._ended = pipe, "", asyncio.Event()
        self._handle = tab.host().spawn(tab.callback(self._receive), tab.callback(self._close))

    @classmethod
    async def spawn(cls) -> Sandboxed:
        return cls()

    def refusals(self) -> list[Refusal]:
        return []

    async def wait(self) -> None:
        await self._ended.wait()

    async def end(self) -> None:
        self._close("it was ended")

    def _receive(self, data: Any) -> None:
        self._pipe.feed_data(data.to_bytes())

    def _close(self, cause: str) -> None:
        if not self._ended.is_set():
            self._handle.end()
            # A traceback has its cause at the end.
            self._cause = printable(cause[-MAX_REASON_BYTES:], MAX_REASON_BYTES)
            self._pipe.feed_eof()
            self._ended.set()

    def _send(self, request: object) -> None:
        self._handle.send(tab.converted(pickle.dumps(request)))

    def _memory_bytes(self) -> int:
        """A browser does not say, but the node's own Python is about as large."""
        return own_memory()

    async def _ending(self) -> str:
        return self._cause
