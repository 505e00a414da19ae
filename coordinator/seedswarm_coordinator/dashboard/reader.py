"""Reads a run's database for the dashboard, seldom enough that viewers cannot slow the run."""

from __future__ import annotations

import asyncio
import math
from dataclasses import replace
from pathlib import Path

from seedswarm.util import folders
from seedswarm_coordinator.dashboard import curve
from seedswarm_coordinator.dashboard.view import POINTS, View, Viewer
from seedswarm_coordinator.hub.store import HubStore
from seedswarm_coordinator.status import Summary

# However many watch, a view is built at most this often. Views and zooms each take at most this share of the time.
FRESH_SECONDS, READING_SHARE = 0.5, 0.05
# Nobody can search after the last view, so that lists more nodes.
LAST_ROWS = 500


class Reader:
    """Shares one recent view among all viewers, and serves their zooms in turn."""

    def __init__(self, path: Path, store: HubStore, takes_tabs: bool = False) -> None:
        self._path, self._store, self._viewer = path, store, Viewer(store, takes_tabs)
        self._now = asyncio.get_running_loop().time
        self._reading, self._zooming = asyncio.Lock(), asyncio.Lock()
        self._stale_at = self._next_zoom_at = -math.inf

    async def view(self) -> View:
        async with self._reading:
            if (start := self._now()) >= self._stale_at:
                self._view = await asyncio.to_thread(self._viewer.view, folders.in_use(self._path), start)
                self._stale_at = start + max(FRESH_SECONDS, (self._now() - start) / READING_SHARE)
            return self._view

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

    async def zoom(self, first: int, last: int, figure: str) -> Summary:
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
            "figure_curve": view.figure_curve(figure, first, last),
        }
