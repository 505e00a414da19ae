"""Measures how far each machine's answers are from the right ones, and so which work it is fit for.

A machine in half precision cannot be told from one that shaves its losses on purpose, and need not be. Neither is
blamed, and neither is given work that its error would spoil. So a node's error buys it no influence.
"""

from __future__ import annotations

from collections.abc import Collection

from seedswarm.search.convergence import TOLERANCE
from seedswarm.search.strategies.search import ROUNDING
from seedswarm_coordinator.trust.members import Member

# A machine's error is the largest of so many of its latest.
# With two, a few machines in float32 make a run 2.7 times as long.
ERRORS_KEPT = 8
# Its next may be this many times as large. Without it, a swarm in float32 takes ten times as long.
MARGIN = 4.0
# An error that is well below the test of convergence spoils no result. Searches allow for it, whoever has it.
NEGLIGIBLE = TOLERANCE / 10
# No machine is blamed for an error that float32 would explain, though it is measured.
# Without it, that swarm takes five times as long.
BLAMELESS = ROUNDING["float32"]


class Precision:
    """Finds the error that is usual in a swarm, and marks the members that are coarser than that."""

    def __init__(self, admitted: float) -> None:
        """The owner may have `admitted` a larger error than is negligible."""
        self._admitted, self.usual = max(admitted, NEGLIGIBLE), 0.0
        """The relative error that a third of the machines have. Fewer liars than that cannot set it."""
        self.trusted_agree = False
        """Whether most trusted nodes get what anchors get, but for rounding."""
        self.machines_agree = False
        """Whether that holds even if those who were set aside are honest."""
        self.is_stale = False
        """Whether it is time for another `survey`."""
        self._has_coarse = False

    @property
    def disagreement(self) -> float:
        """The relative error that a search should allow for. It meets any larger one as noise."""
        return min(self.usual, max(BLAMELESS, self._admitted))

    @property
    def allowed(self) -> float:
        """The relative error up to which a machine is fit for any work."""
        return max(MARGIN * self.usual, self._admitted)

    def survey(self, online: Collection[Member]) -> None:
        """Compare the errors of the members whose answers count."""
        members = [member for member in online if member.counts]
        errors = sorted((member.error for member in members), reverse=True) or [0.0]
        common = errors[(len(errors) - 1) // 3]
        admitted = next((error for error in errors if error <= self._admitted), 0.0)
        self.usual, self.is_stale = max(common, admitted), False
        # Matches that do not repeat may agree by luck, so a few prove nothing, and those who were set aside count too.
        shown = sum(len(member.errors) for member in members if member.error <= BLAMELESS)
        set_aside = sum(bool(member.lies) for member in online if not member.counts)
        differing = set_aside + sum(error > BLAMELESS for error in errors)
        self.trusted_agree = common <= BLAMELESS and shown >= ERRORS_KEPT
        self.machines_agree = self.trusted_agree and 3 * differing < len(members) + set_aside
        allowed = self.allowed
        for member in members:
            member.coarse = member.error > allowed
        self._has_coarse = errors[0] > allowed

    def members_changed(self) -> None:
        """Take note that one has gone, or changed its standing. Those that were coarse may now be the usual kind."""
        self.is_stale |= self._has_coarse or not self.machines_agree

    def measure(self, member: Member, error: float, is_certain: bool) -> bool:
        """Take in a member's error, and say whether that has made it far coarser than was thought.

        Unless it `is_certain` which of two answers is right, only an error that costs nobody anything is counted.
        """
        before = member.error
        if is_certain or before < error <= self._admitted:
            member.errors = [*member.errors[1 - ERRORS_KEPT :], error]
        self.is_stale |= member.counts and member.error > MARGIN * before
        was_coarse, member.coarse = member.coarse, member.error > self.allowed
        self._has_coarse |= member.coarse
        # A few exams may all have shown small errors by luck.
        return not was_coarse and member.error > MARGIN * self.allowed
