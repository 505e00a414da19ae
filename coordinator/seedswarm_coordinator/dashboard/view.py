"""What the dashboard shows of a run: its status, and what follows from its history."""

from __future__ import annotations

import heapq
import math
import re
import time
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property, lru_cache
from itertools import islice

from seedswarm.core.errors import without_folders
from seedswarm.core.limits import MAX_EVENTS
from seedswarm.objectives.builtin import has_readable_values, ranges_of
from seedswarm_coordinator import status
from seedswarm_coordinator.dashboard import curve, hosting, node_list, pace, redaction
from seedswarm_coordinator.hub.store import HubStore
from seedswarm_coordinator.status import Summary
from seedswarm_coordinator.trust.members import Standing

POINTS = 600
LEADERS, EVENTS = 10, 100
ROWS, MAX_ROWS = 25, 20_000
# A coordinator stores its clock every 2 s, even while it waits. After this silence it is taken to be stuck.
SILENT_SECONDS = 15.0
# In a large swarm these events bury all others.
_ROUTINE = re.compile(r" (joined \(\w+\)|dropped out|left|is now trusted)$")
_FREE_TEXTS = "reason", "report_error", "changes"
_public = lru_cache(4 * MAX_EVENTS)(without_folders)


@dataclass(frozen=True)
class Selection:
    """What one viewer asks for: so many rows of the nodes that match a text, a figure of the report, and events."""

    find: str = ""
    rows: int = ROWS
    figure: str = ""
    quiet: bool = False
    """Whether to leave out the events of nodes that merely come and go."""
    answer: bool = False
    """Whether to say which edition of the answer is the latest. Only then are the run's points read."""

    @classmethod
    def read(cls, query: Mapping[str, str]) -> Selection:
        rows = whole(query, "rows", ROWS, MAX_ROWS)
        quiet = query.get("quiet") == "true"
        return cls(query.get("find", ""), rows, query.get("figure", ""), quiet, "answer" in query)


def whole(query: Mapping[str, str], name: str, default: int, most: int) -> int:
    """A query's number, brought to within 0 and `most`. Raises ValueError if it is not whole."""
    try:
        return min(max(int(query.get(name, default)), 0), most)
    except ValueError:
        raise ValueError(f"{name} should be a whole number") from None


