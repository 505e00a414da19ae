"""What a node and its own workers say to each other. Pickles never leave the volunteer's own machines."""

from __future__ import annotations

import pickle
import struct
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

# A node starts its first worker before it imports any of these.
if TYPE_CHECKING:
    from seedswarm.chain.genesis import Description, Genesis, Proposal
    from seedswarm.chain.records import Checkpoint
    from seedswarm.objectives.local import Local
    from seedswarm.parameters.space import Space
    from seedswarm.search.rounds import Round
    from seedswarm_node.workers.shared_memory import Shared

LENGTH = struct.Struct("<Q")
# A report may cover a whole test set, so it gets the time-out of this many evaluations.
REPORT_CALLS = 10


@dataclass(frozen=True)
class Build:
    """Answered with Built. Like Attach, it may be answered with an exception to raise."""

    proposal: Proposal
    local: Local
    start_file: Path | None = None
    """Asks for the space, with its start parked in this file."""


@dataclass(frozen=True)
class Built:
    description: Description
    space: Space | None
    movable: bool
    """The objective can be put on a device."""
    memory_bytes: int
    """The worker's own memory, with the objective and one copy of the start."""


@dataclass(frozen=True)
class Attach:
    """Answered with None once the worker could evaluate at full speed."""

    genesis: Genesis
    timeout: float | None
    shared: Shared | None
    """Without it the worker is a follower: it keeps parameters of its own, which only Follow moves."""
    device: str | None = None


@dataclass(frozen=True)
class Follow:
    """Answered with whether the parameters then have the digest, if one is given."""

    restart: bool
    checkpoint: Checkpoint | None
    steps: list[bytes]
    digest: str = ""


@dataclass(frozen=True)
class Evaluate:
    """Each unit is answered with its values and an error text; None says that the rest were dropped as stale."""

    lease: int
    round: Round
    units: list[int]


@dataclass(frozen=True)
class Drop:
    """This lease and all before it are stale. It takes effect at once, and is not answered."""

    lease: int


@dataclass(frozen=True)
class Report:
    """Answered with the objective's report, and an error text."""


def frame(message: object) -> bytes:
    data = pickle.dumps(message, pickle.HIGHEST_PROTOCOL)
    return LENGTH.pack(len(data)) + data
