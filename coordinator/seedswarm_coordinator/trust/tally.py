"""The answers to one round: whose each unit still needs, and which one is committed.

One sound answer from an anchor settles a unit. Otherwise it takes this many nodes:

    an ordinary unit                                        1
    one that is audited, or has failed                      2
    one that is outsized, or whose audit is audited         3
    a decisive one: the parent's, or a run-off's            3
    a decisive one that is outsized                         most of those online, up to 9
    one that stands out from its stencil                    6
    one that is disputed                                    until one side leads

One from a member that the owner has vouched for also settles a unit, unless it is disputed.
Only an anchor or a jury can show that a node was wrong. A jury is drawn by lot until one side leads by 4, up to 13.
"""

from __future__ import annotations

import math
import random
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from enum import Enum

from seedswarm.core.arrays import Floats
from seedswarm.core.rounds.kinds import Kind
from seedswarm.core.rounds.round import Errors, Round, first_error
from seedswarm_coordinator.trust.agreement import Gap
from seedswarm_coordinator.trust.answers import distance, magnitude, sound
from seedswarm_coordinator.trust.judge import Answer, Judge
from seedswarm_coordinator.trust.members import Member

# Two is the fewest that can disagree, and the third is drawn by lot.
DECISIVE_QUORUM = 3
# Without a larger quorum for an outsized parent, colluders slow `snake` by 42% more.
LARGEST_QUORUM = 9
# A jury grows until one side leads by this. With a lead of one, colluders get three times as many lies through.
CLEAR_LEAD = 4
# Colluders who are 30% of a large swarm win about one jury of up to this size in thirty.
LARGEST_JURY = 13


@dataclass(frozen=True, slots=True)
class Panel:
    """The nodes from which auditors and jurors are drawn."""

    size: int = 0
    suspect: bool = False
    """Whether so few nodes are trusted that colluders may be most of them. An anchor then stands in for a jury."""
    shares_fit: bool = True
    """Whether there are enough volunteers to answer a whole round, each within `trust.share`."""


class Need(Enum):
    """Whose answer a unit needs next."""

    ANYONE = "the answer of any node that counts"
    AUDITOR = "the answer of an anchor, or of a node that is drawn from those that have time"
    JUROR = "the answer of an anchor, or of a node that is drawn from all, so that being fast gives no weight"
    ANCHOR = "an anchor's answer"


@dataclass(slots=True)
class _Unit:
    answers: list[Answer] = field(default_factory=list)
    """The answers that count."""
    trials: list[Answer] = field(default_factory=list)
    """The answers of nodes on probation that wait for an anchor's. They are never committed."""
    choice: Answer | None = None
    lead: int = 0
    """The answers that agree with the choice, less those that do not."""
    entrusted: int = 0
    audits: int = 0
    disputed: bool = False
    accused: tuple[Member, ...] = ()
    """The two members whose dispute has gone to a jury."""
    for_anchor: bool = False
    stands_out: bool = False


