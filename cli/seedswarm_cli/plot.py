"""`seedswarm plot`: the loss, and the first figures of the report, against the generation."""

from __future__ import annotations

import math
import warnings
from itertools import pairwise
from pathlib import Path
from typing import Any

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from seedswarm.core.errors import UserError, printable
from seedswarm.util.files import writing
from seedswarm_coordinator.dashboard.curve import Curve, Point, wants_log_scale
from seedswarm_coordinator.hub.store import HubStore

POINTS, MAX_FIGURES, MAX_WITHOUT_LOSS = 1200, 3, 8
# The width of a stage's label, as a share of the axis.
LABEL_SHARE = 0.02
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
    generations = last.generation if (last := store.last()) else 0
    curve, reports = Curve(POINTS), store.reports()
    points = curve.update(store, generations)
    most = MAX_FIGURES if points else MAX_WITHOUT_LOSS
    names = list(store.last_report()[1])[:most] if len(reports) > 1 else []
    if not (points or names):
        raise UserError(
            f"{path} holds no {'loss or report' if last else 'generation'} yet, so there is nothing to plot"
        )
    heights = ([2] if points else []) + [1] * len(names)
    figure = Figure((8, 0.4 + 1.8 * sum(heights)), layout="constrained")
    others = list(figure.subplots(len(heights), sharex=True, squeeze=False, height_ratios=heights)[:, 0])
    others[0].set_title(printable(store.note("name", ""), 100))
    if points:
        _draw_loss(others.pop(0), points, curve.width)
    for axes, name in zip(others, names, strict=True):
        series = {generation: figures[name] for generation, figures in reports.items() if name in figures}
        marker = "." if len(series) < 30 else ""
        axes.plot(list(series), list(series.values()), color="tab:green", linewidth=1.2, marker=marker)
        axes.set_ylabel(f"report: {name}")
    _mark_stages(figure.axes, [first for first, _ in store.stages()], generations)
    figure.axes[-1].set_xlabel("generation")
    return figure


def _mark_stages(panels: list[Axes], firsts: list[int], generations: int) -> None:
    """Draw a line where each later stage begins. Of stages too close for a label each, the last has one."""
    top, place = panels[0], panels[0].get_xaxis_transform()
    for number, (first, following) in enumerate(pairwise([*firsts, math.inf]), 2):
        for axes in panels:
            axes.axvline(first, color="grey", linestyle=":", linewidth=1)
        if following - first > LABEL_SHARE * generations:
            top.text(first, 0.99, f" stage {number}", transform=place, rotation=90, va="top", color="grey")


def _draw_loss(axes: Axes, points: list[Point], width: int) -> None:
    generations = [point.generation for point in points]
    axes.plot(generations, [p.mean for p in points], linewidth=1.2, marker="." if len(points) == 1 else "")
    if width > 1:
        axes.fill_between(
            generations, [p.low for p in points], [p.high for p in points], alpha=0.25, linewidth=0
        )
    if wants_log_scale(points):
        axes.set_yscale("log")
        axes.yaxis.set_major_formatter("{x:g}")
        axes.yaxis.set_minor_formatter("")
    axes.set_ylabel("loss")
