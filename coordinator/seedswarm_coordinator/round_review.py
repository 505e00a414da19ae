"""Decides which answers to the open round need more than the usual checks before the search is given them."""

from __future__ import annotations

import math
from collections import Counter

from seedswarm.core.arrays import Floats
from seedswarm.core.rounds.round import Round
from seedswarm.search import error_bars, final_loss
from seedswarm.search.driver import SearchDriver
from seedswarm.search.rounds import all_failed, parent_loss_and_gap
from seedswarm.search.stopping import Stop
from seedswarm_coordinator.closed_rounds import ClosedRound
from seedswarm_coordinator.known_points import KnownPoints
from seedswarm_coordinator.scheduling.dispatcher import Dispatcher
from seedswarm_coordinator.trust.members import Member
from seedswarm_coordinator.trust.outliers import Outliers
from seedswarm_coordinator.trust.tally import Tally

# So many false answers set a node aside, and its others are then dropped unchecked.
ENOUGH_TO_CATCH = 2


class RoundReview:
    """Asks for an anchor where an answer could not be undone, and for more witnesses where one stands out."""

    def __init__(self, stop: Stop, search: SearchDriver, dispatcher: Dispatcher, known: KnownPoints) -> None:
        self._stop, self._search, self._dispatcher, self._known = stop, search, dispatcher, known
        self._outliers = Outliers()
        self._looked_over: Tally | None = None
        self._claimed = math.inf
        """The lowest loss of the last round."""

    def for_anchors(self, round: Round) -> range:
        """The units that are known from the start to need an anchor: all whose answers may be the result."""
        dispatcher = self._dispatcher
        if error_bars.is_its_round(round):
            return range(round.units if dispatcher.judge.trust.check else 0)
        # Asking at once saves a turn. But the claim may be false, and is not worth waiting for a slow anchor.
        is_quick = any(anchor in dispatcher.online.auditors for anchor in dispatcher.online.anchors)
        may_end = is_quick and self._stop.met(self._claimed) is not None
        is_result = may_end or round.number == final_loss.ROUND_NUMBER
        return range(round.parents if is_result and dispatcher.judge.trust.check else 0)

    def is_settled(self) -> bool:
        """Whether the open round can be closed. If it needs further checks, this asks for them."""
        dispatcher, backlog = self._dispatcher, self._dispatcher.backlog
        if backlog is None or (tally := backlog.tally).unanswered:
            return False
        # Outliers are first looked for as soon as each unit has an answer, so that they are checked beside disputes.
        is_first_look = tally.checks and bool(tally.round.stencils) and self._looked_over is not tally
        if (done := dispatcher.done) or is_first_look:
            self._looked_over, answers = tally, self._known.complete(tally.round, tally.chosen())
            outliers = self._standing_out(tally, answers, math.inf if done else ENOUGH_TO_CATCH)
            lasting = self._lasting(tally, answers) if done else []
            tally.require_witnesses(outliers)
            tally.require_anchor(lasting)
            backlog.review(outliers + lasting)
        return dispatcher.done

    def committed(self, closed: ClosedRound) -> None:
        self._claimed = closed.lowest
        if self._dispatcher.judge.trust.check:
            self._outliers.committed(closed.round, closed.answers)

    def _standing_out(self, tally: Tally, answers: list[Floats], most_each: float) -> list[int]:
        """The units whose losses stand out, up to so many of each member's."""
        units, chosen, counts = [], tally.chosen(), Counter[Member]()
        for unit in self._outliers.find(tally.round, answers) if tally.checks else ():
            if unit in chosen and counts[chosen[unit].member] < most_each:
                counts[chosen[unit].member] += 1
                units.append(unit)
        return units

    def _lasting(self, tally: Tally, answers: list[Floats]) -> list[int]:
        """The units whose answers would end the run, or have its loss taken for noisy from now on."""
        dispatcher, units = self._dispatcher, []
        loss, gap = parent_loss_and_gap(tally.round, answers)
        shows_noise = not self._search.noisy and gap > dispatcher.judge.precision.allowed * abs(loss)
        if tally.checks and (self._stop.met(loss) or (shows_noise and dispatcher.online.anchors)):
            units += tally.parents
        if (tally.checks or dispatcher.online.anchors) and all_failed(tally.round, answers):
            units += tally.probes[:1]
        return units
