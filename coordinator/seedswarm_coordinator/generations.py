"""Moves a run from round to round, and from generation to generation, until its stop."""

from __future__ import annotations

import math
from collections import deque
from collections.abc import Callable, Mapping
from dataclasses import asdict, astuple, dataclass, field, replace

from seedswarm.core.arrays import Floats
from seedswarm.core.chain.records import Record
from seedswarm.core.errors import ObjectiveError
from seedswarm.core.rounds.round import Round
from seedswarm.runs.runfile import RunFile
from seedswarm.search import final_loss
from seedswarm.search.final_loss import FinalLoss
from seedswarm.search.rounds import Budget
from seedswarm.search.stopping import Stopping
from seedswarm_coordinator.closed_rounds import ClosedRound
from seedswarm_coordinator.confirmed_losses import ConfirmedLosses
from seedswarm_coordinator.error_bar_rounds import ErrorBarRounds
from seedswarm_coordinator.hub.output import Changes
from seedswarm_coordinator.known_points import KnownPoints
from seedswarm_coordinator.ledger import Ledger
from seedswarm_coordinator.round_review import RoundReview
from seedswarm_coordinator.scheduling import auditing
from seedswarm_coordinator.scheduling.dispatcher import Dispatcher
from seedswarm_coordinator.scheduling.journal import Entry
from seedswarm_coordinator.scheduling.population import PopulationPlanner
from seedswarm_coordinator.trust.judge import Answer
from seedswarm_coordinator.trust.members import Member
from seedswarm_coordinator.trust.tally import Tally

# An evaluation that is quicker than this is not worth looking for among the known points.
LOOKING_SECONDS = 0.005
WIDTH_ROUNDS = 8
# Anchors measure a noisy final loss in a small share of the run's time. A quicker run counts as this long.
SHORTEST_RUN_SECONDS = 20.0

Observer = Callable[[Round, list[Floats]], None]
"""A callback that is given each round and the answers that it commits."""


@dataclass(frozen=True)
class Outcome:
    """How and where a run ended."""

    generation: int
    reason: str
    loss: float | None = None
    """The loss of the final parameters, if that loss is what ended the run."""
    failed: bool = False


@dataclass(frozen=True)
class Interrupted:
    """What a folder holds of the generation that was open when the coordinator last stopped."""

    closed: list[ClosedRound] = field(default_factory=list)
    journal: list[Entry] = field(default_factory=list)
    """Its first entry names the open round, and gives the generation's budget."""


