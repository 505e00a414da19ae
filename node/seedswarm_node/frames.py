"""What a node and its own workers say to each other. Pickles never leave these pipes."""

from __future__ import annotations

import pickle
import struct
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from seedswarm.arrays import Floats
from seedswarm.chain import Proposal
from seedswarm.moves import Rule
from seedswarm.objectives.local import Local
from seedswarm.rounds import Round

LENGTH = struct.Struct("<Q")
# The shared file begins with the number of the lease in hand; the parameters follow, aligned.
_HEADER_BYTES = 64


@dataclass(frozen=True)
class Build:
    """Answered with the description and, if wanted, the space; or with a UserError."""

    proposal: Proposal
    local: Local
    send_space: bool


@dataclass(frozen=True)
class Shared:
    """A file that the node and its workers map, so that there is one copy of the parameters."""

    path: Path
    shape: tuple[int, int]
    dtype: str

    def create(self) -> None:
        """Every byte is written: on a full disk a sparse file would fail later, and fatally."""
        self.path.unlink(missing_ok=True)
        with self.path.open("wb") as file:
            file.write(bytes(_HEADER_BYTES))
            for _ in range(self.shape[0]):
                file.write(np.zeros(self.shape[1], self.dtype).data)

    def map(self, writable: bool) -> tuple[np.ndarray[tuple[int], np.dtype[np.uint64]], Floats]:
        data = np.asarray(np.memmap(self.path, np.uint8, "r+" if writable else "r"))
        return data[:8].view(np.uint64), data[_HEADER_BYTES:].view(self.dtype).reshape(self.shape)


@dataclass(frozen=True)
class Attach:
    """Answered with None once the worker could evaluate at full speed."""

    shared: Shared
    rule: Rule
    seed: int
    timeout: float | None


@dataclass(frozen=True)
class Evaluate:
    """Each unit is answered with its values and an error text; None says that the rest were dropped as stale."""

    lease: int
    round: Round
    units: list[int]


@dataclass(frozen=True)
class Report:
    """Answered with the objective's report, and an error text."""


def frame(message: object) -> bytes:
    data = pickle.dumps(message, pickle.HIGHEST_PROTOCOL)
    return LENGTH.pack(len(data)) + data
