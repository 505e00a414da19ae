"""Prints a run's summary, for `status` and at the end of `serve` and `simulate`."""

from __future__ import annotations

import json
from collections.abc import Callable

from seedswarm.core.errors import printable
from seedswarm.util.units import size
from seedswarm_cli.output import fit
from seedswarm_coordinator.status import Summary
from seedswarm_coordinator.trust.members import unchecked_text

# A longer list is cut to the nodes that matter most; --json has them all.
MAX_ROWS = 40


def _lies(node: Summary) -> str:
    return f"{node['lies_committed']:,} of {node['lies_told']:,}" if "liar" in node else ""


_COLUMNS: dict[str, tuple[str, Callable[[Summary], str]]] = {
    "node": ("name", lambda node: node["name"]),
    "state": (
        "state",
        lambda node: node["state"] + ("" if node["banned_at"] is None else f" at {node['banned_at']:,}"),
    ),
    "error": ("coarse", lambda node: f"{node['error']:.1g}" if node["coarse"] else ""),
    "behind": ("behind", lambda node: node.get("behind", "")),
    "online": ("online", lambda node: "yes" if node["online"] else "no"),
    "evaluations": ("name", lambda node: f"{node['evaluations']:,}"),
    "idle": ("idle_share", lambda node: f"{node['idle_share']:.0%}"),
    "sent": ("bytes_up", lambda node: size(node["bytes_up"])),
    "received": ("bytes_down", lambda node: size(node["bytes_down"])),
    "lies committed": ("liar", _lies),
    "digest": ("digest", lambda node: (node["digest"] or "")[:12]),
}


def show(summary: Summary, as_json: bool) -> None:
    if as_json:
        print(json.dumps(summary))
    else:
        print(*_facts(summary), *fit.lines(summary), *_nodes(summary["nodes"]), sep="\n")


def figures(values: dict[str, object]) -> list[str]:
    shown = {
        printable(name, 60): f"{value:.6g}" if isinstance(value, float) else value
        for name, value in values.items()
        if value is not None
    }
    width = max(map(len, shown), default=0)
    return [f"  {name:<{width}}  {value}" for name, value in shown.items()]


def mean_loss(best: Summary) -> str:
    return f"{best['loss']:.6g} (mean of {best['samples']} fresh samples, standard error {best['standard_error']:.2g})"


def _loss(summary: Summary) -> object:
    return mean_loss(best) if (best := summary["best"]) and best["samples"] > 1 else summary["loss"]


def _facts(summary: Summary) -> list[str]:
    title = f"{summary['name']}: {summary['state']}" + (f", {summary['reason']}" if summary["reason"] else "")
    at = summary["report_generation"]
    failed_at = summary["report_error_generation"]
    is_current = at is None or (at == summary["generation"] and failed_at is None)
    report = "report" if is_current else f"report at {at:,}"
    is_final = summary["state"] == "finished" and failed_at == summary["generation"]
    no_report = "no final report" if is_final else f"no report at {failed_at or 0:,}"
    measured_at = summary["loss_generation"]
    loss = "loss" if measured_at in (None, summary["generation"]) else f"loss at {measured_at:,}"
    failed = f"{summary['failures']:,}, which `seedswarm history DIR --points` lists"
    time = "virtual time" if summary["virtual"] else "time"
    listed = fit.shown_values(summary)
    facts = {
        "generation": f"{summary['generation']:,}",
        loss: _loss(summary),
        "residuals": summary["residuals"] and f"{summary['residuals']:,}",
        "converged": None if summary["stop"].get("converged") else summary["converged"],
        **{f"{report}: {name}": value for name, value in summary["report"].items() if name not in listed},
        no_report: summary["report_error"],
        "evaluations": f"{summary['evaluations']:,}",
        "failed": failed if summary["failures"] else None,
        time: f"{summary['seconds']:,.1f} s" if summary["nodes"] else None,
        **{
            f"stage {number}": f"from {stage['generation']:,}: {printable(stage['changes'], 300)}"
            for number, stage in enumerate(summary["stages"], 2)
        },
        "head": summary["head"],
        "digest": summary["digest"],
    }
    return [printable(title, 2000), *figures(facts)]


def _nodes(nodes: list[Summary]) -> list[str]:
    if not nodes:
        return []
    shown = nodes
    if len(nodes) > MAX_ROWS:
        shown = sorted(nodes, key=lambda node: (node["state"] == "trusted", -node["evaluations"]))[:MAX_ROWS]
    columns = {title: cell for title, (key, cell) in _COLUMNS.items() if any(node.get(key) for node in shown)}
    rows = [list(columns), *([cell(node) for cell in columns.values()] for node in shown)]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    aligns = [str.ljust if place < 2 else str.rjust for place in range(len(columns))]
    lines = [""]
    for row in rows:
        cells = (align(cell, width) for align, cell, width in zip(aligns, row, widths, strict=True))
        lines.append(("  " + "  ".join(cells)).rstrip())
    if len(shown) < len(nodes):
        lines.append(f"  and {len(nodes) - len(shown):,} more; --json lists all")
    troubles = [_trouble(node) for node in shown if node["reason"]]
    return [*lines, "", *troubles] if troubles else lines


def _trouble(node: Summary) -> str:
    return f"{node['name']}: {node['reason']}; its answers {unchecked_text(node['unchecked'])}"
