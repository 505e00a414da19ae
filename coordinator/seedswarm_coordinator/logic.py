"""The coordinator's logic: the hub that founds the run, makes its steps and signs them. It does no I/O."""

from __future__ import annotations

import math
import random
from collections.abc import Iterable
from dataclasses import asdict, dataclass, field

from pydantic import ValidationError

from seedswarm.core.chain import signing
from seedswarm.core.chain.genesis import Description, Genesis
from seedswarm.core.chain.lineage import Lineage
from seedswarm.core.errors import ProtocolError, UserError, printable, without_folders
from seedswarm.core.history.pages import History
from seedswarm.core.limits import FAREWELL_SECONDS, MAX_NAME_BYTES
from seedswarm.core.wire import bounds
from seedswarm.core.wire import seedswarm_pb2 as pb
from seedswarm.core.wire.profile import Profile
from seedswarm.objectives.compare import Survey
from seedswarm.runs.runfile import RunFile
from seedswarm.search.driver import Tuned
from seedswarm.storage.archive import Tip
from seedswarm.storage.keys import Key
from seedswarm_coordinator.delays import Delays
from seedswarm_coordinator.forecast import Forecast
from seedswarm_coordinator.generations import Generations, Interrupted, Observer, Outcome
from seedswarm_coordinator.hub.controls import Controls
from seedswarm_coordinator.hub.feed import Feed, diverged
from seedswarm_coordinator.hub.logic import Hub
from seedswarm_coordinator.hub.output import Changes, RefusalError
from seedswarm_coordinator.hub.sessions import Sent, Session, Stage
from seedswarm_coordinator.known_points import KnownPoints
from seedswarm_coordinator.ledger import Ledger
from seedswarm_coordinator.peer_directory import PeerDirectory
from seedswarm_coordinator.reports import Reports, figures_in
from seedswarm_coordinator.scaling_renewals import ScalingRenewals
from seedswarm_coordinator.scheduling import waiting
from seedswarm_coordinator.stale.finding import STALE_NOTE, OwnChain
from seedswarm_coordinator.stale.roll_call import RollCall
from seedswarm_coordinator.tied_pairs_warning import TiedPairs
from seedswarm_coordinator.trust.members import Member

# A wait shorter than this is only nodes starting up, and not worth a line.
SITUATION_SECONDS = 8.0


@dataclass(frozen=True)
class Saved:
    """What a run's folder holds when the coordinator starts."""

    history: History
    genesis: Genesis | None = None
    lineage: Lineage = field(default_factory=Lineage)
    members: dict[Member, bool] = field(default_factory=dict)
    """Each member, and whether it was online."""
    seconds: float = 0.0
    outcome: Outcome | None = None
    best: tuple[int, float] | None = None
    """The generation whose parameters have the lowest loss that an anchor measured, and that loss."""
    interrupted: Interrupted = field(default_factory=Interrupted)
    known: dict[bytes, tuple[float, str]] = field(default_factory=dict)
    repeats: bool | None = None
    tuned: Tuned = field(default_factory=dict)
    profile: Profile = field(default_factory=Profile)
    converged: bool = False
    reported_at: int = -1
    """The generation of the last report, whether that had figures, was empty or failed."""
    residuals_loss: float = math.inf
    """The loss of the residuals that are stored for the page."""


def survey_in(ready: pb.Ready) -> Survey:
    """What an anchor says of the objective that it was asked to build."""
    try:
        description = Description.model_validate_json(ready.description)
    except ValidationError:
        raise ProtocolError("the objective's description is malformed") from None
    return Survey(description, _profile_in(ready))


def _profile_in(ready: pb.Ready) -> Profile:
    try:
        return Profile.unpack(ready.profile)
    except ValidationError:
        raise ProtocolError("the objective's profile is malformed") from None


def _values(metrics: Iterable[pb.Metric]) -> dict[str, float | str]:
    return {
        printable(metric.name, MAX_NAME_BYTES): printable(metric.word, MAX_NAME_BYTES)
        or (metric.flag if metric.HasField("flag") else metric.value)
        for metric in metrics
    }


