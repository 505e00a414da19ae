"""Weighs one answer against another that is taken to be right, and passes the result to the reputations."""

from __future__ import annotations

from collections import defaultdict, deque
from dataclasses import dataclass
from functools import partial

from seedswarm.core.arrays import Floats
from seedswarm.core.rounds.kinds import Kind
from seedswarm.core.rounds.round import Errors, Round, first_error
from seedswarm.core.wire.trust_settings import Trust
from seedswarm_coordinator.trust import answers
from seedswarm_coordinator.trust.agreement import Allowance, AnswerComparer, Gap
from seedswarm_coordinator.trust.members import Member
from seedswarm_coordinator.trust.precision import BLAMELESS, MARGIN, Precision
from seedswarm_coordinator.trust.reputation import SUSPECT, Change, News, Reputations, evidence

# An answer is outsized at this many times the largest that was lately committed.
# Without it, colluders slow `snake` by 32% more, give or take 24.
OUTSIZED = 4.0
# "Lately" is in so many rounds.
OUTSIZED_ROUNDS = 8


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
        self.precision = Precision(trust.rounding)
        self.has_caught = False
        """Whether unchecked answers have been put in doubt. The caller clears this."""
        self._harmless_error = 0.0
        self._doubted_until: dict[Member, int] = {}
        self._largest: defaultdict[Kind | None, deque[float]] = defaultdict(
            lambda: deque(maxlen=OUTSIZED_ROUNDS)
        )

    def gap(self, round: Round, unit: int, one: Floats, other: Floats) -> Gap:
        """How far apart two answers are, by what the search needs of them. That is stricter than `weigh`."""
        precision = self.precision
        allowance = Allowance(precision.allowed, not round.is_exacting(unit), not precision.machines_agree)
        return self.comparer.gap(round, unit, one, other, allowance)

    def is_fit(self, member: Member, round: Round, unit: int) -> bool:
        """Whether a member's error would do no harm to a unit."""
        if not member.coarse:
            return True
        return not round.is_exacting(unit) and member.error <= self.comparer.harmless_error(round)

    def is_of_use(self, member: Member) -> bool:
        """Whether a member was fit for some of the last round's work."""
        return not member.coarse or member.error <= self._harmless_error

    def closed(self, round: Round, losses: list[float]) -> None:
        """Learn from a round that has been committed. `losses` are those of its samples, if it has any."""
        self.comparer.saw_samples(round, losses)
        self._harmless_error = self.comparer.harmless_error(round)

    def outsized(self, kind: Kind | None) -> float:
        """The magnitude above which an answer needs more witnesses. None stands for the parent."""
        return OUTSIZED * max(self._largest[kind], default=0.0)

    def committed(self, kind: Kind | None, largest: float) -> None:
        self._largest[kind].append(largest)

    def would_suspect(self, round: Round, unit: int, gap: Gap, members: list[Member]) -> bool:
        """Whether a mismatch is too serious to share among `members`, so that the culprit must be found."""
        weight = evidence(gap, self.comparer.chances(round, unit, not self.precision.machines_agree))
        return not self.comparer.can_blame(round, unit) or any(
            member.evidence + weight >= SUSPECT for member in members
        )

    def weigh(self, round: Round, unit: int, answer: Answer, right: Answer) -> None:
        """Credit or blame the member that gave an answer, and measure its error."""
        if self.replaying:
            return
        comparer, member, by_anchor = self.comparer, answer.member, right.member.is_anchor
        gap = comparer.gap(round, unit, answer.values, right.values, self._excuse(member))
        if gap and not answer.sound:
            error = first_error(answer.errors) or "the loss was not a number"
            self.reputations.failed(member, error, comparer.failure_chance)
            return
        # An anchor's failure may be its own.
        if not self.trust.check or member.is_anchor or (gap and by_anchor and not right.sound):
            return
        relative = answers.relative_error(round, unit, answer.values, right.values)
        is_inexact = comparer.exactness.is_expected and not answers.are_same(
            round, unit, answer.values, right.values
        )
        comparer.saw_gap(round, unit, not (gap or is_inexact) and relative <= BLAMELESS, by_anchor)
        if is_inexact:
            comparer.exactness.saw_difference()
        alignment = answers.alignment(round, unit, answer.values, right.values) if by_anchor else 0.0
        if alignment > 0:
            self.reputations.aligned(member)
        elif alignment < 0 and gap and self._is_reproducible(round, unit):
            self.reputations.opposed(member, round.generation)
        if not gap:
            if self.precision.measure(member, relative, by_anchor or answer.outvoted) and member.counts:
                self.reputations.coarsened(member)
                self._doubt(member)
            # A small difference earns neither credit nor blame until an anchor has shown whether the program repeats.
            if not is_inexact:
                self.reputations.matched(member, round.cost(unit))
        elif answer.outvoted or comparer.can_blame(round, unit, member.is_untried):
            self._blame(round, unit, answer, right, gap)

    def _is_reproducible(self, round: Round, unit: int) -> bool:
        """Whether other machines would get an anchor's slopes. If not, a slope may be only rounding or noise."""
        precision = self.precision
        return precision.machines_agree or (
            precision.trusted_agree and not self.comparer.is_noisy(round, unit)
        )

    def _excuse(self, member: Member) -> Allowance:
        """What a member may differ by without blame: as much as it, or most machines, have always differed.

        Repeats show what another machine might differ by. That is no excuse for one that has been exact, as most are.
        """
        noise = member.is_untried or member.error > BLAMELESS or not self.precision.machines_agree
        # In an exam, each error would excuse a larger one.
        own = MARGIN * member.error if member.counts else 0.0
        return Allowance(max(BLAMELESS, self.precision.allowed, own), noise=noise)

    def _blame(self, round: Round, unit: int, answer: Answer, right: Answer, gap: Gap) -> None:
        member, by_anchor, counted = answer.member, right.member.is_anchor, answer.member.counts
        if member.relay:
            self.reputations.news.append(News(member, Change.DISPUTED, unit=(round, unit)))
        witness = "an anchor" if by_anchor else "other nodes" if answer.outvoted else "another node"
        reason = partial(answers.describe, round, unit, answer.values, right.values, witness)
        chances = self.comparer.chances(round, unit, self._excuse(member).noise)
        self.reputations.mismatched(member, gap, chances, reason)
        if counted and (not member.counts or (gap >= Gap.FAR and (by_anchor or answer.outvoted))):
            self._doubt(member)

    def _doubt(self, member: Member) -> None:
        """Put in doubt what rests on a member alone, unless all of that is in doubt already."""
        if member.unchecked and self._doubted_until.get(member) != member.unchecked[-1][1]:
            self._doubted_until[member], self.has_caught = member.unchecked[-1][1], True
            member.doubts += 1
