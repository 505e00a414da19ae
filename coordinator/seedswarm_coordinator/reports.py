"""Asks an anchor for the objective's `report`, seldom enough that the run is not slowed, and keeps what it says."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping

from seedswarm.core.errors import printable
from seedswarm.core.limits import MAX_NAME_BYTES
from seedswarm.core.wire import codec
from seedswarm.core.wire import seedswarm_pb2 as pb
from seedswarm.core.wire.details import Details
from seedswarm_coordinator.hub.output import Changes
from seedswarm_coordinator.hub.sessions import Session
from seedswarm_coordinator.trust.members import Member

INTERVAL_SECONDS = 2.0
# The run may wait for the anchor meanwhile, so a report takes at most this share of the time.
SHARE = 0.03
# The interval grows as this share of the run's age.
AGE_SHARE = 0.005
# The longest interval, which also follows an empty report.
LONGEST_SECONDS = 600.0


class Reports:
    """Schedules the requests for reports, and stores the answers. It asks for none until `begin`."""

    def __init__(self, lowest_loss: float) -> None:
        self._due = math.inf
        self._anchor: Session | None = None
        self._rest_after_failure = INTERVAL_SECONDS
        self._lowest_loss = lowest_loss
        """That of the residuals that were last stored."""

    def begin(self) -> None:
        self._due = -math.inf

    @property
    def has_begun(self) -> bool:
        return self._due < math.inf

    def ask(self, online: Mapping[Member, Session], now: float) -> None:
        """Ask an anchor for a report if one is due. Call at a new generation, so it travels with the step."""
        waiting = self._anchor and self._anchor.member and online.get(self._anchor.member) is self._anchor
        if now < self._due or waiting:
            return
        self._anchor = next((s for member, s in online.items() if member.is_anchor and s.live), None)
        self._due = now + INTERVAL_SECONDS
        if self._anchor:
            self._anchor.ask_for_report()

    def answered(self, reply: pb.Report, age: float, now: float) -> None:
        """Set the time of the next request. Each failure in a row doubles the wait, since each is a line in the log."""
        is_empty = not (reply.report or reply.report_error or reply.details.HasField("residuals"))
        self._rest_after_failure = 2 * self._rest_after_failure if reply.report_error else INTERVAL_SECONDS
        interval = min(
            math.inf if is_empty else max(AGE_SHARE * age, self._rest_after_failure), LONGEST_SECONDS
        )
        self._anchor, self._due = None, now + max(interval, reply.report_seconds / SHARE)

    def keep(self, generation: int, reply: pb.Report | pb.Goodbye, is_noisy: bool, changes: Changes) -> None:
        """Store a report, or why there is none. Of the residuals keep the best, or under noise the latest."""
        if figures := figures_in(reply.report):
            changes.reports[generation] = figures
        error = reply.error if isinstance(reply, pb.Goodbye) else reply.report_error
        changes.notes["report_error"] = {"generation": generation, "text": codec.reason(error)}
        details = Details.decode(reply.details)
        if details.start:
            changes.notes["axes"] = {"generation": generation, **details.model_dump(exclude={"residuals"})}
        if details.residuals and (is_noisy or details.residuals.loss <= self._lowest_loss):
            self._lowest_loss = details.residuals.loss
            changes.notes["residuals"] = {"generation": generation, **details.residuals.model_dump()}


def figures_in(metrics: Iterable[pb.Metric]) -> dict[str, float]:
    return {printable(metric.name, MAX_NAME_BYTES): metric.value for metric in metrics}
