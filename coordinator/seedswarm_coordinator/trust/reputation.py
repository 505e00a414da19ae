"""Turns comparisons into standings: who is trusted, who is set aside, and who is banned.

Trust is lost by one sequential test (Page's CUSUM), which weighs each comparison by how often honest machines give
that result. A node that fails it may only be broken, so it is set aside and examined again. A ban needs what no fault
explains: slopes that point against an anchor's, generation after generation.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from enum import Enum

from seedswarm.core.rounds.round import Round
from seedswarm.core.wire.trust_settings import Trust
from seedswarm_coordinator.trust.agreement import Chances, Gap
from seedswarm_coordinator.trust.members import Member, Standing, unchecked_text

# So many matches with an anchor end a probation.
CONFIRMATIONS = 6
# Each strike doubles them, and the floor of the audit rate, up to so many times.
# Without it, nodes that lie now and then get three times as many lies through.
MAX_STRIKES = 6
# Each match takes this off a node's strikes. Without it, glitches add 0.6 points of audits in 400 generations.
FORGIVEN_PER_CONFIRMATION = 0.02
# An evaluation counts as one match for each so many seconds that it takes an anchor,
SECONDS_A_CONFIRMATION = 1.0
# up to so many. Without the two, a short run of slow evaluations takes 27% longer.
MOST_CREDIT = 3.0

# The test is against a node that spoils this share of its answers. Evidence is in log odds.
SPOILT = 0.2
MATCH_EVIDENCE = math.log(1 - SPOILT)
# Above this evidence a node is audited more. Without it, sleepers get 48% more lies through.
CLEAR = 1.0
# A mismatch goes to a jury only if it would bring a node to this. Without it, a noisy run takes 6% longer.
SUSPECT = 2.0
# At this a node is set aside.
SET_ASIDE = 4.0
# It rests for one generation, and twice as many each time that it fails again, up to so many.
# Without it, two broken machines among six add 7 points of repeated work.
LONGEST_REST_GENERATIONS = 32

# A broken machine's slopes point against an anchor's at most half of the time.
OPPOSED_GENERATIONS = 16

# Catching this share of the nodes raises the full alarm. Without it, sybils make a run 14% longer.
ALARMING_SHARE = 0.2
# The alarm keeps this share in each generation.
ALARM_FADE = 0.96
# Those who join then may be the same liars with new keys, so their probation is this many times as long.
# Without it, sybils make a run 6% longer.
ALARM_PROBATION = 8


class Change(Enum):
    TRUSTED = "is now trusted"
    REJECTED = "is set aside"
    BANNED = "is banned"
    COARSE = "now gets only work on which its error does no harm"
    DISPUTED = "is a relay, and should recheck an answer"


@dataclass(frozen=True)
class News:
    """A change in a member's standing, or a dispute, for the hub to act on."""

    member: Member
    change: Change
    reason: str = ""
    unit: tuple[Round, int] | None = None
    """The round and the unit that are disputed."""
    rebuild: bool = False
    """Whether the node should rebuild its parameters. Damaged ones look like a lie until then."""

    def __str__(self) -> str:
        line = f"{self.member.name} {self.change.value}"
        if self.change is Change.TRUSTED:
            return line
        if self.change is Change.COARSE:
            return f"{line}: {self.reason}"
        return f"{line}: {self.reason}; its answers {unchecked_text(self.member.unchecked)}"


def evidence(gap: Gap, chances: Chances) -> float:
    """The log odds that a mismatch adds. At least half of all spoilt answers are taken to be far off."""
    far = max(0.5, chances.far / (chances.near + chances.far))
    if gap is Gap.NEAR:
        return _spoilt((1 - far) / chances.near)
    return _spoilt(far / (chances.wild if gap is Gap.WILD else chances.far))


def _spoilt(likelihood_ratio: float) -> float:
    return math.log(1 - SPOILT + SPOILT * likelihood_ratio)


