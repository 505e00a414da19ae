"""The answers to one round: whose each unit still needs, which one is committed, and who was wrong."""

from __future__ import annotations

import random
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from enum import Enum
from itertools import combinations

from seedswarm.arrays import Floats
from seedswarm.rounds import Round
from seedswarm.swarm.agreement import Yardstick, sound
from seedswarm.swarm.members import Member
from seedswarm.swarm.reputation import Reputations


class Need(Enum):
    ANCHOR = "an anchor's answer, even one that has answered before"
    ANOTHER = "the answer of a trusted node or an anchor that has not answered"
    AGAIN = "any answer that counts, to retry a failure"


@dataclass(eq=False, slots=True)
class Answer:
    member: Member
    values: Floats
    error: str
    sound: bool
    judged: bool = False


@dataclass(slots=True)
class _Unit:
    anchors: list[Answer] = field(default_factory=list)
    trusted: list[Answer] = field(default_factory=list)
    newcomers: list[Answer] = field(default_factory=list)
    """Waiting for a verdict. These are never committed."""
    audited: bool = False
    disputed: bool = False
    exam: bool = False


class Tally:
    """`rng` must be unknown to nodes: it chooses the audits. `units` is the whole round, or a relay's lease."""

    def __init__(
        self, round: Round, units: Sequence[int], reputations: Reputations, rng: random.Random
    ) -> None:
        self.round = round
        self.parents = [index for index in units if index < round.parents]
        self.probes = [index for index in units if index >= round.parents]
        self.cost = round.evaluations if len(units) == round.units else sum(map(round.cost, units))
        self.error = ""
        """The last reason given for a failure, an anchor's if there is one."""
        self._reputations, self._trust, self._rng = reputations, reputations.trust, rng
        self._yardstick = Yardstick(round, self._trust)
        self._units = {index: _Unit() for index in units}
        self._unaudited: Counter[Member] = Counter()
        self.exams: list[list[int]] = []
        """Units for newcomers. Anchors answer each twice, to tell a wrong answer from a noisy objective."""
        for index in units if round.judged else self.parents:
            self._units[index].audited = self._trust.check

    def set_exam(self, among: list[int], size: int) -> None:
        self.exams.append(self._rng.sample(among, min(size, len(among))))
        for index in self.exams[-1]:
            self._units[index].exam = True

    def entrust(self, member: Member, index: int) -> None:
        """Note that a unit is leased to a member whose answer counts, and decide whether to audit it."""
        unit = self._units[index]
        if unit.audited or member.is_anchor or not self._trust.check:
            return
        too_much = self._unaudited[member] >= max(1.0, self._trust.share * len(self._units))
        unit.audited = too_much or self._rng.random() < self._reputations.audit_rate(member)
        self._unaudited[member] += not unit.audited

    def holds(self, index: int) -> bool:
        return index in self._units

    def has_answered(self, member: Member, index: int) -> bool:
        return any(answer.member is member for answer in self._units[index].trusted)

    def need(self, index: int, holders: Sequence[Member], anchored: bool) -> Need | None:
        """What a unit lacks, if `holders` all answer. `anchored` says whether an anchor is online."""
        unit = self._units[index]
        anchors, answers, failed = len(unit.anchors), unit.anchors + unit.trusted, False
        for holder in holders:
            anchors += holder.is_anchor
        for answer in answers:
            failed |= not answer.sound
        twice = unit.exam or unit.disputed or (failed and self._trust.check)
        if anchored and anchors < (2 if twice else self.round.judged):
            return Need.ANCHOR
        expected = len(answers) + len(holders)
        if failed and expected < 2:
            return Need.ANOTHER if self._trust.check and not anchors else Need.AGAIN
        if anchors:
            return None
        if unit.disputed:
            return None if holders or self._agreed(index) else Need.ANOTHER
        quorum = 1 if not unit.audited else 3 if anchored and self._reputations.noisy else 2
        return Need.ANOTHER if expected < quorum else None

    def add(self, member: Member, index: int, values: Floats, error: str, trial: bool) -> None:
        """Take an answer, also after the round has closed: it can still earn or lose trust."""
        unit, answer = self._units[index], Answer(member, values, error, sound(values))
        if answer.sound:
            member.failures = 0
        if trial or unit.anchors or unit.trusted:
            member.rechecks += self.round.cost(index)
        (unit.newcomers if trial else unit.anchors if member.is_anchor else unit.trusted).append(answer)
        if not trial and answer.sound:
            self._yardstick.observe(index, values)
        elif not trial and (member.is_anchor or not self.error):
            self.error = error or self.error
        if self._trust.check and len(unit.anchors) + len(unit.trusted) + len(unit.newcomers) > 1:
            self._judge(index, repeated=member.is_anchor and len(unit.anchors) == 2)

    def void(self, member: Member) -> list[int]:
        """Drop a member's answers, and return their units."""
        indices = [index for index in self._units if self.has_answered(member, index)]
        for index in indices:
            unit = self._units[index]
            unit.trusted = [answer for answer in unit.trusted if answer.member is not member]
            # Whoever agreed with a liar is no check on it.
            unit.disputed |= bool(unit.trusted) and not unit.anchors and not self._reputations.noisy
        return indices

    def close(self) -> list[Floats]:
        """The answers to commit, in the order of `units`. Every unit must need nothing."""
        for unit in self._units.values():
            if self._trust.check and not unit.anchors and len(unit.trusted) == 1:
                unit.trusted[0].member.went_unchecked(self.round.generation + 1)
        return [self._choice(index).values for index in self._units]

    def _choice(self, index: int) -> Answer:
        unit = self._units[index]
        answers = unit.anchors or unit.trusted
        if len(answers) == 1:
            return answers[0]
        if not unit.anchors and unit.disputed and (agreed := self._agreed(index)):
            return agreed
        usable = [answer for answer in answers if answer.sound] or answers
        odd = self._odd_one(index, usable[:3]) if not unit.anchors and len(usable) > 2 else None
        return usable[1] if odd is usable[0] else usable[0]

    def _agreed(self, index: int) -> Answer | None:
        pairs = combinations(self._units[index].trusted, 2)
        return next((one for one, other in pairs if self._agree(index, one, other)), None)

    def _agree(self, index: int, one: Answer, other: Answer) -> bool:
        return self._yardstick.agree(index, one.values, other.values)

    def _odd_one(self, index: int, three: list[Answer]) -> Answer | None:
        """The one left out of the closest pair, unless that is a tie or it agrees with them."""
        gaps = [self._yardstick.distance(index, three[i - 1].values, three[i - 2].values) for i in range(3)]
        odd = gaps.index(min(gaps))
        return (
            None
            if gaps.count(gaps[odd]) > 1 or self._agree(index, three[odd - 1], three[odd])
            else three[odd]
        )

    def _judge(self, index: int, repeated: bool) -> None:
        unit = self._units[index]
        references = [answer for answer in unit.anchors if answer.sound][:2]
        if repeated and len(references) == 2:
            self._reputations.anchor_repeated(self._agree(index, *references))
        if unit.anchors:
            for answer in unit.trusted + unit.newcomers:
                answer.judged = answer.judged or self._judge_by_anchors(index, answer, references)
            unit.newcomers = [answer for answer in unit.newcomers if not answer.judged]
            unit.disputed |= not self._reputations.noisy and any(not answer.judged for answer in unit.trusted)
        elif len(unit.trusted) > 1:
            self._judge_among_peers(index, unit)

    def _judge_by_anchors(self, index: int, answer: Answer, references: list[Answer]) -> bool:
        """Returns whether there is a verdict; a mismatch waits for an anchor's second answer."""
        reputations, member = self._reputations, answer.member
        if references and not reputations.noisy and self._agree(index, references[0], answer):
            reputations.confirmed(member, self._yardstick.telling(index, references[0].values))
        elif len(references) < 2:
            return False
        elif not answer.sound:
            reputations.failed(member, answer.error or "the loss was not a number")
        elif reputations.noisy:
            if index >= self.round.parents:
                reputations.compared(member, self._odd_one(index, [answer, *references]) is answer, True)
        elif self._agree(index, references[1], answer):
            reputations.confirmed(member, telling=False)
        else:
            reason = self._yardstick.describe(index, answer.values, references[0].values)
            reputations.contradicted(member, reason, self.round, index)
        return True

    def _judge_among_peers(self, index: int, unit: _Unit) -> None:
        first, *others = answers = unit.trusted
        if not all(answer.sound for answer in answers):
            unit.disputed |= not all(self._agree(index, first, other) for other in others)
        elif self._reputations.noisy:
            if len(answers) == 3 and index >= self.round.parents:
                odd = self._odd_one(index, answers)
                for answer in answers:
                    self._reputations.compared(answer.member, answer is odd, by_anchors=False)
        elif not all(self._agree(index, first, other) for other in others):
            unit.disputed = True
        elif len(answers) == 2:
            telling = self._yardstick.telling(index, first.values)
            for answer in answers:
                if answer.member.counts:
                    self._reputations.confirmed(answer.member, telling)