class Coordinator(Hub):
    def __init__(
        self, run: RunFile, key: Key, certificate: bytes, saved: Saved, rng: random.Random, now: float
    ) -> None:
        super().__init__(key.public, certificate, saved.members, run.trust, rng, now)
        self.gate.takes_tickets = True
        self.wait_for = 0
        """Begin only when this many nodes are ready, anchors included."""
        self.roll_call = RollCall(saved.members)
        """Nothing is signed while this is open."""
        self.reports = Reports(saved.residuals_loss)
        self._reported_at = saved.reported_at
        self._renewals = ScalingRenewals()
        self._ties = TiedPairs()
        self.observers: list[Observer] = [self._ties]
        self.generations: Generations | None = None
        self.seconds = saved.seconds
        self._run, self._key, self._saved = run, key, saved
        self._profile = saved.profile
        self._directory = PeerDirectory(rng)
        self._forecast, self.bulletin.description = Forecast(run.stop), run.description
        self._delays, self._delay, self._idleness = Delays(), "", ""
        self._situation, self._situation_at = "", math.inf
        self.must_end = False
        """Whether to refuse a run that has no way to end, since nothing keeps its result."""
        self._endless = ""
        self._findings: dict[str, object] = {}
        if saved.genesis:
            self._begin(saved.genesis)
        if self.generations and saved.members:
            self._say(f"the coordinator restarted at generation {self.generations.ledger.generation:,}")

    @property
    def outcome(self) -> Outcome | None:
        return self.generations.outcome if self.generations else None

    @property
    def deadline(self) -> float:
        return min(super().deadline, self.roll_call.deadline, self._renewals.deadline)

    def situation(self) -> str:
        """Why the run is not going on as usual, if it is not."""
        if self.outcome or self.failure:
            return ""
        if not self.generations:
            return "waiting for the first anchor"
        if self._paused:
            return "paused"
        if self.wait_for:
            return waiting.quorum(self.dispatcher, self.wait_for)
        if self.roll_call.is_open:
            return self.roll_call.situation
        shortage = waiting.shortage(self.dispatcher)
        if waiting.halts(shortage):
            return shortage
        return self._delay or shortage or self._warning or self._idleness

    @property
    def _warning(self) -> str:
        """What is wrong with the loss, if anything."""
        flatness = self.generations.ledger.search.convergence.flatness if self.generations else ""
        return flatness or self._ties.warning

    def control(self, controls: Controls) -> None:
        if controls.paused != self._paused:
            self._say("paused" if controls.paused else "resumed")
        super().control(controls)

    def progress(self) -> Changes:
        changes = super().progress()
        changes.notes["seconds"] = self.seconds
        return changes

    def dialled(self, stream: int, reached: bool) -> None:
        """Record whether a peer answered with its own key at the address that it gave, and tell it so."""
        if (session := self.gate.sessions.get(stream)) and session.member:
            code = pb.Notice.SHARING if reached else pb.Notice.UNREACHABLE
            session.notify(code, session.shared_at)
            if reached:
                self._directory.add(session, self.gate.online.values())
                self._say(f"{session.member.name} shares the history")

    def _advance(self, now: float) -> None:
        if self.dispatcher.tally and self.dispatcher.nodes:
            self.seconds += now - self._polled_at
        self._polled_at = now
        self.roll_call.advance(now)
        self._renewals.advance(self.gate.online, now)
        if self.generations and self._feed and not self.failure:
            self._generate(self.generations, self._feed, now)
        self._tell_situation(now)

    def _generate(self, generations: Generations, feed: Feed, now: float) -> None:
        if len(self.dispatcher.nodes) >= self.wait_for:
            self.wait_for = 0
        before = generations.ledger.generation
        is_held = self.roll_call.is_open
        # A round goes on during the roll call, and while a scaling is awaited, but closing it could sign a step.
        if not ((is_held or self._renewals.is_awaited) and self.dispatcher.tally):
            generations.advance(
                self.seconds, not (self._paused or self.wait_for or is_held), self._out.changes
            )
        if (generation := generations.ledger.generation) > before:
            self._out.changes.moments.append((generation, self.seconds, len(self.dispatcher.nodes)))
            self._forecast.reached(generation, generations.ledger.search.evaluations, self.seconds)
            widest = max(generations.widths, default=0)
            self._idleness = waiting.idleness(self.dispatcher, widest, generations.ledger.search.most_workers)
            if not generations.outcome:
                self.reports.ask(self.gate.online, now)
        if not generations.outcome:
            self._renewals.ask(generations.ledger.search, self.gate.online, feed, now)
        self._tell_findings(generations)
        if (outcome := generations.outcome) and self._finished_at == math.inf:
            self._finished_at = now
            self._save_progress()
            self._say(f"{'failed' if outcome.failed else 'finished'}: {outcome.reason}")
            if outcome.failed:
                self._fail(outcome.reason)
        feed.supply(outcome.reason if outcome else None, now, self._out)
        generations.store_journal(self._out.changes)
        self._delay = self._delays.describe(self.dispatcher, self.seconds)

    def _tell_findings(self, generations: Generations) -> None:
        """Store what the search has found out about the loss, and tell the owner of what is new."""
        search, stop = generations.ledger.search, self._run.stop
        findings: dict[str, object] = {"converged": search.convergence.reason, "noisy": search.noisy}
        if findings == self._findings:
            return
        needs_telling = not (self._findings.get("converged") or stop.converged or self.outcome)
        if search.convergence.reason and needs_telling:
            self._say(
                f"the search has converged: {search.convergence.reason}; the run goes on, since [stop] "
                "does not have `converged = true`"
            )
        if not self._endless and (endless := stop.endless(search)):
            self._endless = endless
            if self.must_end:
                self._fail(f"{endless}, or keep the run with --dir")
            else:
                self._say(endless)
        self._findings = findings
        self._out.changes.notes |= findings

    def _tell_situation(self, now: float) -> None:
        if self._situation != (situation := self.situation()):
            self._situation = self._out.changes.notes["situation"] = situation
            patience = SITUATION_SECONDS * (situation not in (self._delay, self._warning))
            self._situation_at = now + patience if situation and not self._paused else math.inf
        if now >= self._situation_at:
            self._situation_at = math.inf
            self._say(situation)

    def _run_progress(self, now: float) -> pb.Progress:
        progress = self._forecast.progress(self.seconds)
        if self._paused or self.wait_for or self.roll_call.is_open:
            progress.wait = pb.Progress.PAUSED if self._paused else pb.Progress.QUORUM
        elif waiting.needs_anchor(self._situation):
            progress.wait = pb.Progress.ANCHOR
        return progress

    def _begin(self, genesis: Genesis) -> None:
        saved, members = self._saved, self.roster.members
        ledger = Ledger(genesis, self._key, saved.lineage, saved.history, saved.tuned)
        stages = ledger.search.stages
        # No record shows that the loss varies, if the run began on its minimum.
        ledger.search.convergence.varies |= saved.converged
        known = KnownPoints(stages.genesis, ledger.search.decoder, members, saved.known, saved.repeats)
        self.generations = Generations(
            self._run, ledger, self.dispatcher, known, saved.outcome, saved.best, self.observers
        )
        if stages.genesis.contents.description.compares:
            self.reports.begin()  # They are all that shows such a run's progress.
        self._feed = Feed(ledger, self.dispatcher, stages.amendment, self._profile)
        self.dispatcher.reputations.generation = ledger.generation
        self._forecast.reached(ledger.generation, ledger.search.evaluations, self.seconds)
        self.generations.resume(saved.interrupted, members, self._polled_at)

    def _welcome(self, session: Session, member: Member) -> None:
        welcome = pb.Welcome()
        if self._feed:
            welcome = self._feed.welcome(session, self._run.timeout)
            welcome.ticket = self._key.sign(signing.ticket_statement(bytes.fromhex(member.key)))
            welcome.wants_profile = member.is_anchor
            welcome.peers.extend(self._directory.choose(session))
            self.gate.offer_series(member, welcome)
        elif member.is_anchor:
            session.stage, welcome.proposal = Stage.PROPOSED, self._run.proposal.model_dump_json().encode()
        else:
            session.stage = Stage.WAITING
        self._send_welcome(session, welcome)

    def _ready(self, session: Session, ready: pb.Ready) -> None:
        if ready.profile and session.member and session.member.is_anchor:
            self._learn(_profile_in(ready))
        if session.stage is Stage.WELCOMED:
            super()._ready(session, ready)
            if session.member and session.shared_at:
                self._out.dials.append((session.stream, session.shared_at, bytes.fromhex(session.member.key)))
            return
        if not self.generations:
            self._create_genesis(survey_in(ready).description)
        if self.generations:
            for member, other in list(self.gate.online.items()):
                if other is session or other.stage is Stage.WAITING:
                    with self._refusing(other.stream):
                        self._welcome(other, member)

    def _learn(self, profile: Profile) -> None:
        if self._profile != (known := self._profile | profile):
            self._profile, self._out.changes.notes["profile"] = known, known.pack().decode()
            if self._feed:
                self._feed.describe(known)

    def _create_genesis(self, description: Description) -> None:
        try:
            genesis = self._run.genesis(description)
        except UserError as error:
            self._fail(str(error))
        else:
            self._out.changes.notes |= {"genesis": genesis.data.decode(), "measured": {}}
            self._begin(genesis)

    def _compare_history(self, member: Member, tip: Tip) -> None:
        """Stop if the member proves this folder stale. The nodes are not sent away: a restore needs them."""
        self.roll_call.heard(member.key)
        if ledger := self.generations.ledger if self.generations else None:
            chain = OwnChain(self._run_key, ledger.lineage, ledger.generation, ledger.entry)
        else:
            chain = OwnChain(self._run_key, self._saved.lineage, 0, lambda generation: None)
        if not (finding := chain.compare(tip, f"{member.name} holds")):
            return
        if not self.failure:
            self.failure, self._out.changes.notes[STALE_NOTE] = finding.text, asdict(finding)
        if finding.conflict:
            raise diverged(tip.generation, chain.entry(tip.generation))
        raise RefusalError(pb.Notice.BUSY, "the coordinator's folder is a stale copy, and must be restored")

    def _replied(self, session: Session, reply: pb.Report, now: float) -> Sent:
        sent = super()._replied(session, reply, now)
        if sent.report:
            self.reports.answered(reply, self.seconds, now)
            self._keep_report(sent.generation, reply)
        if sent.scaling and self.generations:
            self._renewals.answered(self.generations.ledger.search, reply.scaling)
        return sent

    def _keep_report(self, generation: int, reply: pb.Report | pb.Goodbye) -> None:
        is_noisy = bool(self.generations and self.generations.ledger.search.noisy)
        self.reports.keep(generation, reply, is_noisy, self._out.changes)
        self._reported_at = generation

    def _farewell(self) -> float:
        """If the last stage has no report yet, also wait for an anchor. One may still be starting."""
        stages = self.generations.ledger.search.stages if self.generations else None
        if stages and stages.amendment and self._reported_at < stages.first and self.reports.has_begun:
            return max(super()._farewell(), self._finished_at + FAREWELL_SECONDS)
        return super()._farewell()

    def _goodbye(self, session: Session, goodbye: pb.Goodbye) -> None:
        finished = session.stage is Stage.FINISHING and len(goodbye.digest) == bounds.HASH_BYTES
        if finished and session.member and session.member.is_anchor:
            changes, generation = self._out.changes, session.generation
            changes.digests[generation] = goodbye.digest.hex()
            self._keep_report(generation, goodbye)
            values, slopes = _values(goodbye.values), figures_in(goodbye.slopes)
            changes.notes["values"] = {"generation": generation, "values": values, "slopes": slopes}
        super()._goodbye(session, goodbye)

    def _close(self, stream: int) -> Session | None:
        if session := super()._close(stream):
            self._directory.remove(session)
        return session

    def _fail(self, reason: str) -> None:
        self.failure = reason
        for stream in list(self.gate.sessions):
            self._refuse(stream, pb.Notice.FAILED, without_folders(reason))