class Reputations:
    """Updates members' standings from the results of comparisons, and sets how often each is audited."""

    def __init__(self, trust: Trust) -> None:
        self.trust = trust
        self.generation = 0
        self.news: list[News] = []
        """The changes so far, for the caller to act on and clear."""
        self.only_failed: set[Member] = set()
        """Members that were trusted until their evaluations failed, and have given no wrong answer since."""
        self.any_vouched = False
        self.anchor_seconds = 0.0
        """How long an anchor takes over one evaluation."""
        self._alarm = 0.0
        self._online = 1
        self._alarms_at_joining: dict[Member, float] = {}

    def begin(self, generation: int, online: int) -> None:
        """Start a new round with `online` nodes, and let the alarm fade."""
        self._alarm *= ALARM_FADE ** max(0, generation - self.generation)
        self.generation, self._online = generation, max(1, online)

    def joined(self, member: Member) -> None:
        self._alarms_at_joining.setdefault(member, self._alarm)
        self.any_vouched |= member.vouched

    def audit_rate(self, member: Member) -> float:
        """The share of a member's units to audit.

        It is half for the newly trusted, falling to the floor. Strikes and evidence raise it.
        """
        newness = (1 + self._wariness(member)) / 2 * CONFIRMATIONS / max(member.confirmations, CONFIRMATIONS)
        suspicion = (member.evidence - CLEAR) / SUSPECT
        return max(self.trust.audit * 2**member.strikes, newness, suspicion)

    def goes_unaudited(self, member: Member) -> bool:
        """Whether the owner has vouched for a member, and nothing has since told against it."""
        return member.vouched and member.strikes < 1 / 2 and max(member.evidence, member.failures) < CLEAR

    def credit(self, evaluations: int) -> float:
        """The confirmations that a matching unit earns. A probation is so much work, not so many units."""
        each = min(self.anchor_seconds / SECONDS_A_CONFIRMATION, MOST_CREDIT)
        return min(each * evaluations, CONFIRMATIONS) if each > 1 else 1.0

    def resting(self, member: Member) -> bool:
        """Whether it is set aside, and not yet due for another exam."""
        return self.generation < member.rests_until

    def confirmations_lacking(self, member: Member) -> float:
        needed = CONFIRMATIONS * max(2**member.strikes, ALARM_PROBATION * self._wariness(member))
        return needed - member.confirmations

    def matched(self, member: Member, evaluations: int) -> None:
        member.evidence = max(0.0, member.evidence + MATCH_EVIDENCE)
        self._confirm(member, self.credit(evaluations))

    def mismatched(self, member: Member, gap: Gap, chances: Chances, reason: Callable[[], str]) -> None:
        if self.resting(member):
            return
        member.evidence += evidence(gap, chances)
        if member.evidence < SET_ASIDE:
            self._confirm(member, chances.far + chances.near * (gap is Gap.NEAR))
            return
        member.lies += 1
        self.only_failed.discard(member)
        if member.counts:
            # Only a trusted liar says anything about the others; a stranger must not be able to slow the run.
            self._alarm = min(1.0, self._alarm + 1 / (ALARMING_SHARE * self._online))
            member.strikes = min(MAX_STRIKES, member.strikes + 1)
        self._set_aside(member, reason(), rebuild=member.lies == 1)

    def coarsened(self, member: Member) -> None:
        """Audit a trusted member more often, since its error has grown beyond that of most machines."""
        member.strikes = min(MAX_STRIKES, member.strikes + 1)
        reason = f"its answers differ from most machines' by {member.error:.1g} of their size"
        self.news.append(News(member, Change.COARSE, reason))

    def succeeded(self, member: Member) -> None:
        member.failures = max(0.0, member.failures + MATCH_EVIDENCE)
        if member.counts:
            member.setbacks = 0

    def failed(self, member: Member, error: str, chance: float) -> None:
        """Count against a member a unit that failed on its machine and not elsewhere.

        `chance` is how often one fails on a sound machine.
        """
        if not self.resting(member) and not member.is_anchor:
            member.failures += _spoilt(1 / chance)
            if member.failures >= SET_ASIDE:
                if member.counts and member.evidence < SUSPECT:
                    self.only_failed.add(member)
                self._set_aside(member, f"its evaluations fail where others succeed: {error}")

    def aligned(self, member: Member) -> None:
        member.opposed = 0

    def opposed(self, member: Member, generation: int) -> None:
        """Count an answer that points against an anchor's where other machines match, and ban after too many.

        A generation counts once.
        """
        if generation > member.struck_at:
            member.struck_at, member.opposed = generation, member.opposed + 1
        if member.opposed >= OPPOSED_GENERATIONS:
            self.ban(
                member, f"its answers pointed against an anchor's in {member.opposed} generations running"
            )

    def ban(self, member: Member, reason: str) -> None:
        if member.standing is not Standing.BANNED:
            member.standing, member.reason, member.banned_at = Standing.BANNED, reason, self.generation
            self.news.append(News(member, Change.BANNED, reason))

    def promote(self, member: Member) -> None:
        if member.standing is Standing.PROBATION:
            member.standing, member.reason, member.confirmations = Standing.TRUSTED, "", CONFIRMATIONS
            member.rests_until = 0
            self.news.append(News(member, Change.TRUSTED))

    def _wariness(self, member: Member) -> float:
        return min(self._alarm, self._alarms_at_joining.get(member, 0.0))

    def _confirm(self, member: Member, credit: float) -> None:
        if self.resting(member):
            return
        member.confirmations += credit
        if member.counts:
            member.strikes = max(0.0, member.strikes - FORGIVEN_PER_CONFIRMATION * credit)
        elif self.confirmations_lacking(member) <= 0 and max(member.evidence, member.failures) < SUSPECT:
            self.promote(member)

    def _set_aside(self, member: Member, reason: str, rebuild: bool = False) -> None:
        if member.standing is Standing.BANNED:
            return
        # A node that may be lying is not left to rest, so that the case against it is settled.
        rest = 1 if member.opposed else min(1 << min(member.setbacks, 30), LONGEST_REST_GENERATIONS)
        if member.counts or not member.setbacks or rebuild:
            self.news.append(News(member, Change.REJECTED, reason, rebuild=rebuild))
        member.standing, member.reason = Standing.PROBATION, reason
        member.rests_until, member.setbacks = self.generation + rest, member.setbacks + 1
        member.confirmations = member.evidence = member.failures = 0.0
