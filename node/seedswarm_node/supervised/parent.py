"""Starts and watches a node in a child process, which is asked to stop by closing its standard input."""

from __future__ import annotations

import asyncio
import json
import logging
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import ClassVar

from seedswarm.children.python_child import PythonChild
from seedswarm.core.errors import BannedError, UserError
from seedswarm.objectives.local import Local
from seedswarm_node.supervised.output import Output

log = logging.getLogger("seedswarm")

STOP_SECONDS = 10.0
# A child that crashes this often in a row is not started again.
CRASHES = 3
# The count begins anew after one that has lasted this long.
HEALTHY_SECONDS = 60.0


@dataclass(frozen=True)
class Orders:
    """What the child is to do. Orders go by standard input, since anyone can read a command line."""

    invite: str
    folder: str
    name: str
    local: Local
    workers: int = 1

    runner: ClassVar[str] = "seedswarm_node.supervised.child"
    """The module whose `run` is given these fields in the child."""


Listener = Callable[[dict[str, str]], None]
"""A callback that is given each fact that a child passes to `child.tell`."""


class NodeProcess:
    """The parent's handle on a node in a child process."""

    def __init__(self, child: PythonChild, output: Output, listener: Listener | None) -> None:
        self._process, self.kill = child.process, child.kill
        self._output, self._listener = output, listener
        self._error, self._banned = "", False
        self._readers = asyncio.gather(self._read_facts(), self._pass_output())

    @classmethod
    @asynccontextmanager
    async def running(cls, orders: Orders, listener: Listener | None = None) -> AsyncIterator[NodeProcess]:
        started = await PythonChild.start("seedswarm_node.supervised.entry", orders.runner)
        child, process = cls(started, Output(orders.name, Path(orders.folder)), listener), started.process
        assert process.stdin is not None
        try:
            process.stdin.write(json.dumps(asdict(orders)).encode() + b"\n")
            yield child
        finally:
            process.stdin.close()
            try:
                await asyncio.wait([child._readers], timeout=STOP_SECONDS)
            finally:
                if not child._readers.done():
                    child.kill()
            await process.wait()

    async def wait(self) -> bool:
        """Wait for the child to end, and return whether it saw the run finish. Raises UserError if it gave up."""
        await asyncio.shield(self._readers)
        code = await self._process.wait()
        if code:
            self._output.show_last()
        if self._error:
            raise (BannedError if self._banned else UserError)(self._error)
        return code == 0

    async def _read_facts(self) -> None:
        assert self._process.stdout is not None
        async for line in self._process.stdout:
            fact = json.loads(line)
            if "warning" in fact:
                self._output.warn(fact["warning"])
                continue
            self._error = fact.get("error", self._error)
            self._banned |= "banned" in fact
            if self._listener:
                self._listener(fact)

    async def _pass_output(self) -> None:
        """Log what the child prints. It is read in pieces, since a line may be of any length."""
        assert self._process.stderr is not None
        while piece := await self._process.stderr.read(1 << 16):
            self._output.printed(piece.decode(errors="replace"), asyncio.get_running_loop().time())


async def keep_running(orders: Orders) -> None:
    """Run a node until the run finishes, starting it again if it crashes."""
    now, crashes = asyncio.get_running_loop().time, 0
    while crashes < CRASHES:
        started = now()
        async with NodeProcess.running(orders) as child:
            if await child.wait():
                return
        crashes = 1 if now() - started > HEALTHY_SECONDS else crashes + 1
        log.warning("%s crashed", orders.name)
    raise UserError(f"{orders.name} crashed {CRASHES} times in a row; its output is above")
