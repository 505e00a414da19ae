"""`seedswarm plot`: the loss, and the first figures of the report, against the generation."""

from __future__ import annotations

import warnings
from pathlib import Path
from typing import Any

import matplotlib
from matplotlib.figure import Figure

from seedswarm.errors import UserError, printable
from seedswarm.hub.store import HubStore
from seedswarm.util.files import writing
from seedswarm_coordinator.dashboard.curve import Curve, wants_log_scale

POINTS, MAX_FIGURES = 1200, 3
_STYLE: Any = {
    # Dollar signs in a name must not make it a formula.
    "text.parse_math": False,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "grid.alpha": 0.3,
}


def plot(path: Path, output: Path) -> None:
    kind = output.suffix.lower().removeprefix(".")
    if kind not in ("png", "svg"):
        raise UserError(f"cannot tell what {output} should hold; end its name in .png or .svg")
    with matplotlib.rc_context(_STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph")
        with HubStore.existing(path) as store, store.transaction(write=False):
            figure = _draw(store, path)
        with writing(output) as file:
            figure.savefig(file, format=kind, dpi=130)
    print(f"wrote {output}")


def _draw(store: HubStore, path: Path) -> Figure:
    last, curve, reports = store.last(), Curve(POINTS), store.reports()
    if not (points := curve.update(store, last.generation if last else 0)):
        raise UserError(f"{path} holds no generation yet, so there is nothing to plot")
    names = list(store.last_report()[1])[:MAX_FIGURES] if len(reports) > 1 else []
    figure = Figure((8, 4 + 1.8 * len(names)), layout="constrained")
    loss, *others = figure.subplots(
        1 + len(names), sharex=True, squeeze=False, height_ratios=[2, *[1] * len(names)]
    )[:, 0]
    generations = [point.generation for point in points]
    loss.plot(generations, [point.mean for point in points], linewidth=1.2, marker="." * (len(points) == 1))
    if curve.width > 1:
        loss.fill_between(
            generations, [p.low for p in points], [p.high for p in points], alpha=0.25, linewidth=0
        )
    if wants_log_scale(points):
        loss.set_yscale("log")
        loss.yaxis.set_major_formatter("{x:g}")
        loss.yaxis.set_minor_formatter("")
    loss.set(title=printable(store.note("name", ""), 100), ylabel="loss")
    for axes, name in zip(others, names, strict=True):
        series = {generation: figures[name] for generation, figures in reports.items() if name in figures}
        axes.plot(
            list(series),
            list(series.values()),
            color="tab:green",
            linewidth=1.2,
            marker="." * (len(series) < 30),
        )
        axes.set_ylabel(f"report: {name}")
    figure.axes[-1].set_xlabel("generation")
    return figure
