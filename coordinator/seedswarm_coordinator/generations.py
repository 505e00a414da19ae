"""Moves a run from round to round, and from generation to generation, until its stop."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import asdict, dataclass

from seedswarm.arrays import Floats
from seedswarm.chain import Record
from seedswarm.errors import ObjectiveError
from seedswarm.hub.output import Changes
from seedswarm.rounds import Round
from seedswarm.runfile import RunFile
from seedswarm.swarm.dispatch import Dispatcher
from seedswarm.swarm.pace import Planner
from seedswarm_coordinator.ledger import Ledger

Observer = Callable[[Round, list[Floats]], None]
"""Is shown the answers that each round commits."""


@dataclass(frozen=True)
class Outcome:
    generation: int
    reason: str
    loss: float | None = None
    """Of the final parameters, where it was that which ended the run."""
    failed: bool = False


class Generations:
    def __init__(
        self,
        run: RunFile,
        ledger: Ledger,
        dispatcher: Dispatcher,
        before: Outcome | None,
        observers: list[Observer],
    ) -> None:
        self.ledger = ledger
        self.outcome: Outcome | None = None
        self._observers = observers
        self._stop, self._dispatcher = run.stop, dispatcher
        self._planner = Planner(run.generation_seconds)
        self._reopened = before is not None
        self._auto = run.strategy.population == "auto"
        self._known_loss = before.loss if before and before.generation == ledger.generation else None

    def advance(self, seconds: float, may_begin: bool, changes: Changes) -> None:
        """Close the open round if it is answered, and open the next. `seconds` is the run's age."""
        if self._dispatcher.done:
            self._close(changes)
        if self.outcome or self._dispatcher.tally:
            return
        search = self.ledger.search
        reason = self._stop.met(math.inf if self._known_loss is None else self._known_loss)
        if reason := reason or self._stop.spent(search.generation, search.evaluations, seconds):
            self.finish(reason, changes)
            return
        if self._reopened:
            self._reopened, changes.notes["outcome"] = False, {}
        if may_begin:
            budget = (
                self._planner.budget(self._dispatcher.usual(), self._dispatcher.speed) if self._auto else None
            )
            self._dispatcher.begin(search.ask(budget))

    def finish(self, reason: str, changes: Changes, failed: bool = False) -> None:
        self._dispatcher.end()
        self.outcome = Outcome(self.ledger.generation, reason, self._known_loss, failed)
        changes.notes["outcome"] = asdict(self.outcome)

    def _close(self, changes: Changes) -> None:
        tally = self._dispatcher.tally
        assert tally is not None
        answers = tally.close()
        self._dispatcher.end()
        for observer in self._observers:
            observer(tally.round, answers)
        try:
            found = self.ledger.search.tell(answers)
        except ObjectiveError as error:
            self.finish(f"{error}: {tally.error}", changes, failed=True)
            return
        if not isinstance(found, Record):
            self._dispatcher.begin(found)
        elif self._stop.met(found.loss):
            # The run ends on the parameters that met the target, not one step beyond them.
            self._known_loss = found.loss
        else:
            self._known_loss = None
            changes.entries.append(self.ledger.commit(found))
