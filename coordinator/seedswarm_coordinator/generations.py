"""Moves a run from round to round, and from generation to generation, until its stop."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import asdict, dataclass

from seedswarm.chain.records import Record
from seedswarm.errors import ObjectiveError
from seedswarm.hub.output import Changes
from seedswarm.runs.runfile import RunFile
from seedswarm.scheduling.dispatcher import Dispatcher
from seedswarm.scheduling.population import PopulationPlanner
from seedswarm.search.rounds import Round
from seedswarm.search.stopping import Stopping
from seedswarm.search.strategies.search import all_failed, parent_loss_and_gap
from seedswarm.util.arrays import Floats
from seedswarm_coordinator.ledger import Ledger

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


class Generations:
    """Opens each round, passes its answers to the strategy, and commits the steps that result."""

    def __init__(
        self,
        run: RunFile,
        ledger: Ledger,
        dispatcher: Dispatcher,
        before: Outcome | None,
        best: tuple[int, float],
        observers: list[Observer],
    ) -> None:
        self.ledger = ledger
        self.outcome: Outcome | None = None
        self._observers, self._best = observers, best
        self._began = 0.0
        self._dispatcher = dispatcher
        self._planner = PopulationPlanner(run.generation_seconds)
        self._reopened = before is not None
        self._auto = run.strategy.population == "auto"
        self._stopping = Stopping(
            run.stop, before.loss if before and before.generation == ledger.generation else None
        )

    def advance(self, seconds: float, may_begin: bool, changes: Changes) -> None:
        """Close the open round if it is answered, and open the next. `seconds` is the run's age."""
        dispatcher = self._dispatcher
        while dispatcher.anchored:
            tally = dispatcher.anchored.pop(0)
            self._keep_best(tally.round, tally.anchors_parents(), changes)
        if dispatcher.done and not self._needs_anchor():
            self._close(seconds, changes)
        elif self._overrun():
            dispatcher.end()
        if self.outcome or dispatcher.tally:
            return
        search = self.ledger.search
        if reason := self._stopping.reason(search, seconds):
            self.finish(reason, changes)
            return
        if self._reopened:
            self._reopened, changes.notes["outcome"] = False, {}
        if may_begin:
            online = dispatcher.online
            budget = (
                self._planner.budget(online.typical(), online.speed, len(online.counting))
                if self._auto
                else None
            )
            dispatcher.begin(search.ask(budget))
            self._began = seconds

    def finish(self, reason: str, changes: Changes, failed: bool = False) -> None:
        self._dispatcher.end()
        self.outcome = Outcome(self.ledger.generation, reason, self._stopping.loss, failed)
        changes.notes["outcome"] = asdict(self.outcome)

    def _keep_best(self, round: Round, parents: list[Floats], changes: Changes) -> None:
        """Keep the lowest loss that a volunteer cannot have faked, for `export --best`."""
        loss = parent_loss_and_gap(round, parents)[0]
        if loss <= self._best[1] and loss < math.inf:
            self._best = changes.notes["best"] = round.generation, loss

    def _needs_anchor(self) -> bool:
        """Whether the round's answers could end the run, and an anchor has yet to confirm them."""
        backlog = self._dispatcher.backlog
        assert backlog is not None
        tally, answers, units = backlog.tally, backlog.tally.choices(), []
        if tally.checks and self._stopping.stop.met(parent_loss_and_gap(tally.round, answers)[0]):
            units += tally.parents
        if (tally.checks or self._dispatcher.online.anchors) and all_failed(tally.round, answers):
            units += tally.probes[:1]
        tally.require_anchor(units)
        backlog.review(units)
        return bool(backlog.open)

    def _overrun(self) -> bool:
        backlog = self._dispatcher.backlog
        if not (self._auto and backlog):
            return False
        round = backlog.tally.round
        left = len(backlog.for_anyone) * round.cost(round.parents)
        return self._planner.overrun(left, self._dispatcher.online.speed)

    def _close(self, seconds: float, changes: Changes) -> None:
        tally = self._dispatcher.tally
        assert tally is not None
        answers = tally.close()
        self._dispatcher.end()
        if not tally.round.number:
            self._planner.delivered(tally.cost, seconds - self._began)
        if not tally.checks:
            self._keep_best(tally.round, answers, changes)
        for observer in self._observers:
            observer(tally.round, answers)
        try:
            found = self.ledger.search.tell(answers)
        except ObjectiveError as error:
            self.finish(f"{error}: {tally.error}", changes, failed=True)
            return
        if not isinstance(found, Record):
            self._dispatcher.begin(found)
        elif self._stopping.admits(found):
            changes.entries.append(self.ledger.commit(found))
