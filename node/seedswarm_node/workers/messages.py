"""What a node asks of its workers. A worker trusts its node, so these are pickled; `replies.py` has the other way."""

from __future__ import annotations

import pickle
import struct
from dataclasses import dataclass
from pathlib import Path

from seedswarm.core.arrays import Floats
from seedswarm.core.chain.amendments import Amendment, Step
from seedswarm.core.chain.genesis import Genesis, Proposal
from seedswarm.core.chain.records import Checkpoint
from seedswarm.core.rounds.pieces import Piece
from seedswarm.core.rounds.round import Round
from seedswarm.core.wire.profile import Profile
from seedswarm.objectives.local import Local
from seedswarm_node.workers.shared_memory import Shared

LENGTH = struct.Struct("<Q")
# A report may cover a whole test set, so it gets the time-out of this many evaluations.
REPORT_CALLS = 10


@dataclass(frozen=True)
class Build:
    """Asks a worker to build the objective. The reply says what it found or, as for Attach, why it failed."""

    proposal: Proposal
    local: Local
    profile: Profile | None = None
    """The run's, by which differences are judged."""
    surveys: bool = False
    """Whether the reply's survey is to have a profile, which costs a pass over the data."""
    start_file: Path | None = None
    """If given, the reply includes the space, and the node parks its start in this file."""


@dataclass(frozen=True)
class Attach:
    """Gives a worker the run and its parameters. It replies once it could evaluate at full speed."""

    genesis: Genesis
    amendment: Amendment | None
    timeout: float | None
    shared: Shared | None = None
    """The node's parameters. Without them the worker is a follower: it keeps its own, which only Follow moves."""
    device: str | None = None

    @property
    def stage(self) -> Genesis:
        return self.amendment.genesis if self.amendment else self.genesis


@dataclass(frozen=True)
class Follow:
    """Asks a follower to apply steps. The reply is whether its parameters then match any `digest` given."""

    restart: bool
    checkpoint: Checkpoint | None
    steps: list[Step]
    digest: str = ""


@dataclass(frozen=True)
class Evaluate:
    """Asks a worker to evaluate some pieces.

    Each gets a reply with its results and their errors, unless one says that the rest were dropped as stale.
    """

    lease: int
    round: Round
    pieces: list[Piece]
    coordinates: list[Floats | None]
    """For each piece, what the decoder's `locate` gives for its unit."""
    scaling: Floats
    """The node's scaling of the objective's inputs, which shared memory does not hold."""


@dataclass(frozen=True)
class Drop:
    """Tells a worker that this lease and all before it are stale. It takes effect at once, and has no reply."""

    lease: int


@dataclass(frozen=True)
class Report:
    """Asks a worker for the objective's report, for a new scaling of its inputs, or for both."""

    figures: bool
    renews: bool
    generation: int
    scaling: Floats
    """The present one, as for Evaluate."""


def frame(message: object) -> bytes:
    data = pickle.dumps(message, pickle.HIGHEST_PROTOCOL)
    return LENGTH.pack(len(data)) + data
