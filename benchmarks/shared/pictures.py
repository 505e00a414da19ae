"""Draws the manual's charts."""

from collections.abc import Mapping, Sequence

from matplotlib.axes import Axes
from matplotlib.figure import Figure

OURS, RIVAL, OTHER_RIVAL = "#0b7a5c", "#76818e", "#c77d2e"
INK, FAINT_INK, GRID = "#1f2933", "#5f6b78", "#e6e9ed"
DURATIONS = {30: "30 minutes", 60: "1 hour", 180: "3 hours", 480: "8 hours", 1440: "1 day", 4320: "3 days"}


def chart(title: str, subtitle: str, across: str, note: str) -> tuple[Figure, Axes]:
    """An empty chart whose two scales are logarithmic."""
    figure = Figure((8, 4.6), dpi=200)
    figure.text(0.025, 0.93, title, size=14, weight="bold", color=INK)
    figure.text(0.025, 0.872, subtitle, size=10, color=FAINT_INK)
    figure.text(0.025, 0.025, f"Both scales are logarithmic. {note}", size=8, color=FAINT_INK)
    axes = figure.add_axes((0.125, 0.19, 0.74, 0.65), xscale="log", yscale="log")
    axes.set_xlabel(across, color=FAINT_INK, labelpad=6)
    axes.spines[:].set_visible(False)
    axes.minorticks_off()
    axes.tick_params(length=0, pad=6, labelcolor=FAINT_INK)
    axes.grid(axis="y", color=GRID)
    axes.set_axisbelow(True)
    return figure, axes


def line(axes: Axes, name: str, points: Mapping[int, float], colour: str) -> None:
    """Draw a line, with its name at its end."""
    axes.plot(list(points), list(points.values()), "o-", color=colour, lw=2.4, ms=6.5, mec="white")
    label(axes, name, max(points.items()), (12, 0), color=colour, weight="bold", size=11, va="center")


def label(
    axes: Axes, text: str, point: tuple[float, float], offset: tuple[int, int], **style: object
) -> None:
    axes.annotate(text, point, offset, textcoords="offset points", **style)


def duration(minutes: float) -> str:
    if minutes < 120:
        return f"{minutes:.0f} min"
    return f"{minutes / 60:.1f} hours" if minutes < 2880 else f"{minutes / 1440:.1f} days"


def time_against_workers(ours: Mapping[int, float], pycma: Mapping[int, float]) -> Figure:
    """Each mapping has the minutes that so many workers take."""
    figure, axes = chart(
        "More workers find the answer sooner",
        "Simulated time to solve a test problem with 10 parameters, when each evaluation takes a minute",
        "workers (processor cores)",
        "pycma is a widely used optimiser. seedswarm has one more core, the owner's.",
    )
    for name, minutes, colour, offset in (
        ("pycma", pycma, RIVAL, (6, 10)),
        ("seedswarm", ours, OURS, (-8, -18)),
    ):
        line(axes, name, minutes, colour)
        for point in minutes.items():
            if point[0] in (1, 100, 1000):
                label(axes, duration(point[1]), point, offset, color=colour, size=10, ha="center")
    axes.set_xticks(ticks := (1, 10, 100, 1000), [f"{tick:,}" for tick in ticks])
    axes.set_yticks(list(DURATIONS), list(DURATIONS.values()))
    axes.margins(0.05, 0.11)
    axes.set_xlim(0.55)
    return figure


def time_against_parameters(sizes: Sequence[int], milliseconds: Mapping[str, Sequence[float]]) -> Figure:
    """`milliseconds` has each library's times at those sizes, with seedswarm's first."""
    figure, axes = chart(
        "The optimiser's own time",
        "A generation of 256 evaluations of a trivial loss, on two cores",
        "parameters",
        "Lower is better.",
    )
    for (name, times), colour in zip(milliseconds.items(), (OURS, RIVAL, OTHER_RIVAL), strict=True):
        line(axes, name, dict(zip(sizes, times, strict=True)), colour)
    axes.set_xticks(sizes, [f"{size:,}" for size in sizes])
    axes.yaxis.set_major_formatter("{x:,g} ms")
    return figure
