"""Whether a run is going on, how fast, and how long it will take."""

from __future__ import annotations

from itertools import pairwise

from seedswarm.core.limits import PACE_GENERATIONS
from seedswarm.search import stopping
from seedswarm_coordinator import delays
from seedswarm_coordinator.hub.store import HubStore
from seedswarm_coordinator.scheduling import waiting
from seedswarm_coordinator.status import Summary

_MOMENTS = "SELECT generation, seconds FROM moments WHERE generation >= ? ORDER BY generation DESC LIMIT ?"
_EVALUATIONS = (
    "SELECT total(evaluations) FROM records INDEXED BY curve WHERE generation > ? AND generation <= ?"
)

Moments = list[tuple[int, float]]
"""Generations, latest first, each with the run's age when it was committed."""


def progress(store: HubStore, run: Summary, stuck: bool) -> Summary:
    """The run's `activity`, `pace`, share `done` and `seconds_left`. A run that is held up has no pace."""
    stop, reached = stopping.Stop(**run["stop"]), (run["generation"], run["evaluations"], run["seconds"])
    moments = _moments(store, run["stages"][-1]["generation"] if run["stages"] else 0)
    activity = "stuck" if stuck else _activity(run, moments)
    pace = _pace(store, moments) if activity == "running" else None
    return {
        "activity": activity,
        "pace": pace,
        "done": 1.0 if run["state"] == "finished" else stop.share(*reached),
        "seconds_left": stop.seconds_left(*reached, pace or {}) if activity == "running" else None,
    }


def _moments(store: HubStore, stage_began: int) -> Moments:
    """The latest moments of the current stage, since an earlier one may have gone at any pace."""
    moments = store.db.execute(_MOMENTS, (stage_began, PACE_GENERATIONS + 1)).fetchall()
    return [*moments, (0, 0.0)] if moments and moments[-1][0] == 1 and not stage_began else moments


def _activity(run: Summary, moments: Moments) -> str:
    """Refine the state: a run that is `running` may be `waiting` for nodes, or `late` with a generation."""
    if run["state"] != "running":
        return run["state"]
    if waiting.halts(run["reason"]):
        return "waiting"
    pairs = pairwise(moments[: delays.GENERATIONS + 1])
    durations = [(now - then) / (last - first) for (last, now), (first, then) in pairs]
    is_late = durations and run["seconds"] - moments[0][1] >= delays.late_after(durations)
    return "late" if is_late else "running"


def _pace(store: HubStore, moments: Moments) -> dict[str, float] | None:
    """The speed in generations and evaluations a second."""
    if not moments:
        return None
    (last, now), (first, then) = moments[0], moments[-1]
    (evaluations,) = store.db.execute(_EVALUATIONS, (first, last)).fetchone()
    return stopping.pace(last - first, evaluations, now - then) or None