class Generations:
    """Opens each round, passes its answers to the strategy, and commits the steps that result."""

    def __init__(
        self,
        run: RunFile,
        ledger: Ledger,
        dispatcher: Dispatcher,
        known: KnownPoints,
        before: Outcome | None,
        best: tuple[int, float] | None,
        observers: list[Observer],
    ) -> None:
        self.ledger = ledger
        self.outcome: Outcome | None = None
        self.widths: deque[int] = deque(maxlen=WIDTH_ROUNDS)
        """The evaluations in each of the latest rounds, if the population is fixed."""
        self._observers, self._confirmed, self._known = observers, ConfirmedLosses(best), known
        self._dispatcher, self._review = dispatcher, RoundReview(run.stop, ledger.search, dispatcher, known)
        self._began = 0.0
        search = ledger.search
        dispatcher.judge.comparer.exactness.begin(search.decoder.description)
        self._is_unmeasured = (
            not best and search.generation > 0 and search.is_provisional and not search.noisy
        )
        """Whether the parameters may be a false claim with no measured point to stand in, as after a restore."""
        self._planner, self._budget = PopulationPlanner(run.generation_seconds), Budget()
        self._reopened = before is not None
        self._journalled = True
        """Whether the folder may hold a journal."""
        self._auto = ledger.search.decoder.settings.population == "auto"
        ended_here = before if before and before.generation == ledger.generation else None
        self._stopping = Stopping(run.stop, ended_here.loss if ended_here else None)
        self._measured_at = ledger.generation if ended_here else -1
        """The generation whose final loss has been measured."""
        self._error_bars: ErrorBarRounds | None = None
        """Their measurement, while it is under way."""
        self._error_bars_at = self._measured_at

    def resume(self, interrupted: Interrupted, members: Mapping[str, Member], now: float) -> None:
        """Go on within a generation, if the search asks for the same rounds as it did before."""
        search, (first, *entries) = self.ledger.search, interrupted.journal or [{}]
        if first.get("head") != search.head.hex():
            return
        self._budget = Budget(*first["budget"])
        is_final = bool(self._stopping.reason(search))
        error_bars = ErrorBarRounds(search, first["told"]) if "told" in first else None
        asked: Round | Record | None
        if error_bars:
            asked = error_bars.round
        elif is_final:
            asked = search.final_round(Round.unpack(first["round"].encode()).parents)
        else:
            asked = search.ask(self._budget)
        for closed in interrupted.closed:
            if asked == closed.round and closed.round.pack().decode() != first["round"]:
                asked = search.tell(closed.answers)
        if not isinstance(asked, Round) or asked.pack().decode() != first["round"]:
            return
        if error_bars:
            self._error_bars, self._stopping.loss = error_bars, first["loss"]
            self._measured_at, units = search.generation, list(range(asked.units))
        else:
            units = list(range(asked.parents)) if is_final else self._known.plan(asked, first["looked"])
        if units:
            self._dispatcher.begin(asked, units, self._review.for_anchors(asked))
            self._dispatcher.resume(entries, members, now)
            self._dispatcher.journal, self._dispatcher.exact = [], self._known.remembers

    def advance(self, seconds: float, may_begin: bool, changes: Changes) -> None:
        """Close the open round if it is answered, and open the next. `seconds` is the run's age."""
        dispatcher, search = self._dispatcher, self.ledger.search
        while dispatcher.anchored:
            tally = dispatcher.anchored.pop(0)
            self._confirm(tally.round, tally.anchors_parents(), changes)
        open_tally = dispatcher.tally
        if open_tally and open_tally.round.number == final_loss.ROUND_NUMBER:
            if dispatcher.done:
                self._close_final_round(open_tally, changes)
        elif open_tally and self._error_bars:
            if dispatcher.done:
                self._error_bars.tell(self._close_tally(open_tally, changes))
                self._measure_error_bars(self._error_bars, changes)
        elif self._review.is_settled():
            self._close(seconds, changes)
        elif self._overrun():
            dispatcher.end()
        while not (self.outcome or dispatcher.tally):
            if reason := self._stopping.reason(search, seconds):
                self._end(reason, seconds, changes)
                continue
            if self._reopened:
                self._reopened, changes.notes["outcome"] = False, {}
            if not may_begin:
                return
            self._budget, self._began = self._plan(), seconds
            if self._is_unmeasured:
                self._is_unmeasured = False
                self._measure(1, changes)
            else:
                self._go_on(search.ask(self._budget), changes)

    def _plan(self) -> Budget:
        """Size the next generation for the nodes that were fit for the last round's work."""
        dispatcher, online, budget = self._dispatcher, self._dispatcher.online, self._budget
        has_strangers = not all(node.member.is_anchor or node.member.vouched for node in online.counting)
        if self._auto:
            fit = [node for node in online.counting if dispatcher.judge.is_of_use(node.member)]
            present = sum(node.pace.workers for node in online.nodes.values())
            audits, usable = (
                auditing.audit_share(online, dispatcher.judge),
                auditing.usable_share(online, dispatcher.judge),
            )
            budget = self._planner.budget([node.pace for node in fit], online.speed, audits, present, usable)
            workers = sum(node.pace.workers for node in fit)
            coarse = sum(node.pace.workers for node in fit if node.member.coarse)
            budget = replace(budget, coarse=math.ceil(budget.turn * coarse / max(1, workers)))
        return replace(
            budget,
            slow_workers=sum(node.pace.workers for node in online.counting) if online.costly else 0,
            repeats=bool(self._known.repeats),
            strangers=dispatcher.judge.trust.check and has_strangers,
            disagreement=dispatcher.judge.precision.disagreement,
        )

    def store_journal(self, changes: Changes) -> None:
        if self._dispatcher.journal:
            changes.journal += self._dispatcher.journal
            self._dispatcher.journal = []

    def finish(self, reason: str, changes: Changes, failed: bool = False) -> None:
        self._dispatcher.end()
        self.outcome = Outcome(self.ledger.generation, reason, self._stopping.loss, failed)
        changes.notes["outcome"] = asdict(self.outcome)

    def _end(self, reason: str, seconds: float, changes: Changes) -> None:
        """Finish the run, or first go on to measure the loss of its final parameters, and their error bars."""
        search, known = self.ledger.search, self._stopping.loss
        if self._stopping.failure(search):
            self.finish(reason, changes, failed=True)
        elif self._measured_at == search.generation != self._error_bars_at and search.error_bar_evaluations:
            self._measure_error_bars(ErrorBarRounds(search), changes)
        elif self._measured_at == search.generation or search.decoder.description.compares:
            self.finish("; ".join(filter(None, [reason, search.convergence.flatness])), changes)
        elif known is not None and not search.noisy and self._confirmed.latest[0] == search.generation:
            self._keep_final_loss(FinalLoss(known), changes)
        else:
            self._measure(self._final_samples(seconds), changes)

    def _measure(self, samples: int, changes: Changes) -> None:
        """Open a round that only measures the loss of the parameters."""
        self._open(self.ledger.search.final_round(samples), list(range(samples)), False, changes)

    def _measure_error_bars(self, rounds: ErrorBarRounds, changes: Changes) -> None:
        """Open the next round of their measurement, or keep its result."""
        self._error_bars, self._error_bars_at = rounds if rounds.round else None, self.ledger.generation
        if rounds.round:
            self._open(rounds.round, list(range(rounds.round.units)), False, changes)
        elif rounds.result:
            changes.notes["error_bars"] = {"generation": self._error_bars_at, **rounds.result.as_lists()}

    def _final_samples(self, seconds: float) -> int:
        """On how many samples to measure the last parameters, at the end of a run of so many seconds."""
        search, online = self.ledger.search, self._dispatcher.online
        if not search.noisy:
            return 1
        if not self._dispatcher.judge.trust.check:
            return final_loss.samples_for(search.evaluations)
        speed = sum(node.pace.speed for node in online.anchors) or online.usual.speed
        return final_loss.samples_for(
            min(search.evaluations, int(speed * max(seconds, SHORTEST_RUN_SECONDS)))
        )

    def _keep_final_loss(self, found: FinalLoss, changes: Changes) -> None:
        self._measured_at = self.ledger.generation
        changes.notes["final_loss"] = {"generation": self._measured_at, **asdict(found)}

    def _confirm(self, round: Round, parents: list[Floats], changes: Changes) -> None:
        self._confirmed.learn(round, parents, self.ledger.search.is_provisional, changes)

    def _close_final_round(self, tally: Tally, changes: Changes) -> None:
        """Keep the loss of the last parameters. If it shows a false claim, one more step takes that back."""
        found = FinalLoss.of(self._close_tally(tally, changes))
        self._keep_final_loss(found, changes)
        if record := self.ledger.search.retreat(found.loss, self._known_budget()):
            self._go_on(record, changes)

    def _known_budget(self) -> Budget:
        """The generation's budget, with what its rounds have since shown of the machines."""
        judge = self._dispatcher.judge
        disagreement = max(self._budget.disagreement, judge.precision.disagreement)
        return replace(self._budget, disagreement=disagreement, caught=judge.has_caught)

    def _overrun(self) -> bool:
        backlog = self._dispatcher.backlog
        if not (self._auto and backlog):
            return False
        round, online = backlog.tally.round, self._dispatcher.online
        left = len(backlog.for_anyone) * round.cost(round.parents)
        return self._planner.overrun(backlog.tally.cost, left, online.speed, online.unit_seconds)

    def _close(self, seconds: float, changes: Changes) -> None:
        tally = self._dispatcher.tally
        assert tally is not None
        self._close_tally(tally, changes)
        if not tally.round.number:
            self._planner.delivered(tally.cost, seconds - self._began)
        self._go_on(self._tell(tally.round, tally.chosen(), tally.error, changes), changes)

    def _close_tally(self, tally: Tally, changes: Changes) -> list[Floats]:
        """End the open round, and return the answers that it commits."""
        answers = tally.close()
        if not tally.checks:
            self._confirm(tally.round, answers, changes)
        self._dispatcher.end()
        if self._journalled:
            self._journalled, changes.new_journal, changes.journal = False, True, []
        return answers

    def _go_on(self, asked: Round | Record | None, changes: Changes) -> None:
        """Open the next round that has anything to evaluate, or commit the generation's record."""
        looks = self._dispatcher.online.usual.seconds >= LOOKING_SECONDS
        while isinstance(asked, Round) and not (units := self._known.plan(asked, looks)):
            asked = self._tell(asked, {}, "", changes)
        if isinstance(asked, Record) and self._stopping.admits(asked):
            changes.entries.append(self.ledger.commit(asked))
            self._dispatcher.judge.has_caught = False
        if isinstance(asked, Round):
            self._open(asked, units, looks, changes)
            if not self._auto:
                self.widths.append(asked.evaluations)

    def _open(self, round: Round, units: list[int], looks: bool, changes: Changes) -> None:
        dispatcher = self._dispatcher
        dispatcher.begin(round, units, self._review.for_anchors(round))
        dispatcher.exact = self._known.remembers
        if dispatcher.worth_keeping:
            place = {"head": self.ledger.search.head.hex(), "round": round.pack().decode()}
            self._journalled = changes.new_journal = True
            changes.journal = [place | {"budget": astuple(self._budget), "looked": looks}]
            if self._error_bars:
                changes.journal[0] |= {"told": self._error_bars.told, "loss": self._stopping.loss}
            dispatcher.journal = []

    def _tell(
        self, round: Round, chosen: dict[int, Answer], error: str, changes: Changes
    ) -> Round | Record | None:
        """Commit a round's answers, and return what the search makes of them. None ends the run."""
        answers = self._known.complete(round, chosen)
        self._known.learn(round, chosen, changes)
        nodes = [chosen[unit].member.name if unit in chosen else "" for unit in range(round.units)]
        exact = {unit: answer.losses for unit, answer in chosen.items() if answer.losses is not None}
        closed = ClosedRound(round, answers, nodes, exact)
        changes.rounds.append(closed.row())
        self._review.committed(closed)
        for unit, answer in chosen.items():
            if answer.errors or not answer.sound:
                changes.failures += closed.failures(unit, answer.errors)
        for observer in self._observers:
            observer(round, answers)
        try:
            return self.ledger.search.tell(answers, self._known_budget())
        except ObjectiveError as cause:
            self.finish(f"{cause}: {error}", changes, failed=True)
            return None
