"""Reads a run's database for the dashboard, seldom enough that viewers cannot slow the run."""

from __future__ import annotations

import asyncio
import math
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from seedswarm.core.errors import UserError
from seedswarm.storage.store import FILE
from seedswarm.util import folders
from seedswarm_coordinator.dashboard import curve
from seedswarm_coordinator.dashboard.answer import Answer, Answers
from seedswarm_coordinator.dashboard.view import POINTS, View, Viewer
from seedswarm_coordinator.hub.store import HubStore
from seedswarm_coordinator.status import Summary

# However many watch, a view is built at most this often. Views and zooms each take at most this share of the time.
FRESH_SECONDS, READING_SHARE = 0.5, 0.05
# An answer reads points for this long at a time, and the last one, which no other follows, for this long.
SPELL_SECONDS, LAST_SPELL_SECONDS = 0.25, 2.0
# Nobody can search after the last view, so that lists more nodes.
LAST_ROWS = 500
GONE = "its folder is gone; this page will show the next run that begins there"


class Reader:
    """Shares one recent view and one answer among all viewers, and serves their zooms in turn.

    Unless this process `hosts_run`, the folder may be deleted and made anew, and the reader follows.
    """

    def __init__(self, path: Path, hosts_run: bool, takes_tabs: bool = False) -> None:
        self._path, self._hosts_run, self._takes_tabs = path, hosts_run, takes_tabs
        self._now = asyncio.get_running_loop().time
        self._reading, self._zooming = asyncio.Lock(), asyncio.Lock()
        self._stale_at = self._answer_stale_at = self._next_zoom_at = -math.inf
        self._answer_milestone: object = None
        """What the run had come to at the last answer."""
        self._begin(self._file_on_disk(), HubStore.existing(path))

    def close(self) -> None:
        self._store.db.close()

    async def view(self) -> View:
        async with self._reading:
            if (start := self._now()) >= self._stale_at:
                self._view = await asyncio.to_thread(self._read, start)
                self._stale_at = start + max(FRESH_SECONDS, (self._now() - start) / READING_SHARE)
            return self._view

    async def answer(self) -> Answer:
        """The answer for the latest view. It may lag while the run goes on, but not once the run's state changes."""
        async with self._reading:
            run, start, is_last = self._view.run, self._now(), self._stale_at == math.inf
            milestone = run["state"], is_last, bool(run["best"] and run["best"]["values"])
            if start >= self._answer_stale_at or milestone != self._answer_milestone:
                spell = LAST_SPELL_SECONDS if is_last else SPELL_SECONDS
                self._answer = await asyncio.to_thread(self._answers.answer, run, spell)
                # Only a coordinator can be slowed, and what the first answer spends on imports is spent once.
                rest = min(self._now() - start, SPELL_SECONDS) / READING_SHARE if self._hosts_run else 0
                self._answer_stale_at = math.inf if is_last else self._now() + max(FRESH_SECONDS, rest)
                self._answer_milestone = milestone
            return self._answer

    async def last_view(self, failed: bool) -> View:
        """The view of a run whose coordinator is exiting, though it still holds the folder. No other follows it."""
        async with self._reading:
            view = await asyncio.to_thread(self._viewer.view, False, self._now())
            if failed and view.run["state"] != "failed":
                # The error itself may name the owner's files and addresses.
                reason = "the coordinator ended with an error, which its log gives"
                failure = {"state": "failed", "activity": "failed", "reason": reason}
                view = replace(view, run=view.run | failure)
            self._view, self._stale_at = replace(view, least_rows=LAST_ROWS), math.inf
            return self._view

    async def zoom(self, first: int, last: int, figure: str, with_values: bool) -> Summary:
        """The curves between two generations, under the names that they have in a view."""
        async with self._zooming:
            await asyncio.sleep(max(0.0, self._next_zoom_at - self._now()))
            view = await self.view()
            async with self._reading:
                start, generation = self._now(), view.run["generation"]
                width, points = await asyncio.to_thread(
                    curve.between, self._store, first, last, generation, POINTS
                )
            self._next_zoom_at = start + (self._now() - start) / READING_SHARE
        return {
            "generation": generation,
            "curve": points,
            "curve_width": width,
            "figure_curve": (view if with_values else view.public).figure_curve(figure, first, last),
        }

    def _begin(self, file: tuple[int, int] | None, store: HubStore) -> None:
        self._file, self._store = file, store
        self._viewer, self._answers = Viewer(store, self._takes_tabs), Answers(store)
        self._answer_milestone = None

    def _file_on_disk(self) -> tuple[int, int] | None:
        """What tells the database's file from any other. While it is open, no new file can have the same."""
        with suppress(OSError):
            found = (self._path / FILE).stat()
            return found.st_dev, found.st_ino
        return None

    def _read(self, now: float) -> View:
        file = self._file if self._hosts_run else self._file_on_disk()
        if file and file != self._file:
            # A database that is still being made is tried again next time.
            with suppress(UserError):
                store = HubStore.existing(self._path)
                self.close()
                self._begin(file, store)
        if file == self._file:
            return self._viewer.view(folders.in_use(self._path), now)
        # Looking at the lock would make the folder again.
        view = self._viewer.view(False, now)
        return replace(view, run=view.run | {"activity": "gone", "reason": GONE})
