"""Takes out of a view all that could tell a stranger the parameters' values."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING

from seedswarm_coordinator.status import Summary

if TYPE_CHECKING:
    from seedswarm_coordinator.dashboard.view import View

# A key that is not listed here or handled below is left out, so a new one is private until someone decides otherwise.
# The digests are among those, since whole numbers and choices could be guessed from them.
_PUBLIC = {
    *(
        "name",
        "description",
        "identity",
        "role",
        "link",
        "state",
        "activity",
        "stop",
        "done",
        "converged",
        "noisy",
    ),
    *("generation", "evaluations", "failures", "pace", "seconds", "seconds_left", "virtual"),
    *("loss", "loss_generation", "curve", "curve_width", "log_scale", "compares", "residuals"),
    *("parameters", "has_values", "parameter_bytes", "message_bytes"),
    *("online", "states", "states_online", "ranked", "report_error_generation"),
}
_PUBLIC_OF_BEST = "generation", "loss", "samples", "standard_error"
# What follows a colon may quote the objective's output or the run file. These events have the coordinator's words.
_OWN_WORDS = "finished: ", "the search has converged: "


def redacted(view: View) -> View:
    """The view without values. A small problem's report goes too, since that often repeats them."""
    run, shows_report = view.run, not view.run["has_values"]
    public = {key: value for key, value in run.items() if key in _PUBLIC} | {
        "reason": _unquoted(run["reason"]) if run["state"] == "failed" else run["reason"],
        "best": run["best"] and {key: run["best"].get(key) for key in _PUBLIC_OF_BEST},
        "report": run["report"] if shows_report else {},
        "report_generation": run["report_generation"] if shows_report else None,
        "report_error": None,
        "stages": [stage | {"changes": ""} for stage in run["stages"]],
        "leaders": list(map(_node, run["leaders"])),
    }
    events = [(at, text if text.startswith(_OWN_WORDS) else _unquoted(text)) for at, text in view.events]
    reports = view.reports if shows_report else {}
    return replace(view, run=public, nodes=list(map(_node, view.nodes)), reports=reports, events=events)


def _node(node: Summary) -> Summary:
    return node | {"reason": _unquoted(node["reason"]), "digest": None}


def _unquoted(text: str) -> str:
    return text.partition(": ")[0]
