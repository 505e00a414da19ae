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
    SHOW_VALUES,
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
    """Show a run's progress, its result so far, and its nodes."""
    from seedswarm_cli.output import summaries
    from seedswarm_coordinator.status import read

    summaries.show(read(folder), as_json)


@group.command()
@FOLDER
@option("--page dashboard", "HOST:PORT", "Where to show the page. [default: 127.0.0.1:7448]")
@SHOW_VALUES
def watch(folder: Path, dashboard: str | None, show_values: bool) -> None:
    """Show the web page of a run, even one that has ended."""
    from seedswarm_cli import watch

    watch.watch(folder, dashboard, show_values)


@group.command()
@FOLDER
@option("--output -o", "FILE", "The picture to write, as a .png or .svg file.", type=PATH, required=True)
def plot(folder: Path, output: Path) -> None:
    """Draw a chart of a run's loss and its other figures."""
    from seedswarm_cli import plot

    plot.plot(folder, output)


@group.command()
@FOLDER
@option("--output -o", "FILE.csv", "The file to write. [default: standard output]", type=PATH)
@flag("--nodes", "Write a row for each node instead.")
@flag("--events", "Write a row for each event, such as a node joining, instead.")
@flag("--points", "Write a row for each evaluation, with its parameters, instead.")
@own_copies
def history(folder: Path, output: Path | None, **table: Any) -> None:
    """Write a run's history as CSV, with a row for each generation."""
    from seedswarm_cli import history

    history.write(folder, output, **table)


@group.command()
@SOURCE
@option(
    "--output -o",
    "FILE",
    "The file to write. Its ending chooses the format, such as .json, .npy, .safetensors or .seeds. "
    "For a language model, name a folder and end it with a slash.",
    required=True,
)
@AT
@BEST
@own_copies
@permissions
def export(output: str, **selection: Any) -> None:
    """Save a run's parameters in a file.

    SOURCE is a run folder, a node's folder or a .seeds file.
    """
    from seedswarm_cli import export
    from seedswarm_cli.selection import select

    allowed = take_permissions(selection)
    export.export(select(**selection, allowed=allowed), output)


@group.command()
@SOURCE
@option(
    "--samples",
    "N",
    "Average the loss over N samples that the run never used. [default: 10]",
    type=click.IntRange(1),
    default=10,
)
@AT
@BEST
@own_copies
@permissions
@JSON
def evaluate(samples: int, as_json: bool, **selection: Any) -> None:
    """Measure a result's loss on this machine.

    It also prints the objective's other figures, such as a test score, and some answers of a language model that was
    trained on a reward. SOURCE is a run folder, a node's folder or a .seeds file.
    """
    from seedswarm_cli import export
    from seedswarm_cli.selection import select

    allowed = take_permissions(selection)
    export.evaluate(select(**selection, allowed=allowed), samples, as_json)


@group.command()
@SOURCE
@own_copies
@permissions
def verify(source: Path, objective: str | None, values: dict[str, str], **given: Any) -> None:
    """Check that a chain is undamaged, and replays correctly.

    SOURCE is a run folder or a node's folder, whose signatures are checked, or a .seeds file, whose checksum is.
    """
    from seedswarm_cli import export

    export.verify(source, objective, values, take_permissions(given))