@dataclass(frozen=True)
class View:
    """All that the dashboard can show of a run at one moment."""

    run: Summary
    nodes: list[Summary]
    reports: dict[int, dict[str, float]]
    events: list[tuple[float, str]]
    proxied_port: int | None = None
    least_rows: int = 0

    @cached_property
    def public(self) -> View:
        """The same for a viewer who may not see the values."""
        return redaction.redacted(self)

    def select(self, selection: Selection) -> Summary:
        nodes, figures = node_list.find(self.nodes, selection.find), self.run["report"]
        figure = selection.figure if selection.figure in figures else next(iter(figures), "")
        events = (event for event in self.events if not (selection.quiet and _ROUTINE.search(event[1])))
        return self.run | {
            "events": list(islice(events, EVENTS)),
            "nodes": nodes[: max(selection.rows, self.least_rows)],
            "nodes_found": len(nodes),
            "figure": figure,
            "figure_curve": self.figure_curve(figure),
        }

    def figure_curve(
        self, figure: str, first: int = 0, last: float = math.inf
    ) -> list[tuple[int, float | None]]:
        """A figure of the reports between two generations. Of too many, some are left out, but not the last."""
        series = [
            (at, status.finite(figures[figure]))
            for at, figures in self.reports.items()
            if figure in figures and first <= at <= last
        ]
        thinned = series[:: -(-len(series) // POINTS) or 1]
        return thinned if thinned[-1:] == series[-1:] else thinned + series[-1:]


class Viewer:
    """Builds views from a run's database, keeping the curve and the reports from one to the next."""

    def __init__(self, store: HubStore, takes_tabs: bool = False) -> None:
        self._store, self._takes_tabs, self._curve = store, takes_tabs, curve.Curve(POINTS)
        self._reports: dict[int, dict[str, float]] = {}
        self._edition, self._written_at = -1, 0.0

    def view(self, live: bool, now: float) -> View:
        store, run = self._store, status.summary(self._store, live)
        nodes, points = run.pop("nodes"), self._curve.update(store, run["generation"])
        if stuck := self._silence(run["state"] == "running", now) >= SILENT_SECONDS:
            run["reason"] = f"the coordinator has written nothing for over {SILENT_SECONDS:g} s"
        run |= {
            **pace.progress(store, run, stuck),
            **_members(nodes),
            **self._parameters(),
            "description": store.note("description", ""),
            "identity": store.note("run", ""),
            "noisy": store.note("noisy", False),
            "role": store.note("role"),
            "link": self._link(nodes) if self._takes_tabs and live else "",
            "curve": points,
            "curve_width": self._curve.width,
            "log_scale": curve.wants_log_scale(points),
        }
        if (stage := store.stage()) and (ranges := ranges_of(stage.contents)):
            # The first figure is drawn, and the values have a table of their own.
            run["report"] = dict(sorted(run["report"].items(), key=lambda figure: figure[0] in ranges.spans))
        for node in nodes:
            # Up to 64 ranges, which the dashboard does not show.
            del node["unchecked"]
        # Strangers may see the page, and an error may name the owner's folders.
        for holder in (run, *nodes, *run["stages"]):
            holder |= {key: _public(holder[key]) for key in _FREE_TEXTS if holder.get(key)}
        events = [(at, _public(text)) for at, text in store.events()]
        # Only the newest can have changed. An earlier view may still be reading the old dictionary.
        self._reports = self._reports | store.reports(since=next(reversed(self._reports), 0))
        return View(
            run, sorted(nodes, key=node_list.order), self._reports, events, hosting.proxied_port(store)
        )

    def _link(self, nodes: list[Summary]) -> str:
        """The link that the owner has published, while its invite still admits newcomers."""
        name, link = self._store.note("published") or ("", "")
        for terms in self._store.controls().invites.values() if name else ():
            if terms.name == name and not terms.revoked and time.time() < terms.expires:
                return link if sum(node["invite"] == name for node in nodes) < terms.uses else ""
        return ""

    def _silence(self, running: bool, now: float) -> float:
        """For how long a running coordinator is known to have written nothing."""
        edition = self._store.edition()
        if edition != self._edition or not running or self._store.note("role") != "coordinator":
            self._edition, self._written_at = edition, now
        return now - self._written_at

    def _parameters(self) -> Summary:
        """Count the parameters, and the bytes of sending them to each node and back in every generation."""
        genesis = self._store.stage()
        if genesis is None:
            return {"parameters": 0, "parameter_bytes": 0, "compares": False, "has_values": False}
        description = genesis.contents.description
        exchanges = 2 * int(self._store.db.execute("SELECT total(nodes) FROM moments").fetchone()[0])
        size = description.count * (4 if description.dtype == "float32" else 8)
        return {
            "parameters": description.count,
            "parameter_bytes": exchanges * size,
            "compares": description.compares,
            "has_values": has_readable_values(genesis.contents),
        }


def _members(nodes: list[Summary]) -> Summary:
    states = Counter(node["state"] for node in nodes)
    online = Counter(node["state"] for node in nodes if node["online"])
    ranked = [node for node in nodes if node["rank"]]
    return {
        "online": online.total(),
        "states": {state.value: states[state] for state in Standing},
        "states_online": {state.value: online[state] for state in Standing},
        "message_bytes": sum(node["message_bytes"] for node in nodes),
        "ranked": len(ranked),
        "leaders": heapq.nsmallest(LEADERS, ranked, key=lambda node: node["rank"]),
    }
