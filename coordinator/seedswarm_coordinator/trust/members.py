"""Members of a run, and what each has earned."""

from __future__ import annotations

from dataclasses import dataclass, field
from enum import StrEnum

MAX_UNCHECKED_RANGES = 64


class Standing(StrEnum):
    PROBATION = "probation"
    TRUSTED = "trusted"
    ANCHOR = "anchor"
    BANNED = "banned"


_COUNTING = Standing.TRUSTED, Standing.ANCHOR


@dataclass(eq=False)
class Member:
    """A node's identity, standing and counts in a run. All of it is stored, so a field added later needs a default."""

    key: str
    name: str
    invite: str
    standing: Standing
    relay: bool = False
    vouched: bool = False
    """Whether the owner has vouched for it, by its invite."""
    evaluation_seconds: float = 0.0
    """The time of one evaluation by the hub's clock, if that is long. A hub that starts again begins from this."""
    evaluations: int = 0
    rechecks: int = 0
    """How many of its evaluations repeated another's, or its own."""
    checked: int = 0
    """The evaluations that it answered in time while it was trusted, which were therefore open to audit."""
    seconds: float = 0.0
    """The time spent on all its evaluations, by its own account."""
    message_bytes: int = 0
    """The bytes sent both ways, without the framing of HTTP/2 and TLS."""
    confirmations: float = 0.0
    """Its credit for matching answers since it was last put on probation."""
    lies: int = 0
    """Times that it was set aside for answers that did not match."""
    strikes: float = 0.0
    """Times that mismatches cost it its trust, less what it has made up for."""
    opposed: int = 0
    """Generations in a row in which its answers pointed against an anchor's."""
    struck_at: int = -1
    """The last generation in which its answers pointed against an anchor's."""
    evidence: float = 0.0
    """The log odds that its answers are wrong."""
    failures: float = 0.0
    """The log odds that it fails more often than a sound machine."""
    setbacks: int = 0
    """Times that it has been set aside since it last gave a sound answer that counted."""
    rests_until: int = 0
    """The generation from which it is examined again."""
    errors: list[float] = field(default_factory=list)
    """The relative errors of its latest answers that were borne out, the oldest first."""
    coarse: bool = False
    """Whether those errors are well above most machines', so that it gets only work on which they do no harm."""
    doubts: int = 0
    """Times that its unchecked answers have been put in doubt."""
    reason: str = ""
    banned_at: int | None = None
    unchecked: list[list[int]] = field(default_factory=list)
    """First and last generations of the stretches in which an answer of its own was committed unaudited."""
    digest: str | None = None
    """The digest of its parameters when the run finished."""

    @property
    def counts(self) -> bool:
        """Whether its answers may be committed."""
        return self.standing in _COUNTING

    @property
    def is_untried(self) -> bool:
        """Whether it is on its first probation, or has been set aside only for failures."""
        return not (self.counts or self.lies)

    @property
    def error(self) -> float:
        return max(self.errors, default=0.0)

    @property
    def is_anchor(self) -> bool:
        return self.standing is Standing.ANCHOR

    def pardon(self, standing: Standing) -> None:
        self.standing, self.reason, self.banned_at = standing, "", None
        self.confirmations = self.strikes = self.evidence = self.failures = 0.0
        self.lies = self.opposed = self.setbacks = self.rests_until = 0

    def went_unchecked(self, generation: int) -> None:
        if self.unchecked and self.unchecked[-1][1] >= generation - 1:
            self.unchecked[-1][1] = generation
            return
        self.unchecked.append([generation, generation])
        if len(self.unchecked) > MAX_UNCHECKED_RANGES:
            # Joining the two oldest overstates, and never hides, what went unchecked.
            self.unchecked[0][1] = self.unchecked.pop(1)[1]


def unchecked_text(ranges: list[list[int]]) -> str:
    """Describe the unchecked generations, in words that complete "its answers ..."."""
    listed = ", ".join(str(first) if first == last else f"{first}-{last}" for first, last in ranges)
    return f"went unchecked in generations {listed}" if listed else "never went unchecked"
