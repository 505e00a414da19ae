"""A node's progress, and why it is idle when it is."""

from __future__ import annotations

from dataclasses import dataclass, field

from seedswarm.core.wire import seedswarm_pb2 as pb

# A shorter gap between two leases is no idleness.
IDLE_SECONDS = 2.0
# Being more than so many generations behind is shown as catching up.
BEHIND = 8

# Two of a node's own obstacles.
OFFLINE, LOADING = "not connected; trying again", "loading the run"

WAITS = {
    pb.Progress.PAUSED: "the owner has paused the run",
    pb.Progress.QUORUM: "the run begins when more nodes have joined",
    pb.Progress.ANCHOR: "the run waits for one of the owner's machines",
    pb.Progress.PROBATION: "on probation, until the owner's machine has checked its answers",
    pb.Progress.NO_EXAMINER: "on probation, and the owner has no machine online to check it",
    pb.Progress.SET_ASIDE: "set aside, until it is examined again",
    pb.Progress.RELAY: "its relay is on probation",
}
# These hold the whole run up.
RUN_WAITS = pb.Progress.PAUSED, pb.Progress.QUORUM, pb.Progress.ANCHOR


@dataclass
class Status:
    """A node's progress, for a display to read at any time. Times are those of `time.monotonic`."""

    run: str = ""
    generation: int = 0
    target: int = 0
    """The generation to reach, which is beyond `generation` while the node catches up."""
    loss: float | None = None
    evaluations: int = 0
    busy_seconds: float = 0.0
    memory_bytes: int = 0
    """Estimated memory use on this machine, once the run is loaded, less what a call of the objective allocates."""
    progress: pb.Progress = field(default_factory=pb.Progress)
    """What the hub last said, at `told_at`."""
    told_at: float = 0.0
    obstacle: str = ""
    """What keeps the node from being given work, as far as it knows by itself."""
    rejection: str = ""
    """Why it was last set aside."""
    idle_since: float | None = None
    worked_on: int = 0
    """The generation of its last lease, or at which it joined."""

    @property
    def is_catching_up(self) -> bool:
        return self.target - self.generation > BEHIND

    def rest(self, now: float) -> None:
        """Note that the node has just joined, or ended a lease."""
        self.obstacle, self.idle_since, self.worked_on = "", now, self.generation

    def seconds_left(self, now: float) -> float | None:
        progress = self.progress
        if not progress.HasField("seconds_left") or progress.wait in RUN_WAITS or self.obstacle:
            return None
        return max(0.0, progress.seconds_left - (now - self.told_at))

    def why_idle(self, now: float) -> str:
        since = self.idle_since
        if self.obstacle or since is None or now - since < IDLE_SECONDS:
            return self.obstacle
        if self.progress.wait in WAITS:
            return WAITS[self.progress.wait]
        if self.generation > self.worked_on + 1:
            return "a generation has too little work for all, and quicker nodes get it"
        return "other nodes are finishing this generation"
