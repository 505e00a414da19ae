"""A node's side of the protocol. It checks what the coordinator sends and says what to do; it does no I/O."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass, field

from pydantic import ValidationError

from seedswarm import keys, strategies
from seedswarm.arrays import Floats
from seedswarm.chain import Checkpoint, Description, Entry, Genesis, Proposal
from seedswarm.errors import PeerError, UserError, printable
from seedswarm.limits import MAX_METRICS, MAX_NAME_BYTES, SHORT_DIGEST_BYTES
from seedswarm.rounds import Round
from seedswarm.wire import bounds, codec
from seedswarm.wire import seedswarm_pb2 as pb
from seedswarm.wire.invites import Invite


class TryLaterError(Exception):
    """The coordinator cannot take this node just now."""


@dataclass(frozen=True)
class Prepare:
    """Build the objective. With a genesis, also replay the local copy of the chain; then say `ready`."""

    proposal: Proposal
    genesis: Genesis | None
    epoch: int
    timeout: float | None


@dataclass(frozen=True)
class Task:
    """One update, checked. Do its parts in this order, then send its `report`, or `goodbye` after a finish."""

    number: int
    notice: pb.Notice
    rebuild: bool = False
    checkpoint: Checkpoint | None = None
    entries: list[Entry] = field(default_factory=list)
    behind: int = 0
    digest: bool = False
    round: Round | None = None
    units: list[int] = field(default_factory=list)
    finish: pb.Finish | None = None


@dataclass(frozen=True)
class Work:
    answers: list[Floats]
    seconds: float
    error: str = ""


_REFUSALS = {
    pb.Notice.BANNED: "this node is banned",
    pb.Notice.FAILED: "the run has failed",
}
_NOTICES = {
    pb.Notice.TRUSTED: "this node's answers were confirmed, and now count",
    pb.Notice.REJECTED: "work was rejected, and this node is on probation: {}. If nobody has tampered with it, "
    "compare its library versions with the owner's",
    pb.Notice.DIGEST: "the parameters differ from an anchor's {}; rebuilding them",
}


class Conversation:
    """One connection. Raises PeerError if the coordinator breaks the protocol, and UserError if it refuses."""

    def __init__(self, key: keys.Key, invite: Invite, name: str, certificate: bytes) -> None:
        self._key, self._invite, self._name, self._certificate = key, invite, name, certificate
        self._expected: str | None = "challenge"
        self._prepare: Prepare | None = None
        self._generation, self._head, self._updates, self._step_bytes = 0, b"", 0, 0
        self._workers = 0

    def receive(self, message: pb.FromCoordinator) -> pb.FromNode | Prepare | Task | None:
        """Returns a message to send, a thing to do, or None while the run waits for its first anchor."""
        bounds.check(message)
        kind = message.WhichOneof("body")
        if kind == "refusal":
            raise _refusal(message.refusal)
        if kind is None or kind != self._expected:
            raise PeerError(f"a {kind or 'message of no known kind'} was not expected")
        if kind == "challenge":
            return self._hello(message.challenge)
        return self._welcome(message.welcome) if kind == "welcome" else self._task(message.update)

    def describe(self, description: Description) -> pb.FromNode:
        """The answer to a Prepare without a genesis."""
        self._expected = "welcome"
        return pb.FromNode(ready=pb.Ready(description=description.model_dump_json().encode()))

    def ready(self, generation: int, head: bytes, workers: int) -> pb.FromNode:
        self._expected, self._generation, self._head = "update", generation, head
        self._workers = workers
        return pb.FromNode(ready=pb.Ready(generation=generation, head=head, workers=workers))

    def resized(self, message: pb.FromNode, workers: int) -> pb.FromNode:
        """A report, with the number of workers if that has changed."""
        if workers != self._workers:
            message.report.workers = self._workers = workers
        return message

    def _hello(self, challenge: pb.Challenge) -> pb.FromNode:
        self._expected = "welcome"
        hello = pb.Hello(
            version=codec.VERSION,
            key=self._key.public,
            proof=self._key.sign(keys.join_statement(self._invite.run, self._certificate, challenge.nonce)),
            secret=self._invite.secret,
            name=printable(self._name, MAX_NAME_BYTES),
        )
        return pb.FromNode(hello=hello)

    def _welcome(self, welcome: pb.Welcome) -> Prepare | None:
        if not welcome.genesis and not welcome.proposal:
            return None
        genesis = Genesis.parse(welcome.genesis) if welcome.genesis else None
        try:
            proposal = genesis.contents if genesis else Proposal.model_validate_json(welcome.proposal)
        except ValidationError:
            raise PeerError("the proposed objective is malformed") from None
        self._step_bytes = strategies.create(genesis).max_step_bytes if genesis else 0
        timeout = welcome.timeout if 0 < welcome.timeout < math.inf else None
        self._expected, self._prepare = None, Prepare(proposal, genesis, welcome.epoch, timeout)
        return self._prepare

    def _task(self, update: pb.Update) -> Task:
        assert self._prepare is not None
        if update.number != self._updates:
            raise PeerError(f"update {update.number} came in place of {self._updates}")
        checkpoint = (
            self._checkpoint(update.checkpoint, self._prepare.epoch)
            if update.HasField("checkpoint")
            else None
        )
        entries = self._entries(update.page, self._prepare.epoch) if update.HasField("page") else []
        round, units = None, list[int]()
        if update.HasField("lease"):
            round, units = codec.decode_lease(update.lease, self._prepare.proposal.seed, self._generation)
        finish = update.finish if update.HasField("finish") else None
        self._updates += 1
        return Task(
            update.number,
            update.notice,
            update.rebuild,
            checkpoint,
            entries,
            update.behind,
            update.digest,
            round,
            units,
            finish,
        )

    def _checkpoint(self, message: pb.Checkpoint, epoch: int) -> Checkpoint:
        statement = keys.checkpoint_statement(epoch, message.generation, message.head, message.totals)
        if message.generation <= self._generation or not keys.verifies(
            self._invite.run, message.signature, statement
        ):
            raise PeerError("a checkpoint is stale, or not signed by the run's key")
        self._generation, self._head = message.generation, message.head
        return Checkpoint(message.generation, message.head, message.totals, message.signature)

    def _entries(self, page: pb.Page, epoch: int) -> list[Entry]:
        if (
            any(len(step) > self._step_bytes for step in page.steps)
            or self._generation + len(page.steps) >> 32
        ):
            raise PeerError("a step, or the chain, is too long")
        entries = codec.decode_page(page, self._generation, self._head)
        last = entries[-1]
        if not keys.verifies(
            self._invite.run, last.signature, keys.head_statement(epoch, last.generation, last.head)
        ):
            raise PeerError(f"the chain up to generation {last.generation} is not signed by the run's key")
        self._generation, self._head = last.generation, last.head
        return entries


def explain(notice: pb.Notice) -> str:
    return _NOTICES.get(notice.code, "{}").format(codec.reason(notice.reason))


def _refusal(notice: pb.Notice) -> Exception:
    reason = codec.reason(notice.reason)
    if notice.code in (pb.Notice.BUSY, pb.Notice.REPEATED, pb.Notice.UNASKED):
        return TryLaterError(reason)
    return UserError(f"{_REFUSALS.get(notice.code, 'the coordinator refused this node')}: {reason}")


def report(task: Task, work: Work | None, digest: str = "") -> pb.FromNode:
    message = pb.FromNode(
        report=pb.Report(update=task.number, digest=bytes.fromhex(digest)[:SHORT_DIGEST_BYTES])
    )
    if task.round and work:
        codec.encode_answers(message.report, task.round, task.units, work.answers)
        message.report.seconds, message.report.error = work.seconds, codec.reason(work.error)
    return message


def goodbye(error: str = "", digest: str = "", metrics: Mapping[str, float] | None = None) -> pb.FromNode:
    pairs = list((metrics or {}).items())[:MAX_METRICS]
    values = [pb.Metric(name=printable(name, MAX_NAME_BYTES), value=value) for name, value in pairs]
    return pb.FromNode(
        goodbye=pb.Goodbye(error=codec.reason(error), digest=bytes.fromhex(digest), report=values)
    )
