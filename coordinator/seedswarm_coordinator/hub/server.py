"""A hub's shell: it feeds nodes' streams to the logic, stores what that asks, and then sends."""

from __future__ import annotations

import asyncio
import logging
import sqlite3
from collections.abc import AsyncIterator, Coroutine, Iterator
from contextlib import asynccontextmanager, contextmanager, suppress
from itertools import count
from typing import Generic, TypeVar

from seedswarm.core.errors import LostError, UserError
from seedswarm.core.limits import INVITE_USES
from seedswarm.core.wire import seedswarm_pb2 as pb
from seedswarm.network import streams, tls
from seedswarm.util import machine
from seedswarm.util.shortages import is_shortage
from seedswarm.util.tasks import stop
from seedswarm_coordinator.hub import lasting_bans
from seedswarm_coordinator.hub.folder import HubFolder
from seedswarm_coordinator.hub.logic import Hub
from seedswarm_coordinator.hub.output import Changes, Output
from seedswarm_coordinator.trust.members import Standing

log = logging.getLogger("seedswarm")

# The owner's commands are noticed within this, and a failed write is tried again after it.
CONTROL_SECONDS = 0.25

_H = TypeVar("_H", bound=Hub)
_Outbox = asyncio.Queue[pb.FromCoordinator | None]


class HubServer(Generic[_H]):
    """Runs a hub's logic, `core`, on asyncio, with its streams and its store."""

    def __init__(self, core: _H, folder: HubFolder, identity: tls.Identity) -> None:
        self.core = core
        self.stirred = asyncio.Event()
        """Wakes `run`. Set it after any call of `core`."""
        self.polled = asyncio.Event()
        self._folder, self._identity = folder, identity
        self._now = asyncio.get_running_loop().time
        self._streams = count()
        self._outboxes: dict[int, _Outbox] = {}
        self._edition: int | None = None
        self._unsaved = Changes()
        self._error: Exception | None = None

    @asynccontextmanager
    async def listening(self, address: str) -> AsyncIterator[int]:
        """Accept nodes at `address`; yields the port."""
        async with streams.accepting(address, self._identity, self.join) as port:
            self.core.gate.capacity = capacity = streams.capacity()
            if capacity < INVITE_USES:
                log.warning(
                    f"the hard limit of {machine.raise_file_limit():,} open files leaves room for {capacity:,} nodes; "
                    "for more, raise it with `ulimit -Hn` or systemd's LimitNOFILE"
                )
            try:
                yield port
            finally:
                self._hang_up()

    async def run(self) -> None:
        """Poll `core` until the run is over. Raises UserError if it failed, and whatever `core` raised in any task."""
        try:
            while True:
                self.stirred.clear()
                if self._error:
                    raise self._error
                self._read_controls()
                await self._carry_out(self.core.poll(self._now()))
                self.polled.set()
                if self.core.over(self._now()) and not self._error:
                    break
                with suppress(TimeoutError):
                    async with asyncio.timeout_at(min(self.core.deadline, self._now() + CONTROL_SECONDS)):
                        await self.stirred.wait()
        finally:
            self._save_last()
            # Otherwise a node that is leaving would wait for its goodbye to be answered.
            self._hang_up()
        if self.core.failure:
            raise UserError(self.core.failure)

    async def run_beside(self, *companions: Coroutine[None, None, None]) -> None:
        """Call `run`, with companion tasks that last no longer. An error in one of them ends the run."""
        main, *others = tasks = [asyncio.create_task(work) for work in (self.run(), *companions)]
        try:
            for finished in asyncio.as_completed(tasks):
                await finished
                if main.done():
                    break
            await main
            if others:
                # Those that were told of the finish are already on their way out.
                await asyncio.wait(others, timeout=streams.CLOSING_SECONDS)
        finally:
            await stop(*tasks)

    @contextmanager
    def calling(self) -> Iterator[None]:
        """Surrounds a call of `core` from another task, and wakes `run` afterwards.

        An exception leaves the logic half way through a change, so it ends `run` before the next poll.
        """
        try:
            yield
        except Exception as error:
            self._error = self._error or error
        finally:
            self.stirred.set()

    def _hang_up(self) -> None:
        for outbox in self._outboxes.values():
            outbox.put_nowait(None)

    def _read_controls(self) -> None:
        if self._edition != (edition := self._folder.store.edition()):
            self._edition = edition
            self.core.control(self._folder.store.controls(self._now()))

    def _prepare_welcome(self) -> None:
        """Read what a node that is about to join depends on. An invite or a ban of a moment ago must already work."""
        self._read_controls()
        if self.core.gate.series:
            self.core.bans.from_other_runs = lasting_bans.keys()

    async def _carry_out(self, output: Output) -> None:
        for member in output.changes.members if self.core.gate.series else ():
            if member.standing is Standing.BANNED:
                lasting_bans.add(member.key)
        if output.changes:
            await self._save(output.changes)
        for stream, message in output.messages:
            if outbox := self._outboxes.get(stream):
                outbox.put_nowait(message)
        for event in output.changes.events:
            log.info("%s", event)

    async def _save(self, changes: Changes) -> None:
        """Store changes, trying until there is room. A full disk holds the run up, and loses nothing."""
        self._unsaved = changes
        for attempt in count():
            try:
                self._folder.store.save(changes)
                break
            except sqlite3.OperationalError as error:
                if not is_shortage(error):
                    raise
                if not attempt:
                    log.warning(f"cannot write to {self._folder.path} ({error}); the run waits until it can")
            await asyncio.sleep(CONTROL_SECONDS)
        self._unsaved = Changes()

    def _save_last(self) -> None:
        """Store the counters on the way out. No node has seen anything else that is unsaved."""
        if not self._unsaved and not self._error:
            with suppress(sqlite3.OperationalError):
                self._folder.store.save(self.core.progress())

    async def join(self, stream: streams.Stream) -> None:
        """Serve one node's stream to its end."""
        number = next(self._streams)
        outbox = self._outboxes[number] = _Outbox()
        with self.calling():
            self._prepare_welcome()
            self.core.opened(number, self._now(), stream.host, stream.origin)
        reader = asyncio.create_task(self._read(stream, number, outbox))
        try:
            while message := await outbox.get():
                await stream.send(message)
        finally:
            reader.cancel()
            del self._outboxes[number]
            with self.calling():
                self.core.closed(number, self._now())

    async def _read(self, stream: streams.Stream, number: int, outbox: _Outbox) -> None:
        try:
            with suppress(LostError):
                while True:
                    message = await stream.receive()
                    with self.calling():
                        self.core.received(number, message, self._now())
        finally:
            outbox.put_nowait(None)
