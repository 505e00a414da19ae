"""A node's side of the protocol. It checks what the coordinator sends and says what to do; it does no I/O."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial

from seedswarm.core.chain import amendments, signing
from seedswarm.core.chain.amendments import Amendment
from seedswarm.core.chain.genesis import Description, Genesis, Proposal
from seedswarm.core.chain.lineage import Lineage
from seedswarm.core.chain.records import Checkpoint, Entry
from seedswarm.core.errors import BannedError, ProtocolError, RefusedError, UserError, printable
from seedswarm.core.history.pages import Paging
from seedswarm.core.history.verifier import ChainVerifier
from seedswarm.core.limits import MAX_DESCRIPTION_BYTES, MAX_METRICS, MAX_NAME_BYTES, SHORT_DIGEST_BYTES
from seedswarm.core.rounds.round import Round, Work
from seedswarm.core.wire import bounds, codec
from seedswarm.core.wire import seedswarm_pb2 as pb
from seedswarm.core.wire.invites import Invite, join_address, split_address
from seedswarm.core.wire.profile import Profile
from seedswarm.core.wire.reported import NO_REPORT, Reported
from seedswarm.core.wire.trust_settings import Trust


class TryLaterError(Exception):
    """The coordinator cannot take this node just now."""


class DivergedError(TryLaterError):
    """The coordinator's chain is not this node's. `theirs` is what it claims at the node's generation."""

    def __init__(self, reason: str, theirs: pb.SignedHead) -> None:
        super().__init__(reason)
        self.theirs = theirs


@dataclass(frozen=True)
class Role:
    """What a node says of itself."""

    name: str
    ticket: bytes = b""
    relay: bool = False
    share_port: int = 0
    series_ticket: bytes = b""
    wants_progress: bool = False
    tip: pb.Offer = field(default_factory=pb.Offer)
    """The signed end of its chain."""


@dataclass(frozen=True)
class Prepare:
    """An instruction to build the objective and, with a genesis, to replay the stored chain and say `ready`."""

    proposal: Proposal
    genesis: Genesis | None
    timeout: float | None
    lineage: Lineage = field(default_factory=Lineage)
    trust: Trust = field(default_factory=Trust)
    amendment: Amendment | None = None
    """It began the stage that `proposal` is of."""
    profile: Profile = field(default_factory=Profile)
    description: str = ""
    page: str = ""
    """The HOST:PORT of the run's page, if that is public."""
    welcome: pb.Welcome = field(default_factory=pb.Welcome)
    """The message itself, for the fields that need no parsing."""
    kits: Sequence[bytes] = ()
    """The digests of the kits that the run has signed."""


@dataclass(frozen=True)
class Task:
    """An update, with its history verified and its lease decoded.

    Do its parts in the schema's order, then send its `reply`, or `goodbye` after a finish.
    """

    update: pb.Update
    checkpoint: Checkpoint | None = None
    entries: list[Entry] = field(default_factory=list)
    round: Round | None = None
    units: list[int] = field(default_factory=list)

    @property
    def finish(self) -> pb.Finish | None:
        return self.update.finish if self.update.HasField("finish") else None

    @property
    def asks_anchor(self) -> bool:
        """Whether it asks for what only an anchor is trusted with: the objective's report, or a new scaling."""
        return self.update.report or self.update.scaling


_REFUSALS = {pb.Notice.BANNED: "this node is banned", pb.Notice.FAILED: "the run has failed"}
_NOTICES = {
    pb.Notice.TRUSTED: "this node's answers were confirmed, and now count",
    pb.Notice.REJECTED: "this node is set aside: {}. It is examined again by itself while an anchor is online; "
    "if this goes on, compare its library versions with the owner's",
    pb.Notice.DIGEST: "the parameters differ from an anchor's {}; rebuilding them",
    pb.Notice.SHARING: "other members are being sent to {} for the history",
    pb.Notice.UNREACHABLE: "the coordinator cannot reach this node at {}, so it sends nobody here; open or "
    "forward that port",
}


