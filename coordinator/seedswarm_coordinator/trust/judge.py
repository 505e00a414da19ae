"""Weighs one answer against another that is taken to be right, and passes the result to the reputations."""

from __future__ import annotations

from collections import defaultdict, deque
from dataclasses import dataclass
from functools import partial

from seedswarm.core.arrays import Floats
from seedswarm.core.rounds.kinds import Kind
from seedswarm.core.rounds.round import Errors, Round, first_error
from seedswarm.core.wire.trust_settings import Trust
from seedswarm_coordinator.trust import agreement
from seedswarm_coordinator.trust.agreement import AnswerComparer, Gap
from seedswarm_coordinator.trust.members import Member
from seedswarm_coordinator.trust.reputation import SUSPECT, Change, News, Reputations, evidence

# An answer is outsized at this many times the largest that was committed in the latest rounds.
OUTSIZED, OUTSIZED_ROUNDS = 4.0, 8
# A rounding error may be small by luck, so each match keeps this share of the disagreement that was seen before.
DISAGREEMENT_KEPT = 0.9


@dataclass(eq=False, slots=True)
class Answer:
    """One member's answer to one unit, and what it has been compared with."""

    member: Member
    values: Floats
    errors: Errors
    sound: bool
    magnitude: float
    losses: Floats | None = None
    """What `values` were made from, if the member sent that."""
    met_others: bool = False
    met_anchor: bool = False
    outvoted: bool = False
    """Whether a jury found against it, which also shows that the unit can be repeated."""


class Judge:
    """Holds all that a hub knows about answers and nodes from one round to the next."""

    def __init__(self, trust: Trust) -> None:
        self.trust = trust
        self.comparer = AnswerComparer(trust)
        self.reputations = Reputations(trust)
        self.replaying = False
        """Whether answers come from before a restart, so that reputations already hold what they showed."""
        self._disagreements: defaultdict[Member, float] = defaultdict(float)
        """How far each member's matching answers have lately been from the right ones, as a share of the loss."""
        self._largest: defaultdict[Kind | None, deque[float]] = defaultdict(
            lambda: deque(maxlen=OUTSIZED_ROUNDS)
        )

    @property
    def disagreement(self) -> float:
        """How far the machines whose answers count differ, as a share of the loss."""
        return max((share for member, share in self._disagreements.items() if member.counts), default=0.0)

    def outsized(self, kind: Kind | None) -> float:
        """The magnitude above which an answer needs more witnesses. None stands for the parent."""
        return OUTSIZED * max(self._largest[kind], default=0.0)

    def committed(self, kind: Kind | None, largest: float) -> None:
        self._largest[kind].append(largest)

    def would_suspect(self, round: Round, unit: int, gap: Gap, members: list[Member]) -> bool:
        """Whether a mismatch is too serious to share among `members`, so that the culprit must be found."""
        weight = evidence(gap, self.comparer.chances(round, unit))
        return not self.comparer.can_blame(round, unit) or any(
            member.evidence + weight >= SUSPECT for member in members
        )

    def weigh(self, round: Round, unit: int, answer: Answer, right: Answer) -> None:
        if self.replaying:
            return
        comparer, reputations, member = self.comparer, self.reputations, answer.member
        gap, by_anchor = comparer.gap(round, unit, answer.values, right.values), right.member.is_anchor
        if gap and not answer.sound:
            error = first_error(answer.errors) or "the loss was not a number"
            reputations.failed(member, error, comparer.failure_chance)
            return
        # An anchor's failure may be its own.
        if not self.trust.check or member.is_anchor or (gap and by_anchor and not right.sound):
            return
        exact = not comparer.distance(round, unit, answer.values, right.values)
        comparer.saw_gap(round, unit, gap, exact, by_anchor)
        if by_anchor and member.counts:
            comparer.saw_audit(exact)
        alignment = agreement.alignment(round, unit, answer.values, right.values) if by_anchor else 0.0
        if alignment > 0:
            reputations.aligned(member)
        elif alignment < 0 and gap and comparer.machines_agree(round, unit):
            reputations.opposed(member, round.generation)
        if not gap:
            rounding = min(
                agreement.relative_difference(round, unit, answer.values, right.values), self.trust.rounding
            )
            self._disagreements[member] = max(rounding, DISAGREEMENT_KEPT * self._disagreements[member])
            reputations.matched(member, comparer.telling(round, unit, right.values), round.cost(unit))
        elif answer.outvoted or comparer.can_blame(round, unit):
            if member.relay:
                reputations.news.append(News(member, Change.DISPUTED, unit=(round, unit)))
            witness = "an anchor" if by_anchor else "other nodes" if answer.outvoted else "another node"
            reason = partial(agreement.describe, round, unit, answer.values, right.values, witness)
            reputations.mismatched(member, gap, comparer.chances(round, unit), reason)
