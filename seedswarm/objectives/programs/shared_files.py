"""Notices a file outside its private folder that a program writes and reads back. Workers would meet there."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path

from seedswarm.objectives.programs.model_files import SMALL_BYTES
from seedswarm.objectives.programs.surroundings import MOST_NEIGHBOURS


class SharedFiles:
    """Watches some files, and those in some folders, over two evaluations of one point.

    A log grows, and a counter changes. A file that passes a point's values on is written the same again, and read.
    """

    def __init__(self, places: Iterable[Path]) -> None:
        self._places = sorted(places)
        self._before = self._modified()
        self._written: dict[Path, tuple[bytes, tuple[int, int]]] = {}

    def after_first(self) -> None:
        for path, modified in self._modified().items():
            if modified != self._before.get(path):
                with suppress(OSError):
                    self._written[path] = _head(path), _times_of(path)

    def after_second(self) -> list[Path]:
        """The files that both evaluations wrote alike, and that the second has read."""
        found = []
        for path, (content, (modified, accessed)) in self._written.items():
            with suppress(OSError):
                now_modified, now_accessed = _times_of(path)
                if now_modified != modified and now_accessed != accessed and _head(path) == content:
                    found.append(path)
        return found

    def was_written(self, path: Path) -> bool:
        return path in self._written

    def _modified(self) -> dict[Path, int]:
        times = {}
        for path in self._files():
            with suppress(OSError):
                times[path], _ = _times_of(path)
        return times

    def _files(self) -> Iterator[Path]:
        for place in self._places:
            yield place
            with suppress(OSError, ValueError):
                yield from islice(place.iterdir(), MOST_NEIGHBOURS)


def _times_of(path: Path) -> tuple[int, int]:
    """When a plain file was last written and read. Raises OSError for anything else."""
    if not os.path.isfile(path):  # noqa: PTH113
        raise FileNotFoundError(path)
    found = path.stat()
    return found.st_mtime_ns, found.st_atime_ns


def _head(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(SMALL_BYTES) + b"%d" % path.stat().st_size