class Conversation:
    """The node's state in one connection: it turns each message into a response or a thing to do.

    Raises ProtocolError if the coordinator breaks the protocol, and UserError if it refuses.
    """

    def __init__(
        self, key: signing.Signer, invite: Invite, role: Role, certificate: bytes, host: str = ""
    ) -> None:
        """`host` is the one that was dialled."""
        self._host = host
        self._key, self._invite, self._role, self._certificate = key, invite, role, certificate
        self._signed_by_run = partial(key.verifies, invite.run)
        self._expected: str | None = "challenge"
        self._round: Round | None = None
        self._updates = self._workers = 0

    def receive(self, message: pb.FromCoordinator) -> pb.FromNode | Prepare | Task | pb.Welcome | pb.Fetch:
        """Check a message, and return one to send or a thing to do.

        A Welcome is returned only if the run is waiting for an anchor, or is being restored.
        """
        bounds.check(message)
        kind = message.WhichOneof("body")
        if kind == "refusal":
            raise _refusal(message.refusal)
        if kind is None or kind != self._expected:
            raise ProtocolError(f"a {kind or 'message of no known kind'} was not expected")
        if kind == "challenge":
            return self._hello(message.challenge)
        if kind == "fetch":
            return message.fetch
        return self._welcome(message.welcome) if kind == "welcome" else self._task(message.update)

    def describe(self, description: Description, profile: bytes = b"") -> pb.FromNode:
        """The message that describes the objective, in answer to a Prepare without a genesis."""
        self._expected = "welcome"
        return pb.FromNode(
            ready=pb.Ready(description=description.model_dump_json().encode(), profile=profile)
        )

    def offer(self, offer: pb.Offer) -> pb.FromNode:
        """The message that offers this node's chain to a restore."""
        self._expected = "fetch"
        return pb.FromNode(offer=offer)

    def ready(
        self,
        generation: int,
        head: bytes,
        workers: int,
        stages: Iterable[Amendment] = (),
        profile: bytes = b"",
    ) -> pb.FromNode:
        """`stages` are the amendments that the node's chain holds."""
        assert self._prepare.genesis is not None
        self._verifier = ChainVerifier(
            self._signed_by_run, self._prepare.genesis, self._prepare.lineage, generation, head, stages
        )
        self._expected, self._workers = "update", workers
        return pb.FromNode(ready=pb.Ready(generation=generation, head=head, workers=workers, profile=profile))

    def resized(self, message: pb.FromNode, workers: int) -> pb.FromNode:
        """Add the number of workers to a reply, if that number has changed."""
        if workers != self._workers:
            message.report.workers = self._workers = workers
        return message

    def _hello(self, challenge: pb.Challenge) -> pb.FromNode:
        if mismatch := codec.version_mismatch(codec.VERSION, challenge.version):
            raise UserError(mismatch)
        self._expected, role = "welcome", self._role
        hello = proving(self._key, self._invite.run, self._certificate, challenge)
        hello.secret, hello.name = self._invite.secret, printable(role.name, MAX_NAME_BYTES)
        hello.ticket, hello.relay, hello.share_port = role.ticket, role.relay, role.share_port
        hello.series_ticket, hello.wants_progress = role.series_ticket, role.wants_progress
        hello.tip.CopyFrom(role.tip)
        return pb.FromNode(hello=hello)

    def _welcome(self, welcome: pb.Welcome) -> Prepare | pb.Welcome:
        if not welcome.genesis and not welcome.proposal:
            return welcome
        genesis = Genesis.parse(welcome.genesis) if welcome.genesis else None
        try:
            amendment = amendments.parse(welcome.amendment) if genesis and welcome.amendment else None
            stage = genesis and amendments.stage_of(genesis, amendment)
            proposal = stage.contents if stage else Proposal.model_validate_json(welcome.proposal)
            trust = Trust.model_validate_json(welcome.trust or "{}")
            profile = Profile.unpack(welcome.profile)
            if genesis:
                Paging(genesis, [amendment] if amendment else [])  # Refuses settings that no strategy takes.
        except ValueError:
            raise ProtocolError("the run's settings are malformed") from None
        self._expected = None
        self._prepare = Prepare(
            proposal,
            genesis,
            welcome.timeout if 0 < welcome.timeout < math.inf else None,
            Lineage.read(welcome.lineage, self._signed_by_run),
            trust,
            amendment,
            profile,
            printable(welcome.description, MAX_DESCRIPTION_BYTES),
            _page(welcome.page, self._host),
            welcome,
            self._signed_kits(welcome.kits),
        )
        return self._prepare

    def _signed_kits(self, signed: bytes) -> list[bytes]:
        digests, signature = signed[: -signing.SIGNATURE_BYTES], signed[-signing.SIGNATURE_BYTES :]
        if signed and not self._signed_by_run(signature, signing.kits_statement(digests)):
            raise ProtocolError("the kits' digests are not signed by the run")
        return [digests[at : at + bounds.HASH_BYTES] for at in range(0, len(digests), bounds.HASH_BYTES)]

    def _task(self, update: pb.Update) -> Task:
        if update.number != self._updates:
            raise ProtocolError(f"update {update.number} came in place of {self._updates}")
        verifier, round, units = self._verifier, None, list[int]()
        checkpoint = None
        if update.HasField("checkpoint"):
            if self._role.relay:
                raise ProtocolError("a relay was sent a checkpoint in place of the history")
            checkpoint = verifier.jump(codec.decode_checkpoint(update.checkpoint))
        entries = verifier.extend(update.page) if update.HasField("page") else []
        if update.HasField("lease"):
            if self._prepare.amendment and verifier.generation < self._prepare.amendment.generation:
                raise ProtocolError("a lease came for a stage that has ended")
            round, units = codec.decode_lease(
                update, self._prepare.proposal.seed, verifier.generation, self._round
            )
            self._round = round
        self._updates += 1
        return Task(update, checkpoint, entries, round, units)


