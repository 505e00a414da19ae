"""Commands that read a run or a model."""

from pathlib import Path
from typing import Annotated

from typer import Option, Typer

from seedswarm_cli.commands.options import (
    At,
    Best,
    Folder,
    Json,
    Objective,
    Source,
    Values,
    pairs,
)

app = Typer()


@app.command()
def status(folder: Folder, as_json: Json = False) -> None:
    """Show how far a run is, and its nodes."""
    from seedswarm_cli import summaries
    from seedswarm_coordinator.status import read

    summaries.show(read(folder), as_json)


@app.command()
def watch(
    folder: Folder,
    page: Annotated[str | None, Option(metavar="HOST:PORT", help="[default: 127.0.0.1:7448]")] = None,
) -> None:
    """Serve the page of a run, live or not."""
    from seedswarm_cli import watching

    watching.watch(folder, page)


@app.command()
def plot(
    folder: Folder,
    output: Annotated[Path, Option("--output", "-o", metavar="FILE", help="A .png or .svg file.")],
) -> None:
    """Draw a run's loss and report."""
    from seedswarm_cli import plotting

    plotting.plot(folder, output)


@app.command()
def history(
    folder: Folder,
    output: Annotated[
        Path | None, Option("--output", "-o", metavar="FILE.csv", help="[default: standard output]")
    ] = None,
    nodes: Annotated[bool, Option("--nodes", help="A row for each node instead.")] = False,
    events: Annotated[bool, Option("--events", help="A row for each event instead.")] = False,
) -> None:
    """Write a run's generations as CSV."""
    from seedswarm_cli import history

    history.write(folder, output, nodes, events)


@app.command()
def export(
    source: Source,
    output: Annotated[
        Path, Option("--output", "-o", metavar="FILE", help="A .seeds, .npy or .safetensors file.")
    ],
    at: At = None,
    best: Best = False,
    objective: Objective = None,
    values: Values = None,
) -> None:
    """Save the result, as a small model or as plain parameters."""
    from seedswarm_cli import models

    models.export(models.select(source, at, best, objective, pairs(values)), output)


@app.command()
def evaluate(
    source: Source,
    samples: Annotated[
        int, Option(metavar="N", min=1, help="Average the loss over so many unseen samples.")
    ] = 10,
    at: At = None,
    best: Best = False,
    objective: Objective = None,
    values: Values = None,
    as_json: Json = False,
) -> None:
    """Score a model: its loss, and the objective's own report."""
    from seedswarm_cli import models

    models.evaluate(models.select(source, at, best, objective, pairs(values)), samples, as_json)


@app.command()
def verify(source: Source, objective: Objective = None, values: Values = None) -> None:
    """Check a chain's hashes and signatures, or a model's checksum, and replay it."""
    from seedswarm_cli import models

    models.verify(source, objective, pairs(values))
