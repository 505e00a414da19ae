"""What confined code may do."""

from __future__ import annotations

import json
from dataclasses import asdict, dataclass, field
from pathlib import Path

# Processes and threads in one sandbox. A Java machine or PyTorch on a large server has a few hundred threads.
MAX_TASKS = 1024


@dataclass(frozen=True)
class Policy:
    """All that one sandbox is granted, beside its private folder. Paths are absolute, and hold no links."""

    readable: list[str]
    """Files and whole folders that it may read and run."""
    listable: list[str]
    """Folders in and below which it may see the names."""
    devices: list[str]
    """Devices that it may read and write."""
    environment: dict[str, str]
    memory_bytes: int
    disk_bytes: int
    network: bool = False
    gpu: bool = False
    watched: bool = False
    """Whether the warden sees each file that is opened. That names a refused one, and lets the code read about its own
    processes in /proc, but takes some microseconds each time."""
    secret: list[str] = field(default_factory=list)
    """Folders that no grant opens, so that a refusal there advises none."""


@dataclass(frozen=True)
class Places:
    """The parts of a sandbox's temporary folder. The code can reach only `private`."""

    folder: Path

    @property
    def private(self) -> Path:
        # A short name, since the whole path of a Unix socket has at most 107 bytes.
        return self.folder / "p"

    @property
    def shared_memory(self) -> Path:
        """It stands in for /dev/shm, which holds other programs' memory."""
        return self.folder / "shm"

    @property
    def refusals(self) -> Path:
        return self.folder / "refusals"

    def prepare(self, policy: Policy) -> None:
        self.private.mkdir()
        self.shared_memory.mkdir()
        self.refusals.touch()
        (self.folder / "policy").write_text(json.dumps(asdict(policy)), "ascii")

    def policy(self) -> Policy:
        return Policy(**json.loads((self.folder / "policy").read_bytes()))