def proving(key: signing.Signer, run: bytes, certificate: bytes, challenge: pb.Challenge) -> pb.Hello:
    proof = key.sign(signing.join_statement(run, certificate, challenge.nonce))
    return pb.Hello(version=codec.VERSION, key=key.public, proof=proof)


def _page(address: str, dialled: str) -> str:
    """A page's address as this node can reach it. Anything but a host and a port is left out."""
    try:
        host, port = split_address(address)
    except UserError:
        return ""
    return join_address(dialled, port) if host == "0.0.0.0" else address


def explain(notice: pb.Notice) -> str:
    return _NOTICES.get(notice.code, "{}").format(codec.reason(notice.reason))


def _refusal(notice: pb.Notice) -> Exception:
    reason = codec.reason(notice.reason)
    if notice.code in (pb.Notice.BUSY, pb.Notice.REPEATED, pb.Notice.UNASKED):
        return TryLaterError(reason)
    if notice.code == pb.Notice.DIVERGED:
        return DivergedError(reason, notice.head)
    line = f"{_REFUSALS.get(notice.code, 'the coordinator refused this node')}: {reason}"
    return (BannedError if notice.code == pb.Notice.BANNED else RefusedError)(line, notice.code, reason)


def reply(
    task: Task, work: Work | None, digest: str = "", reported: Reported = NO_REPORT, seconds: float = 0.0
) -> pb.FromNode:
    """Build the reply to an update. `seconds` is the time that it took to make what is `reported`."""
    message = pb.FromNode(
        report=pb.Report(
            update=task.update.number,
            digest=bytes.fromhex(digest)[:SHORT_DIGEST_BYTES],
            details=reported.details.encode() if task.update.report else None,
        )
    )
    # Beside figures, an error is the scaling's.
    if task.update.report and not reported.figures:
        message.report.report_error = codec.reason(reported.error)
    if task.round and work:
        codec.encode_answers(
            message.report,
            task.round,
            task.units,
            work.answers,
            work.losses if task.update.lease.exact else None,
        )
        codec.encode_errors(message.report, work.errors)
        message.report.seconds = work.seconds
    if task.asks_anchor:
        message.report.report.extend(_metrics(reported.figures))
        message.report.scaling.extend(reported.scaling)
        message.report.report_seconds = seconds
    return message


def goodbye(error: str = "") -> pb.FromNode:
    """Leave a run that goes on."""
    return pb.FromNode(goodbye=pb.Goodbye(error=codec.reason(error)))


def final_goodbye(digest: str, reported: Reported) -> pb.FromNode:
    """Leave a run that has finished, with the digest of its last parameters and any report on those."""
    return pb.FromNode(
        goodbye=pb.Goodbye(
            error=codec.reason(reported.error),
            digest=bytes.fromhex(digest),
            report=_metrics(reported.figures),
            values=_metrics(reported.values),
            slopes=_metrics(reported.slopes),
            details=reported.details.encode(),
        )
    )


def _metrics(figures: Mapping[str, float | str]) -> list[pb.Metric]:
    pairs = list(figures.items())[:MAX_METRICS]
    return [_metric(printable(name, MAX_NAME_BYTES), value) for name, value in pairs]


def _metric(name: str, value: float | str) -> pb.Metric:
    if isinstance(value, str):
        return pb.Metric(name=name, word=printable(value, MAX_NAME_BYTES))
    return pb.Metric(name=name, flag=value) if isinstance(value, bool) else pb.Metric(name=name, value=value)
