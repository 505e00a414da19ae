"""What a verdict does to a member: promotion, probation and bans."""

from __future__ import annotations

import math
from dataclasses import dataclass
from enum import Enum

from seedswarm.rounds import Round
from seedswarm.swarm.members import Member, Standing, unchecked_text
from seedswarm.swarm.policy import Trust

CONFIRMATIONS = 6
# Matching an answer that showed no slope proves little: a swapped pair matches too.
FLAT_CREDIT = 1 / 8
# One mismatch may be a rounding error that a simulator blew up, so it costs trust but not membership.
STRIKES = 3
FORGIVEN_PER_CONFIRMATION = 0.05
FAILURES_TO_PROBATION, FAILURES_TO_BAN = 3, 16
ALARM_RATE, ALARM_GENERATIONS = 0.3, 20
# A relay passes its members' answers on. This many false ones at once, and then one for every twenty that are
# confirmed, cost it nothing but more audits.
RELAY_ERRORS, RELAY_ERROR_RATE = 5, 0.05
# Anchors must repeat themselves this often in a row before a once noisy objective counts as repeatable.
REPEATS = 32

# Of three independent honest answers, each is the odd one out a third of the time, whatever the noise. These
# are the steps of Wald's sequential test against a liar who is so 70% of the time.
ODD, NOT_ODD = math.log(0.7 * 3), math.log(0.3 * 3 / 2)
# An honest node reaches the last before the first with a chance under e^-14, about one in a million.
EVIDENCE_TO_TRUST, EVIDENCE_TO_PROBATION, EVIDENCE_TO_BAN = -5.0, 6.0, 14.0


class Change(Enum):
    TRUSTED = "is now trusted"
    REJECTED = "had work rejected"
    BANNED = "is banned"
    DISPUTED = "is a relay, and should recheck an answer"


@dataclass(frozen=True)
class News:
    member: Member
    change: Change
    reason: str = ""
    unit: tuple[Round, int] | None = None
    """The one that is disputed."""

    def __str__(self) -> str:
        line = f"{self.member.name} {self.change.value}"
        if self.change is Change.TRUSTED:
            return line
        return f"{line}: {self.reason}; its answers {unchecked_text(self.member.unchecked)}"


class Reputations:
    def __init__(self, trust: Trust) -> None:
        self.trust = trust
        self.generation = 0
        self.news: list[News] = []
        """For the caller to act on and clear."""
        self._alarm_until = 0
        self._repeats = REPEATS

    @property
    def noisy(self) -> bool:
        """Whether anchors get different answers to the same unit, so that only statistics can judge."""
        return self._repeats < REPEATS

    def anchor_repeated(self, agreed: bool) -> None:
        self._repeats = self._repeats + 1 if agreed else 0

    def audit_rate(self, member: Member) -> float:
        """Half for the newly trusted, falling to the floor. After a lie, twice that, and a higher floor."""
        alarmed = self.generation < self._alarm_until
        newness = (1.0 if alarmed else 0.5) * CONFIRMATIONS / max(member.confirmations, CONFIRMATIONS)
        rate = max(self.trust.audit, ALARM_RATE * alarmed, newness)
        if not self.noisy:
            return rate
        # Such an audit takes two more answers, not one; and growing evidence is followed up at once.
        return max(rate / 2, (member.evidence - ODD) / 2)

    def suspected(self, member: Member) -> bool:
        return self.noisy and member.evidence > ODD

    def undecided(self, member: Member) -> bool:
        """On probation, with nothing against it in this generation."""
        blameless = member.struck_at != self.generation and not member.failures
        return member.standing is Standing.PROBATION and blameless

    def confirmed(self, member: Member, telling: bool) -> None:
        credit = 1.0 if telling else FLAT_CREDIT
        member.confirmations += credit
        member.strikes = max(0.0, member.strikes - FORGIVEN_PER_CONFIRMATION * credit)
        member.errors = max(0.0, member.errors - RELAY_ERROR_RATE * credit)
        if member.confirmations >= CONFIRMATIONS * (1 + member.lies):
            self._promote(member)

    def contradicted(self, member: Member, reason: str, round: Round, unit: int) -> None:
        """An anchor got another answer, twice."""
        if member.relay:
            self.news.append(News(member, Change.DISPUTED, unit=(round, unit)))
            member.errors = min(member.errors + 1, RELAY_ERRORS + 1)
            member.confirmations = min(member.confirmations, CONFIRMATIONS * member.counts)
        if not member.relay or member.errors > RELAY_ERRORS:
            self._strike(member, reason)

    def _strike(self, member: Member, reason: str) -> None:
        """All of one generation's mismatches are one strike."""
        member.confirmations = 0
        if member.struck_at == self.generation:
            self._demote(member, None)
            return
        member.struck_at = self.generation
        member.lies += 1
        member.strikes += 1
        if member.strikes > STRIKES - 1:
            self.ban(
                member, f"its answers differed from an anchor's in {member.lies} generations; last, {reason}"
            )
        else:
            self._demote(member, reason)

    def failed(self, member: Member, error: str) -> None:
        """A probe failed here, but not on an anchor."""
        member.failures += 1
        reason = f"its evaluations fail where an anchor's succeed: {error}"
        if member.failures >= FAILURES_TO_BAN:
            self.ban(member, reason)
        elif member.failures == FAILURES_TO_PROBATION:
            self._demote(member, reason, alarm=False)

    def compared(self, member: Member, odd: bool, by_anchors: bool) -> None:
        """Was its answer the odd one of three? Only anchors' answers can lead to trust or to a ban."""
        reason = "its answers are too often the odd one out among repeats of the same probe"
        member.confirmations += not odd
        if member.counts:
            member.evidence = max(0.0, member.evidence + (ODD if odd else NOT_ODD))
            if member.evidence >= EVIDENCE_TO_PROBATION:
                self._demote(member, reason)
        elif by_anchors:
            member.evidence += ODD if odd else NOT_ODD
            if member.evidence >= EVIDENCE_TO_BAN:
                self.ban(member, reason)
            elif member.evidence <= EVIDENCE_TO_TRUST:
                self._promote(member)

    def ban(self, member: Member, reason: str) -> None:
        if member.standing is not Standing.BANNED:
            self._raise_alarm(member)
            member.standing, member.reason, member.banned_at = Standing.BANNED, reason, self.generation
            self.news.append(News(member, Change.BANNED, reason))

    def _promote(self, member: Member) -> None:
        if member.standing is Standing.PROBATION:
            member.standing, member.evidence, member.reason = Standing.TRUSTED, 0.0, ""
            self.news.append(News(member, Change.TRUSTED))

    def _demote(self, member: Member, reason: str | None, alarm: bool = True) -> None:
        if member.standing is Standing.BANNED or (reason is None and not member.counts):
            return
        if alarm:
            self._raise_alarm(member)
        member.standing, member.confirmations, member.evidence = Standing.PROBATION, 0, 0.0
        member.reason = reason or member.reason
        self.news.append(News(member, Change.REJECTED, member.reason))

    def _raise_alarm(self, member: Member) -> None:
        """Only a trusted liar says anything about the others; a stranger must not be able to slow the run."""
        if member.counts:
            self._alarm_until = self.generation + ALARM_GENERATIONS
