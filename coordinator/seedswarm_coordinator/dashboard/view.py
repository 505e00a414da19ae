"""What the dashboard shows of a run: its status, and what follows from its history."""

from __future__ import annotations

import heapq
from collections import Counter
from dataclasses import dataclass
from typing import Any

from seedswarm.hub.store import HubStore
from seedswarm.search.stopping import Stop
from seedswarm_coordinator import status
from seedswarm_coordinator.dashboard.curve import Curve, wants_log_scale

POINTS = 600
LEADERS, EVENTS = 10, 100
# The pace is that of the latest generations.
PACE_GENERATIONS = 50


@dataclass(frozen=True)
class View:
    """All that the dashboard can show of a run at one moment."""

    run: status.Summary
    nodes: list[status.Summary]
    """Every member: anchors and banned nodes first, then those online."""
    reports: dict[int, dict[str, float]]

    def select(self, find: str, rows: int, figure: str) -> dict[str, Any]:
        """The run's status, with up to `rows` nodes that match `find`, and the curve of one report figure."""
        find = find.casefold()
        nodes = [node for node in self.nodes if find in node["name"].casefold() or find == node["state"]]
        figure = figure if figure in self.run["report"] else next(iter(self.run["report"]), "")
        series = [
            (at, status.finite(figures[figure])) for at, figures in self.reports.items() if figure in figures
        ]
        thinned = series[:: -(-len(series) // POINTS) or 1]
        return self.run | {
            "nodes": nodes[:rows],
            "nodes_found": len(nodes),
            "figure": figure,
            "figure_curve": thinned if thinned[-1:] == series[-1:] else thinned + series[-1:],
        }


class Viewer:
    """Builds views from a run's database, keeping the curve and the reports from one to the next."""

    def __init__(self, store: HubStore) -> None:
        self._store, self._curve = store, Curve(POINTS)
        self._reports: dict[int, dict[str, float]] = {}

    def view(self, live: bool) -> View:
        store, run = self._store, status.summary(self._store, live)
        nodes, points = run.pop("nodes"), self._curve.update(store, run["generation"])
        pace = self._pace() if run["state"] == "running" else None
        states = Counter(node["state"] for node in nodes)
        earners = (node for node in nodes if node["checked"] and node["state"] == "trusted")
        run |= {
            "pace": pace,
            **_progress(run, pace),
            "online": sum(node["online"] for node in nodes),
            "states": {state: states[state] for state in ("anchor", "trusted", "probation", "banned")},
            "message_bytes": sum(node["message_bytes"] for node in nodes),
            **self._parameters(),
            "leaders": heapq.nlargest(LEADERS, earners, key=lambda node: node["checked"]),
            "events": store.events(EVENTS),
            "curve": [(p.generation, p.mean, p.low, p.high) for p in points],
            "curve_width": self._curve.width,
            "log_scale": wants_log_scale(points),
        }
        for node in nodes:
            # Up to 64 ranges, which the dashboard does not show.
            del node["unchecked"]
        nodes.sort(key=lambda n: (n["state"] not in ("anchor", "banned"), not n["online"], n["name"]))
        # Only the newest can have changed. An earlier view may still be reading the old dictionary.
        self._reports = self._reports | store.reports(since=next(reversed(self._reports), 0))
        return View(run, nodes, self._reports)

    def _pace(self) -> dict[str, float] | None:
        """The recent speed, in generations and evaluations a second."""
        query = "SELECT generation, seconds FROM moments ORDER BY generation DESC LIMIT ?"
        moments = self._store.db.execute(query, (PACE_GENERATIONS + 1,)).fetchall()
        if not moments:
            return None
        (last, now), (first, then) = moments[0], (0, 0.0) if moments[-1][0] == 1 else moments[-1]
        query = (
            "SELECT total(evaluations) FROM records INDEXED BY curve WHERE generation > ? AND generation <= ?"
        )
        evaluations = self._store.db.execute(query, (first, last)).fetchone()[0]
        span = now - then
        return {"generations": (last - first) / span, "evaluations": evaluations / span} if span > 0 else None

    def _parameters(self) -> dict[str, int]:
        """Count the parameters, and the bytes of sending them to each node and back in every generation."""
        genesis = self._store.genesis()
        if genesis is None:
            return {"parameters": 0, "parameter_bytes": 0, "compares": False}
        description = genesis.contents.description
        exchanges = 2 * int(self._store.db.execute("SELECT total(nodes) FROM moments").fetchone()[0])
        size = description.count * (4 if description.dtype == "float32" else 8)
        return {
            "parameters": description.count,
            "parameter_bytes": exchanges * size,
            "compares": description.compares,
        }


def _progress(run: status.Summary, pace: dict[str, float] | None) -> dict[str, float | None]:
    stop, reached = Stop(**run["stop"]), (run["generation"], run["evaluations"], run["seconds"])
    rates = (pace or {}) | {"minutes": 1 / 60 if run["state"] == "running" else 0}
    counts = stop.counts(*reached).items()
    left = [max(0.0, limit - done) / rates[key] for key, (done, limit) in counts if rates.get(key)]
    return {
        "done": 1.0 if run["state"] == "finished" else stop.share(*reached),
        "seconds_left": min(left, default=None),
    }