class Tally:
    """Collects and compares the answers to one round, and chooses which to commit.

    `rng` must be unknown to nodes: it chooses the audits. `units` is the whole round, or a relay's lease.
    """

    def __init__(self, round: Round, units: Sequence[int], judge: Judge, rng: random.Random) -> None:
        self.round = round
        self.parents = [index for index in units if index < round.parents]
        self.probes = [index for index in units if index >= round.parents]
        self.cost = round.evaluations if len(units) == round.units else sum(map(round.cost, units))
        self.checks = judge.trust.check
        self.error = ""
        """The last reason given for a failure, an anchor's if there is one."""
        self.panel = Panel()
        self._judge, self._rng = judge, rng
        self._vouched = judge.reputations.goes_unaudited
        self._accused: set[Member] = set()
        self._units = {index: _Unit() for index in units}
        self.unanswered = set(units)
        """The units that have no answer that counts."""
        self._unaudited: Counter[Member] = Counter()
        self._most_unaudited = judge.trust.share * (round.units - round.parents)
        self._influence = 1 / round.samples if round.kind.decides_alone else 0.0
        """The lowest audit rate. One answer can choose a `snake`'s step, and weighs less the more samples there are."""
        outsized_probe = math.inf if round.kind.is_provisional else judge.outsized(round.kind)
        self._outsized = outsized_probe, judge.outsized(None)

    @property
    def round_to_repeat(self) -> Round:
        return self._judge.comparer.as_repeated(self.round)

    def holds(self, index: int) -> bool:
        return index in self._units

    def is_decisive(self, index: int) -> bool:
        """Whether one false answer to this unit could change the step's size, or its whole direction."""
        return self.checks and (index < self.round.parents or self.round.judged)

    @property
    def decisive_quorum(self) -> int:
        return min(DECISIVE_QUORUM, max(2, self.panel.size))

    def is_fit(self, member: Member, index: int) -> bool:
        """Whether a member's error would do no harm to a unit."""
        return self._judge.is_fit(member, self.round, index)

    def has_answered(self, member: Member, index: int) -> bool:
        return any(answer.member is member for answer in self._units[index].answers)

    def answerers(self, index: int) -> list[Member]:
        return [answer.member for answer in self._units[index].answers]

    def anchors_parents(self) -> list[Floats]:
        """The answers that anchors have given for the parent."""
        choices = (self._units[index].choice for index in self.parents)
        return [choice.values for choice in choices if choice and choice.member.is_anchor]

    def require_anchor(self, indices: Iterable[int]) -> None:
        for index in indices:
            self._units[index].for_anchor = True

    def require_witnesses(self, indices: Iterable[int]) -> None:
        """Have units answered by enough nodes to outvote a liar at once."""
        for index in indices:
            self._units[index].stands_out = True

    def entrust(self, member: Member, index: int) -> None:
        """Record that a unit is leased to a member whose answer counts, and decide whether to audit it."""
        unit = self._units[index]
        unit.entrusted += 1
        if member.is_anchor or not self.checks or self.is_decisive(index) or self._vouched(member):
            return
        if not unit.audits:
            too_much = self.panel.shares_fit and self._unaudited[member] >= self._most_unaudited
            rate = max(self._judge.reputations.audit_rate(member), self._influence)
            unit.audits = int(too_much or self._rng.random() < rate)
            self._unaudited[member] += not unit.audits
        elif unit.entrusted == 2:
            # Otherwise colluders could safely lie whenever two of them hold a unit.
            unit.audits += self._rng.random() < self._judge.trust.audit

    def audits(self, index: int) -> int:
        return self._units[index].audits

    def restore_audits(self, index: int, audits: int) -> None:
        """Take over what `entrust` decided before a restart."""
        self._units[index].audits = max(audits, self._units[index].audits)

    def need(self, index: int, holders: Sequence[Member]) -> Need | None:
        """What a unit lacks, if `holders` all answer."""
        unit = self._units[index]
        choice = unit.choice
        if choice and choice.sound and choice.member.is_anchor:
            return None
        anchors = [holder for holder in holders if holder.is_anchor]
        if unit.for_anchor or (self.panel.suspect and self._before_jury(unit)):
            # A failure is tried twice.
            answered = sum(answer.member.is_anchor for answer in unit.answers)
            return None if anchors or answered > 1 else Need.ANCHOR
        if self._judge.reputations.any_vouched and not unit.disputed:
            sound_answerers = (answer.member for answer in unit.answers if answer.sound)
            if any(map(self._vouched, (*holders, *sound_answerers))):
                return None
        expected = len(unit.answers) + len(holders)
        if anchors or expected >= self._quorum(index, unit):
            return None
        if unit.answers or expected > 1:
            return Need.JUROR
        return Need.AUDITOR if expected or self.is_decisive(index) else Need.ANYONE

    def _quorum(self, index: int, unit: _Unit) -> int:
        choice, panel, given = unit.choice, self.panel.size, len(unit.answers)
        failed = choice is not None and not choice.sound
        limit = self._outsized[index < self.round.parents]
        doubtful = failed or (self.checks and choice is not None and choice.magnitude > limit)
        wanted = CLEAR_LEAD + 2 if unit.stands_out else 1 + max(unit.audits, doubtful)
        if doubtful and limit and not failed:
            # The first auditor is one that has time, which a fast colluder often does. The next is drawn by lot.
            wanted = max(wanted, DECISIVE_QUORUM)
        if self.is_decisive(index):
            # Before any loss is known, each will be outsized.
            doubtful |= not limit and index < self.round.parents and not self.round.generation
            wanted = max(DECISIVE_QUORUM, min(panel // 2 + 1, LARGEST_QUORUM) * doubtful)
        wanted = min(wanted, max(2, panel))
        lead = CLEAR_LEAD if self._before_jury(unit) else 1
        if unit.disputed and unit.lead < lead:
            return max(wanted, min(given + lead - unit.lead, self._largest_jury))
        return wanted

    @property
    def _largest_jury(self) -> int:
        return min(LARGEST_JURY, max(3, self.panel.size))

    def _before_jury(self, unit: _Unit) -> bool:
        """Whether a jury was called, and someone still dissents."""
        return bool(unit.accused) and unit.lead < len(unit.answers)

    def _has_verdict(self, unit: _Unit) -> bool:
        """Whether a unit's jury has decided. One that cannot grow any more decides by two to one."""
        given = len(unit.answers)
        clear = unit.lead >= CLEAR_LEAD or (given >= self._largest_jury and 3 * unit.lead >= given)
        return bool(unit.accused) and clear and not self.panel.suspect

    def add(
        self,
        member: Member,
        index: int,
        values: Floats,
        errors: Errors,
        trial: bool,
        losses: Floats | None = None,
    ) -> None:
        """Take an answer, also after the round has closed: it can still earn or lose trust."""
        unit, round, trial = self._units[index], self.round, trial or not self.is_fit(member, index)
        answer = Answer(member, values, errors, sound(values), magnitude(round, index, values), losses)
        if answer.sound:
            self._judge.reputations.succeeded(member)
        elif not trial and (member.is_anchor or not self.error):
            self.error = first_error(errors) or self.error
        if (trial or unit.answers) and not self._judge.replaying:
            member.rechecks += round.cost(index)
        if member.is_anchor:
            self._judge.comparer.saw_anchor(round, index, values)
        if self.checks and not (trial or member.is_anchor):
            # Nobody's word counts twice.
            unit.answers = [earlier for earlier in unit.answers if earlier.member is not member]
        (unit.trials if trial else unit.answers).append(answer)
        if unit.answers:
            self.unanswered.discard(index)
        if len(unit.answers) == 1 and not unit.trials:
            unit.choice, unit.lead = answer, 1
        else:
            self._compare(index, unit)

    def void(self, member: Member) -> list[int]:
        """Drop a member's answers, and return their units."""
        indices = [index for index in self._units if self.has_answered(member, index)]
        for index in indices:
            unit = self._units[index]
            unit.answers = [answer for answer in unit.answers if answer.member is not member]
            unit.stands_out = False
            self._elect(index, unit)
            if not unit.answers:
                self.unanswered.add(index)
        return indices

    def choices(self) -> list[Floats]:
        """The answers that would be committed, in the order of `units`. Every unit must need nothing."""
        return [choice.values for choice in self.chosen().values()]

    def chosen(self) -> dict[int, Answer]:
        """The `choices` by unit, with who gave them."""
        return {index: unit.choice for index, unit in self._units.items() if unit.choice}

    def close(self) -> list[Floats]:
        """Commit the `choices`."""
        largest: dict[Kind | None, float] = {}
        for index, unit in self._units.items():
            choice, kind = unit.choice, self.round.kind if index >= self.round.parents else None
            assert choice is not None
            unconfirmed = unit.lead + len(unit.answers) == 2
            if self.checks and unconfirmed and not choice.member.is_anchor:
                choice.member.went_unchecked(self.round.generation + 1)
            if choice.sound and choice.magnitude > largest.get(kind, -1.0):
                largest[kind] = choice.magnitude
        for kind, size in largest.items():
            self._judge.committed(kind, size)
        chosen = self.chosen().items() if self.round.kind.is_precise else ()
        samples = (
            self.round.plain(index, answer.values)
            for index, answer in chosen
            if answer.sound and not self.round.is_exacting(index)
        )
        self._judge.closed(self.round, [loss for losses in samples for loss in losses.tolist()])
        return self.choices()

    def _gap(self, index: int, one: Answer, other: Answer) -> Gap:
        return self._judge.gap(self.round, index, one.values, other.values)

    def _elect(self, index: int, unit: _Unit) -> None:
        """Choose an anchor's sound answer, or else the one that most agree with and that lies in their middle."""
        answers = unit.answers
        anchors = [answer for answer in answers if answer.sound and answer.member.is_anchor]
        if anchors or len(answers) < 2:
            unit.choice, unit.lead = next(iter(anchors or answers), None), len(answers)
            return
        support = {one: sum(not self._gap(index, one, other) for other in answers) for one in answers}
        best = max((support[answer], answer.sound) for answer in answers)
        leaders = [answer for answer in answers if (support[answer], answer.sound) == best]
        if any(leader.values.tobytes() != leaders[0].values.tobytes() for leader in leaders):
            # Shuffled, so that it does not pay to answer first.
            self._rng.shuffle(leaders)
            leaders.sort(key=lambda one: self._remoteness(index, one, answers))
        unit.choice, unit.lead = leaders[0], 2 * best[0] - len(answers)

    def _remoteness(self, index: int, answer: Answer, answers: list[Answer]) -> float:
        distances = (distance(self.round, index, answer.values, other.values) for other in answers)
        return sum(filter(math.isfinite, distances))

    def _compare(self, index: int, unit: _Unit) -> None:
        self._elect(index, unit)
        anchors = [answer for answer in unit.answers if answer.member.is_anchor]
        if unit.choice in anchors and unit.choice.sound:
            self._accused.difference_update(unit.accused)
            self._compare_with_anchor(index, unit, unit.choice, unit.answers + unit.trials)
            return
        for anchor in anchors:
            # Its failure may be its own, so it can confirm a newcomer's answer but not contradict one.
            agreeing = [answer for answer in unit.trials if not self._gap(index, answer, anchor)]
            self._compare_with_anchor(index, unit, anchor, agreeing)
        if unit.choice and len(unit.answers) > 1:
            self._compare_with_others(index, unit, unit.choice)

    def _compare_with_anchor(self, index: int, unit: _Unit, anchor: Answer, answers: list[Answer]) -> None:
        for answer in answers:
            if not (answer.met_anchor or answer.member.is_anchor):
                answer.met_anchor = True
                self._judge.weigh(self.round, index, answer, anchor)
        unit.trials = [answer for answer in unit.trials if not answer.met_anchor]

    def _compare_with_others(self, index: int, unit: _Unit, choice: Answer) -> None:
        gaps = {other: self._gap(index, choice, other) for other in unit.answers if other is not choice}
        for other, gap in gaps.items():
            if gap:
                self._judge.comparer.saw_gap(self.round, index, exact=False, with_anchor=False)
            if gap and self.checks and self._is_dispute(index, unit, gap, choice, other):
                self._dispute(index, unit, choice, other)
        if unit.disputed and unit.lead < 1:
            return
        if verdict := self._has_verdict(unit):
            self._accused.difference_update(unit.accused)
        closest = min(gaps, key=gaps.__getitem__)
        for answer in unit.answers:
            right, gap = (closest, gaps[closest]) if answer is choice else (choice, gaps[answer])
            if gap and answer.sound and unit.disputed:
                if verdict and not answer.outvoted:
                    answer.outvoted = True
                    self._judge.weigh(self.round, index, answer, right)
            elif not answer.met_others and (right.sound or answer is not choice):
                answer.met_others = True
                self._judge.weigh(self.round, index, answer, right)

    def _is_dispute(self, index: int, unit: _Unit, gap: Gap, choice: Answer, other: Answer) -> bool:
        if choice.sound and not other.sound:
            # The node that failed is usually broken, so the other is checked no more than usual.
            return bool(unit.audits) or other.member.is_anchor or self.is_decisive(index)
        members = [choice.member, other.member]
        return not choice.sound or self._judge.would_suspect(self.round, index, gap, members)

    def _dispute(self, index: int, unit: _Unit, choice: Answer, other: Answer) -> None:
        """Mark a unit as disputed, and call a jury if the two parties are free for one.

        Over probes, a node stands before one jury at a time: that is enough to catch it, and juries are costly.
        """
        unit.disputed, parties = True, (choice.member, other.member)
        free = index < self.round.parents or self._accused.isdisjoint(parties)
        if other.sound and not unit.accused and free:
            unit.accused = parties
            self._accused.update(parties)
