"""A chain in a list, for swarms too large to give each node a database."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any

from seedswarm.core.chain.records import Checkpoint, Entry
from seedswarm.storage.store import Store


class ListStore(Store):
    """An in-memory store, with only what a node uses in a run that is never restored."""

    def __init__(self) -> None:
        self._entries: list[Entry] = []
        self._checkpoint: Checkpoint | None = None
        self._notes: dict[str, object] = {}

    def note(self, name: str, default: Any = None) -> Any:
        return self._notes.get(name, default)

    def set_notes(self, **notes: object) -> None:
        self._notes |= notes

    @contextmanager
    def transaction(self, write: bool = True) -> Iterator[None]:
        yield

    def append(self, entries: Iterable[Entry]) -> None:
        self._entries.extend(entries)

    def entries(self, after: int = 0, until: int = 1 << 62) -> Iterator[Entry]:
        return (entry for entry in self._entries if after < entry.generation <= until)

    def amendment_data(self) -> list[bytes]:
        return [entry.record.step for entry in self._entries if entry.record.amends]

    def last(self) -> Entry | None:
        return self._entries[-1] if self._entries else None

    def checkpoint(self) -> Checkpoint | None:
        return self._checkpoint

    def start_from(self, checkpoint: Checkpoint) -> None:
        self._entries, self._checkpoint = [], checkpoint
