"""What holds for a guest wherever it runs: under wasmtime, or in a browser's tab."""

from __future__ import annotations

import hashlib
from collections.abc import Collection

# A guest's memory. It is the same on every machine, since a failed allocation may change an answer.
MEMORY_BYTES = 2 << 30
# A table has an element for each function whose address is taken.
TABLE_ELEMENTS = 1_000_000
# An error shows so much of a message, or of a name, that a module could have chosen.
SHOWN_BYTES = 200
# Random bytes are made so many at a time.
RANDOM_BYTES = 1 << 16
# The call that lists a folder, which each file system does in an order of its own.
_LISTING = "fd_readdir"


def is_portable(calls: Collection[str]) -> bool:
    """Whether a module that imports these system calls gives the same answers on every machine."""
    return _LISTING not in calls


def sample_of(question: str | None) -> int:
    """What decides a guest's random bytes and its date. One that keeps running has no question of its own."""
    return int(question.rpartition("=")[2]) if question else 0


class RandomBytes:
    """One guest's random bytes, which depend on its sample alone."""

    def __init__(self, sample: int) -> None:
        self._sample, self._draws = sample, 0

    def draw(self, count: int) -> bytes:
        """The next bytes, but no more than `RANDOM_BYTES`."""
        self._draws += 1
        return hashlib.shake_128(b"%d %d" % (self._sample, self._draws)).digest(min(count, RANDOM_BYTES))
