"""The node's I/O: it keeps a connection open, and carries out what its `conversation` makes of each message."""

from __future__ import annotations

import asyncio
import logging
import random
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from contextlib import AbstractAsyncContextManager, AsyncExitStack
from dataclasses import dataclass, replace

from seedswarm.core import conversation
from seedswarm.core.chain import amendments
from seedswarm.core.chain.genesis import Genesis
from seedswarm.core.conversation import Conversation, DivergedError, Prepare, Role, Task, TryLaterError
from seedswarm.core.errors import LostError, UserError, printable, without_folders
from seedswarm.core.limits import HANDSHAKE_SECONDS
from seedswarm.core.rounds.round import Work
from seedswarm.core.wire import codec
from seedswarm.core.wire import seedswarm_pb2 as pb
from seedswarm.core.wire.invites import Invite, split_address
from seedswarm.core.wire.reported import Reported
from seedswarm.network import scopes
from seedswarm.storage.archive import Archive, stored_lineage, stored_tip
from seedswarm.util import machine
from seedswarm_node import recovery
from seedswarm_node.connection import Connection
from seedswarm_node.engine import Engine
from seedswarm_node.folder import NodeFolder
from seedswarm_node.inbox import Inbox
from seedswarm_node.recovery import ConflictError, Recovery
from seedswarm_node.replica import divergence
from seedswarm_node.status import LOADING, OFFLINE, WAITS

log = logging.getLogger("seedswarm")
# The log for a connection that is lost or refused, which the other end logs too.
link_log = log.getChild("link")


@dataclass(frozen=True)
class Ending:
    """Why and where the run finished, as this node saw it."""

    reason: str
    generation: int
    digest: str


