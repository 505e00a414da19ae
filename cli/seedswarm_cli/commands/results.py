"""Commands that read a run or a model."""

from pathlib import Path
from typing import Any

import click

from seedswarm_cli.commands.options import (
    AT,
    BEST,
    FOLDER,
    JSON,
    PATH,
    SOURCE,
    flag,
    option,
    own_copies,
    permissions,
    take_permissions,
)

group = click.Group()


@group.command()
@FOLDER
@JSON
def status(folder: Path, as_json: bool) -> None:
    """Show how far a run is, and its nodes."""
    from seedswarm_cli.output import summaries
    from seedswarm_coordinator.status import read

    summaries.show(read(folder), as_json)


@group.command()
@FOLDER
@option("--page dashboard", "HOST:PORT", "[default: 127.0.0.1:7448]")
def watch(folder: Path, dashboard: str | None) -> None:
    """Serve the page of a run, live or not."""
    from seedswarm_cli import watch

    watch.watch(folder, dashboard)


@group.command()
@FOLDER
@option("--output -o", "FILE", "A .png or .svg file.", type=PATH, required=True)
def plot(folder: Path, output: Path) -> None:
    """Draw a run's loss and report."""
    from seedswarm_cli import plot

    plot.plot(folder, output)


@group.command()
@FOLDER
@option("--output -o", "FILE.csv", "[default: standard output]", type=PATH)
@flag("--nodes", "A row for each node instead.")
@flag("--events", "A row for each event instead.")
@flag("--points", "A row for each evaluation instead.")
@own_copies
def history(folder: Path, output: Path | None, **table: Any) -> None:
    """Write a run's generations as CSV."""
    from seedswarm_cli import history

    history.write(folder, output, **table)


@group.command()
@SOURCE
@option(
    "--output -o",
    "FILE",
    "A .seeds, .npy or .safetensors file, the objective's own kind, or FOLDER/ for a language model.",
    required=True,
)
@AT
@BEST
@own_copies
@permissions
def export(output: str, **selection: Any) -> None:
    """Save the result, as a small model or as plain parameters."""
    from seedswarm_cli import export
    from seedswarm_cli.selection import select

    allowed = take_permissions(selection)
    export.export(select(**selection, allowed=allowed), output)


@group.command()
@SOURCE
@option(
    "--samples",
    "N",
    "Average the loss over so many unseen samples. [default: 10]",
    type=click.IntRange(1),
    default=10,
)
@AT
@BEST
@own_copies
@permissions
@JSON
def evaluate(samples: int, as_json: bool, **selection: Any) -> None:
    """Score a model: its loss, and the objective's own report."""
    from seedswarm_cli import export
    from seedswarm_cli.selection import select

    allowed = take_permissions(selection)
    export.evaluate(select(**selection, allowed=allowed), samples, as_json)


@group.command()
@SOURCE
@own_copies
@permissions
def verify(source: Path, objective: str | None, values: dict[str, str], **given: Any) -> None:
    """Check a chain's signatures or a model's checksum, and replay it."""
    from seedswarm_cli import export

    export.verify(source, objective, values, take_permissions(given))
