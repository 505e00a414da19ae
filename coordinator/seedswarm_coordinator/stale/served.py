"""Remembers, in the user's own folder, how far this machine has served each run.

It is only a witness: a file that is missing, damaged or cannot be written is passed over.
"""

from __future__ import annotations

import json
import os
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from google.protobuf.message import DecodeError

from seedswarm.core.errors import ProtocolError
from seedswarm.core.wire import seedswarm_pb2 as pb
from seedswarm.storage.archive import Tip
from seedswarm.util import folders
from seedswarm.util.files import tidy

# So many runs are remembered: those that were served last.
KEPT_RUNS = 1000


@dataclass(frozen=True)
class Served:
    """The end of a run's chain as this machine last served it, and from which folder."""

    tip: Tip
    folder: str


def recall(run: bytes) -> Served | None:
    try:
        stored = json.loads(_path(run).read_bytes())
        return Served(Tip.read(pb.Offer.FromString(bytes.fromhex(stored["tip"])), run), str(stored["folder"]))
    except (OSError, ValueError, TypeError, LookupError, DecodeError, ProtocolError):
        return None


def remember(run: bytes, tip: pb.Offer, folder: Path) -> None:
    """Call this only once `tip` is on disk in `folder`, so that no crash leaves the folder looking stale."""
    path = _path(run)
    stored = {"format": 1, "folder": str(tidy(folder)), "tip": tip.SerializeToString().hex()}
    with suppress(OSError):
        if is_new := not path.exists():
            path.parent.mkdir(parents=True, exist_ok=True)
        # This follows every generation, so it is written in place and never synced. The signature shows a torn write.
        with open(path, "wb", opener=lambda name, flags: os.open(name, flags & ~os.O_TRUNC, 0o600)) as file:
            file.write(json.dumps(stored).encode())
            file.truncate()
        if is_new:
            for old in sorted(path.parent.glob("*.json"), key=os.path.getmtime)[:-KEPT_RUNS]:
                old.unlink()


def _path(run: bytes) -> Path:
    return folders.home() / "served" / f"{run.hex()}.json"