class Client(ABC):
    """A node that works for one run, and reconnects whenever it must.

    Its public methods, apart from `run`, are for a tab, a relay or a simulated node to override.
    """

    def __init__(self, invite: Invite, folder: NodeFolder, name: str, engine: Engine) -> None:
        self.engine, self.role = engine, Role(name, wants_progress=True)
        self.on_joined: Callable[[Prepare], None] = lambda prepare: None
        self.certificate = b""
        self._invite, self._folder = invite, folder
        self._now = asyncio.get_running_loop().time
        is_member = folder.store.note("run") == invite.run.hex()
        self.recovery = Recovery(folder.path, is_member, random.Random(), self._now())
        self._stack = AsyncExitStack()
        self._resumes = False
        """Whether the stream has had no lease yet, so that its first may be the one that the last stream ended on."""

    @abstractmethod
    def connect(self) -> AbstractAsyncContextManager[Connection]:
        """Connect to the hub. Raises LostError."""

    @abstractmethod
    async def agree(self, prepare: Prepare) -> None:
        """Raise UserError unless the volunteer agrees to what a Welcome asks for. None of its code has run yet."""

    @abstractmethod
    async def catch_up(self, genesis: Genesis, addresses: list[str], alone: bool = False) -> None:
        """Fetch history from peers. `alone` says that the hub cannot be reached."""

    async def run(self) -> Ending:
        """Work until the run reaches its stop. Raises UserError if this node cannot take part."""
        self._stack.push_async_callback(self.engine.shut_down)
        async with self._stack:
            while True:
                try:
                    return await self._attempt()
                except Exception as error:
                    retry = self.recovery.failed(error)
                self.engine.status.obstacle = OFFLINE
                if retry.complaint:
                    (link_log if retry.about_link else log).warning("%s; trying again", retry.complaint)
                await asyncio.sleep(retry.seconds)

    @property
    def workers(self) -> int:
        return self.engine.pool.size

    async def loaded(self, prepare: Prepare) -> None:  # noqa: B027
        """A hook, called when the stored chain has been replayed and just before the node says it is ready."""

    async def chain_dropped(self) -> None:
        """Let go of all that rests on the stored chain, which a restore has overruled."""
        self.engine.invalidate()

    async def follow(self, task: Task) -> str:
        return await self.engine.follow(task)

    async def evaluate(self, task: Task) -> Work:
        assert task.round is not None
        return await self.engine.pool.evaluate(
            task.round, task.units, task.update.lease.split, resume=self._resumes
        )

    def notify(self, notice: pb.Notice) -> None:
        log.info("%s", conversation.explain(notice))

    async def _attempt(self) -> Ending:
        folder = self._folder
        if self.recovery.turns_to_peers(folder.peers, self._now()) and (genesis := folder.store.genesis()):
            await self.catch_up(genesis, folder.peers, alone=True)
        async with self.connect() as connection:
            inbox, self.certificate = Inbox(connection), connection.certificate
            try:
                return await self._converse(connection, inbox)
            except DivergedError as error:
                raise TryLaterError(await self._diverged(error)) from None
            except UserError as error:
                cause = self._with_evidence(error)
                await connection.leave(conversation.goodbye(self._anonymous(str(cause))))
                raise cause from None
            except asyncio.CancelledError:
                await connection.leave(conversation.goodbye())
                raise
            finally:
                self.recovery.disconnected(self._now())
                inbox.close()

    async def _diverged(self, error: DivergedError) -> str:
        """Give way to a restore, or else keep any proof of two histories. Returns why the node calls again."""
        store, path, run = self._folder.store, self._folder.path, self._invite.run
        end = store.last() or store.checkpoint()
        if end and divergence.give_way(store, end.generation, path):
            await self.chain_dropped()
            return "this node's chain was not the restored one"
        try:
            recovery.check_divergence(run, stored_lineage(store), store.last(), error.theirs)
        except ConflictError as conflict:
            return divergence.keep_evidence(path, run, conflict)
        return str(error)

    def _with_evidence(self, error: UserError) -> UserError:
        """The error to stop with. If it shows a conflict of signed restores, the proof is kept."""
        if isinstance(error, ConflictError):
            return UserError(divergence.keep_evidence(self._folder.path, self._invite.run, error))
        return error

    async def _converse(self, connection: Connection, inbox: Inbox) -> Ending:
        folder = self._folder
        role = replace(
            self.role, ticket=folder.ticket, series_ticket=folder.series[1], tip=stored_tip(folder.store)
        )
        host, _ = split_address(connection.address)
        talk = Conversation(self._folder.key, self._invite, role, connection.certificate, host)
        self._resumes = True
        # Until the stream is up, no keepalive notices a silent link.
        if not (await asyncio.wait([inbox.next], timeout=HANDSHAKE_SECONDS))[0]:
            raise LostError(f"{connection.address} does not answer")
        while True:
            match talk.receive(await inbox.take()):
                case pb.FromNode() as message:
                    await connection.send(message)
                case Prepare() as prepare:
                    await connection.send(await self._prepare(talk, prepare, connection))
                case Task(finish=None) as task:
                    self._add_peers(task.update.peers, connection)
                    self._keep_bans(task)
                    reply = await self._work(task, inbox)
                    self._resumes &= task.round is None
                    await connection.send(talk.resized(reply, self.workers))
                case Task(finish=pb.Finish() as finish) as task:
                    return await self._finish(task, finish, connection)
                case pb.Welcome(restoring=True):
                    log.info("the owner is restoring the run; offering this node's copy of the chain")
                    await connection.send(talk.offer(self._archive().offer()))
                case pb.Fetch(after=after):
                    await connection.send(pb.FromNode(page=self._archive().page(after)))
                case _:
                    log.info("the run waits for its first anchor")
                    self.engine.status.obstacle = WAITS[pb.Progress.ANCHOR]

    def _archive(self) -> Archive:
        if not (genesis := self._folder.store.genesis()):
            raise TryLaterError("the run is being restored")
        return Archive(self._folder.store, genesis)

    def _add_peers(self, addresses: Iterable[str], connection: Connection) -> list[str]:
        usable = [address for address in addresses if scopes.in_scope(address, connection.host)]
        self._folder.add_peers(usable)
        return usable

    def _keep_bans(self, task: Task) -> None:
        if task.update.HasField("banned"):
            self._folder.keep_bans(task.update.banned)

    def _anonymous(self, text: str) -> str:
        """An error without this machine's name. Only the owner's own anchor may also tell its folders."""
        text = machine.without_host_name(text)
        return text if self.engine.is_owners else without_folders(text)

    async def _prepare(self, talk: Conversation, prepare: Prepare, connection: Connection) -> pb.FromNode:
        await self.agree(prepare)
        self.engine.status.obstacle = LOADING
        if (genesis := prepare.genesis) is None:
            survey = await self.engine.survey(prepare)
            return talk.describe(survey.description, survey.profile.to_send())
        await self.engine.set_up(prepare, genesis)
        store = self._folder.store
        recovery.check_not_ahead(stored_lineage(store), store.tip(genesis)[0], prepare)
        if divergence.follow_restore(store, store.tip(genesis)[0], prepare.lineage, self._folder.path):
            self.engine.invalidate()
        self._folder.keep_bans(prepare.welcome.banned)
        if prepare.welcome.ticket:
            store.set_notes(ticket=prepare.welcome.ticket.hex())
        if prepare.welcome.series:
            self._folder.keep_series(prepare.welcome.series, prepare.welcome.series_ticket)
        addresses = self._add_peers(prepare.welcome.peers, connection)
        if addresses and recovery.wants_peers(store.tip(genesis)[0], prepare, self.role):
            await self.catch_up(genesis, addresses)
        replica = await self.engine.load(prepare, genesis)
        self.on_joined(prepare)
        log.info("joined %s at %s", prepare.proposal.title, connection.address)
        await self.loaded(prepare)
        self.recovery.joined()
        self.engine.status.rest(self._now())
        profile = self.engine.profile.to_send() if prepare.welcome.wants_profile else b""
        return talk.ready(replica.generation, replica.head, self.workers, store.amendments(), profile)

    async def _work(self, task: Task, inbox: Inbox) -> pb.FromNode:
        status = self.engine.status
        if task.update.HasField("progress"):
            status.progress, status.told_at = task.update.progress, self._now()
        if task.round:
            status.idle_since = None
        if task.asks_anchor or not self._resumes:
            self.engine.pool.drop()
        if task.entries and (last := task.entries[-1]).record.amends:
            changes = printable(amendments.parse(last.record.step).contents.changes, 400)
            log.info(f"a new stage begins at generation {last.generation:,}: {changes}")
        if task.update.notice.code:
            self.notify(task.update.notice)
        if task.update.notice.code == pb.Notice.REJECTED:
            status.rejection = codec.reason(task.update.notice.reason)
            self.engine.pool.doubt()
        digest = await self.follow(task)
        self.recovery.followed()
        began = time.monotonic()
        reported = await self._report(task)
        seconds = time.monotonic() - began
        work = await self._evaluate_lease(task, inbox)
        if task.round:
            status.rest(self._now())
        if work and any(work.errors):
            errors = [{row: self._anonymous(text) for row, text in each.items()} for each in work.errors]
            work = replace(work, errors=errors)
        return conversation.reply(task, work, digest, reported, seconds)

    async def _report(self, task: Task) -> Reported:
        """What the task asks of an anchor, fit to send. Only this machine's log has an error in full."""
        if not task.asks_anchor:
            return Reported()
        reported = await self.engine.pool.report(figures=task.update.report, renews=task.update.scaling)
        if reported.error:
            log.warning("%s", reported.error)
        return replace(reported, error=self._anonymous(reported.error))

    async def _evaluate_lease(self, task: Task, inbox: Inbox) -> Work | None:
        """Evaluate the task's lease. Returns None if it has none, or if a later update replaces it."""
        if task.round is None or inbox.waiting:
            return None
        evaluation = asyncio.create_task(self.evaluate(task))
        try:
            await asyncio.wait([evaluation, inbox.next], return_when=asyncio.FIRST_COMPLETED)
        finally:
            evaluation.cancel()
        await asyncio.wait([evaluation])
        work = None if evaluation.cancelled() else evaluation.result()
        if work:
            self.recovery.evaluated()
            self.engine.status.evaluations += sum(map(task.round.cost, task.units))
            self.engine.status.busy_seconds += work.seconds
        return work

    async def _finish(self, task: Task, finish: pb.Finish, connection: Connection) -> Ending:
        self.engine.pool.drop()
        self._keep_bans(task)
        digest = await self.follow(task)
        generation = self.engine.status.generation
        self._folder.store.add_digests({generation: digest})
        await connection.leave(conversation.final_goodbye(digest, await self._report(task)))
        return Ending(codec.reason(finish.reason), generation, digest)
