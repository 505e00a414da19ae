"""The coordinator's shell: it feeds gRPC streams to the logic, stores what that asks, and then sends."""

from __future__ import annotations

import asyncio
import logging
import random
import sqlite3
from collections.abc import AsyncIterator, Coroutine, Iterator
from contextlib import asynccontextmanager, contextmanager, suppress
from itertools import count

import grpc
from google.protobuf.message import DecodeError

from seedswarm.errors import UserError
from seedswarm.runfile import RunFile
from seedswarm.wire import seedswarm_pb2 as pb
from seedswarm.wire import tls, transport
from seedswarm_coordinator.core import Coordinator
from seedswarm_coordinator.folder import RunFolder
from seedswarm_coordinator.listening import bind
from seedswarm_coordinator.output import Changes, Output

log = logging.getLogger("seedswarm")

# The owner's commands are noticed within this, and a failed write is tried again after it.
CONTROL_SECONDS = 0.25
# Lets the last messages leave.
CLOSING_SECONDS = 2.0

_Context = grpc.aio.ServicerContext[bytes, pb.FromCoordinator]


class Server:
    def __init__(self, run: RunFile, folder: RunFolder) -> None:
        self._run, self._folder = run, folder
        self._identity = tls.Identity.create(folder.key)
        self._now = asyncio.get_running_loop().time
        self.core = Coordinator(
            run, folder.key, self._identity.certificate, folder.saved(), random.SystemRandom(), self._now()
        )
        self.working = asyncio.Event()
        """Set once the first node is ready to work."""
        self._streams = count()
        self._outboxes: dict[int, asyncio.Queue[pb.FromCoordinator | None]] = {}
        self._stirred = asyncio.Event()
        self._edition: int | None = None
        self._unsaved = Changes()

    @asynccontextmanager
    async def listening(self, address: str) -> AsyncIterator[int]:
        """Accept nodes at `address`; yields the port."""
        server = transport.server()
        handler: grpc.RpcMethodHandler[bytes, pb.FromCoordinator] = grpc.stream_stream_rpc_method_handler(
            self._join, response_serializer=pb.FromCoordinator.SerializeToString
        )
        server.add_generic_rpc_handlers(
            [grpc.method_handlers_generic_handler(transport.SERVICE, {"Join": handler})]
        )
        port = bind(server, address, transport.server_credentials(self._identity))
        self._folder.adopt(self._run)
        await server.start()
        try:
            yield port
        finally:
            for outbox in self._outboxes.values():
                outbox.put_nowait(None)
            await server.stop(CLOSING_SECONDS)

    async def run(self) -> None:
        """Until the run is over. Raises UserError if it failed."""
        try:
            while True:
                self._stirred.clear()
                self._read_controls()
                await self._carry_out(self.core.poll(self._now()))
                if self.core.over(self._now()):
                    break
                with suppress(TimeoutError):
                    async with asyncio.timeout_at(min(self.core.deadline, self._now() + CONTROL_SECONDS)):
                        await self._stirred.wait()
        finally:
            self._save_last()
        if self.core.failure:
            raise UserError(self.core.failure)

    async def run_beside(self, *companions: Coroutine[None, None, None]) -> None:
        """`run`, with tasks that last no longer. An error in one of them ends the run."""
        main, *others = tasks = [asyncio.create_task(work) for work in (self.run(), *companions)]
        try:
            for finished in asyncio.as_completed(tasks):
                await finished
                if main.done():
                    break
            await main
            if others:
                # Those that were told of the finish are already on their way out.
                await asyncio.wait(others, timeout=CLOSING_SECONDS)
        finally:
            for task in tasks:
                task.cancel()
            await asyncio.gather(*tasks, return_exceptions=True)

    def _read_controls(self) -> None:
        if self._edition != (edition := self._folder.store.edition()):
            self._edition = edition
            self.core.control(self._folder.store.controls(self._now()))

    async def _carry_out(self, output: Output) -> None:
        if output.changes:
            await self._save(output.changes)
        if self.core.dispatcher.nodes:
            self.working.set()
        for stream, message in output.messages:
            if outbox := self._outboxes.get(stream):
                outbox.put_nowait(message)
        for event in output.events:
            log.info("%s", event)

    async def _save(self, changes: Changes) -> None:
        """A full disk holds the run up, and loses nothing."""
        self._unsaved = changes
        for attempt in count():
            try:
                self._folder.store.save(changes)
                break
            except sqlite3.OperationalError as error:
                if not attempt:
                    log.warning(
                        "cannot write to %s (%s); the run waits until it can", self._folder.path, error
                    )
            await asyncio.sleep(CONTROL_SECONDS)
        self._unsaved = Changes()

    def _save_last(self) -> None:
        """Keep the counters. Whatever else is unsaved, no node has seen."""
        if not self._unsaved:
            with suppress(sqlite3.OperationalError):
                self._folder.store.save(self.core.progress())

    async def _join(self, _: object, context: _Context) -> None:
        with self._stream() as (stream, outbox):
            reader = asyncio.create_task(self._read(stream, context))
            try:
                while message := await outbox.get():
                    await context.write(message)
            except grpc.aio.InternalError:
                pass  # The node is gone.
            finally:
                reader.cancel()

    @contextmanager
    def _stream(self) -> Iterator[tuple[int, asyncio.Queue[pb.FromCoordinator | None]]]:
        stream = next(self._streams)
        self._outboxes[stream] = asyncio.Queue()
        # An invite made a moment ago must already work.
        self._read_controls()
        self.core.opened(stream, self._now())
        self._stirred.set()
        try:
            yield stream, self._outboxes[stream]
        finally:
            del self._outboxes[stream]
            self.core.closed(stream, self._now())
            self._stirred.set()

    async def _read(self, stream: int, context: _Context) -> None:
        outbox = self._outboxes[stream]
        try:
            while isinstance(data := await context.read(), bytes):
                try:
                    message = pb.FromNode.FromString(data)
                except DecodeError:
                    message = pb.FromNode()
                self.core.received(stream, message, self._now())
                self._stirred.set()
        finally:
            outbox.put_nowait(None)
