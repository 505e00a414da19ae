"""What a tab's page is told of its node."""

from __future__ import annotations

import logging
import math

from seedswarm.core.limits import WHOLE
from seedswarm.core.wire import seedswarm_pb2 as pb
from seedswarm_node.status import LOADING, OFFLINE, RUN_WAITS, Status

_STANDINGS = {
    pb.Progress.NONE: "trusted",
    pb.Progress.PROBATION: "on probation",
    pb.Progress.NO_EXAMINER: "on probation",
    pb.Progress.SET_ASIDE: "set aside",
}


class Display(logging.Handler):
    """Reads a node's status. As a handler of its log, it also keeps the latest warning."""

    def __init__(self, status: Status, name: str) -> None:
        super().__init__(logging.WARNING)
        self._status, self._name = status, name
        self._standing = self._warning = ""
        self._warned_at = 0
        """The evaluations that the node had made by then. A later one shows that the trouble has passed."""

    def emit(self, record: logging.LogRecord) -> None:
        self._warning, self._warned_at = record.getMessage(), self._status.evaluations

    def reading(self, now: float) -> dict[str, object]:
        """A `Reading` of static/tab_types.d.ts."""
        status, progress = self._status, self._status.progress
        # While the whole run waits, the hub gives that reason in place of the node's own. Only the trusted have a rank.
        if status.told_at and progress.wait not in RUN_WAITS:
            self._standing = _STANDINGS.get(progress.wait, "")
        elif progress.rank:
            self._standing = _STANDINGS[pb.Progress.NONE]
        is_loading = status.obstacle == LOADING or not (status.obstacle or status.run)
        return {
            "name": self._name,
            "standing": self._standing,
            "rejection": status.rejection,
            "phase": "offline" if status.obstacle == OFFLINE else "loading" if is_loading else "joined",
            "idle": status.why_idle(now),
            "warning": self._warning if status.evaluations == self._warned_at else "",
            "evaluations": status.evaluations,
            "busySeconds": status.busy_seconds,
            "rank": progress.rank,
            "ranked": progress.ranked,
            "share": progress.share / WHOLE,
            "generation": status.generation,
            "target": status.target if status.is_catching_up else None,
            "loss": status.loss if status.loss is not None and math.isfinite(status.loss) else None,
            "done": progress.done / WHOLE if progress.HasField("done") else None,
            "secondsLeft": status.seconds_left(now),
        }
