"""The node's shell: it connects for ever, and carries out what the logic makes of each message."""

from __future__ import annotations

import asyncio
import logging
import random
import sqlite3
from dataclasses import dataclass

from seedswarm.errors import PeerError, UserError
from seedswarm.limits import HANDSHAKE_SECONDS, WINDOW_UPDATES
from seedswarm.wire import codec
from seedswarm.wire import seedswarm_pb2 as pb
from seedswarm.wire.invites import Invite
from seedswarm_node import logic
from seedswarm_node.connection import Connection, LostError, OtherRunError, connect
from seedswarm_node.engine import Engine
from seedswarm_node.folder import NodeFolder
from seedswarm_node.logic import Conversation, Prepare, Task, TryLaterError, Work
from seedswarm_node.pacing import Backoff

log = logging.getLogger("seedswarm")


@dataclass(frozen=True)
class Ending:
    reason: str
    generation: int
    digest: str


class _Inbox:
    """Reads ahead, so that a new update or a broken link interrupts the lease in hand."""

    def __init__(self, connection: Connection) -> None:
        self._queue: asyncio.Queue[pb.FromCoordinator | Exception] = asyncio.Queue(2 * WINDOW_UPDATES)
        self._reader = asyncio.create_task(self._read(connection))
        self.next = asyncio.create_task(self._queue.get())

    async def _read(self, connection: Connection) -> None:
        try:
            while True:
                await self._queue.put(await connection.receive())
        except (LostError, PeerError) as error:
            await self._queue.put(error)

    async def take(self) -> pb.FromCoordinator:
        item = await asyncio.shield(self.next)
        self.next = asyncio.create_task(self._queue.get())
        if isinstance(item, Exception):
            raise item
        return item

    @property
    def waiting(self) -> bool:
        return self.next.done() or not self._queue.empty()

    def close(self) -> None:
        self._reader.cancel()
        self.next.cancel()


class Volunteer:
    def __init__(self, invite: Invite, folder: NodeFolder, name: str, engine: Engine) -> None:
        self.engine = engine
        self._invite, self._folder, self._name = invite, folder, name
        self._backoff = Backoff(random.Random())
        self._has_joined = folder.store.note("run") == invite.run.hex()
        self._trouble = ""

    async def run(self) -> Ending:
        """Until the run reaches its stop. Raises UserError if this node cannot take part."""
        try:
            while True:
                try:
                    async with connect(self._invite) as connection:
                        return await self._converse(connection)
                except (LostError, TryLaterError) as error:
                    # To a member, another run at the address is an outage; to a newcomer, a wrong invite.
                    if isinstance(error, OtherRunError) and not self._has_joined:
                        raise UserError(str(error)) from None
                    self._complain(str(error))
                except PeerError as error:
                    self._complain(f"the coordinator broke the protocol: {error}")
                except (OSError, sqlite3.OperationalError) as error:
                    self._complain(f"cannot write to {self._folder.path}: {error}")
                await asyncio.sleep(self._backoff.next())
        finally:
            await self.engine.close()

    async def evaluate(self, task: Task) -> Work:
        assert task.round is not None
        return await self.engine.pool.evaluate(task.round, task.units)

    def notify(self, notice: pb.Notice) -> None:
        log.info("%s", logic.explain(notice))

    def _complain(self, trouble: str) -> None:
        if trouble != self._trouble:
            log.warning("%s; trying again", trouble)
        self._trouble = trouble

    async def _converse(self, connection: Connection) -> Ending:
        inbox = _Inbox(connection)
        try:
            return await self._follow(connection, inbox)
        except UserError as error:
            await connection.leave(logic.goodbye(str(error)))
            raise
        except asyncio.CancelledError:
            await connection.leave(logic.goodbye())
            raise
        finally:
            inbox.close()

    async def _follow(self, connection: Connection, inbox: _Inbox) -> Ending:
        talk = Conversation(self._folder.key, self._invite, self._name, connection.certificate)
        # Until the stream is up, no keepalive notices a silent link.
        if not (await asyncio.wait([inbox.next], timeout=HANDSHAKE_SECONDS))[0]:
            raise LostError(f"{connection.address} does not answer")
        while True:
            match talk.receive(await inbox.take()):
                case pb.FromNode() as message:
                    await connection.send(message)
                case Prepare() as prepare:
                    await connection.send(await self._prepare(talk, prepare, connection.address))
                case Task(finish=None) as task:
                    report = await self._work(task, inbox)
                    await connection.send(talk.resized(report, self.engine.pool.size))
                case Task(finish=pb.Finish() as finish) as task:
                    return await self._finish(task, finish, connection)
                case _:
                    log.info("the run waits for its first anchor")

    async def _prepare(self, talk: Conversation, prepare: Prepare, address: str) -> pb.FromNode:
        if prepare.genesis is None:
            return talk.describe(await self.engine.build(prepare))
        replica, workers = await self.engine.load(prepare, prepare.genesis), self.engine.pool.size
        log.info(
            "joined %s at %s, with %d worker%s", prepare.proposal.title, address, workers, "s"[: workers - 1]
        )
        self._has_joined, self._trouble = True, ""
        return talk.ready(replica.generation, replica.head, workers)

    async def _work(self, task: Task, inbox: _Inbox) -> pb.FromNode:
        if task.notice.code:
            self.notify(task.notice)
        digest = await self.engine.follow(task)
        self._backoff.reset()
        if task.round is None or inbox.waiting:
            return logic.report(task, None, digest)
        evaluation = asyncio.create_task(self.evaluate(task))
        try:
            await asyncio.wait([evaluation, inbox.next], return_when=asyncio.FIRST_COMPLETED)
        finally:
            evaluation.cancel()
        await asyncio.wait([evaluation])
        work = None if evaluation.cancelled() else evaluation.result()
        if work:
            self.engine.status.evaluations += sum(map(task.round.cost, task.units))
            self.engine.status.busy_seconds += work.seconds
        return logic.report(task, work, digest)

    async def _finish(self, task: Task, finish: pb.Finish, connection: Connection) -> Ending:
        digest = await self.engine.follow(task)
        generation = self.engine.status.generation
        self.engine.remember(generation, digest)
        metrics, error = await self.engine.pool.report() if finish.report else ({}, "")
        await connection.leave(logic.goodbye(error, digest, metrics))
        return Ending(codec.reason(finish.reason), generation, digest)
