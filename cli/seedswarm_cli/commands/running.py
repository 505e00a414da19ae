"""Commands that start work."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option, Typer

from seedswarm.limits import MAX_WORKERS
from seedswarm_cli.commands.options import (
    Advertise,
    Json,
    LogJson,
    Objective,
    RunPath,
    Values,
    pairs,
)

app = Typer()


@app.command()
def init(folder: Annotated[Path, Argument(metavar="[DIR]", help="Where to write them.")] = Path()) -> None:
    """Write a run file and an objective to start from."""
    from seedswarm_cli import starter

    starter.write(folder)


@app.command()
def simulate(
    run: RunPath,
    nodes: Annotated[int | None, Option(metavar="N", min=0, help="Besides the anchor. [default: 4]")] = None,
    link: Annotated[
        str | None, Option("--link", metavar="LINK", help="dialup, 2g, satellite, dsl, flaky, or values.")
    ] = None,
    liars: Annotated[
        list[str] | None, Option(metavar="N:KIND", help="So many of the nodes lie, as in 3:flip.")
    ] = None,
    scenario: Annotated[
        Path | None, Option(metavar="FILE.toml", help="Groups of nodes, in place of those three.")
    ] = None,
    virtual: Annotated[bool, Option("--virtual", help="In virtual time, in one process.")] = False,
    folder: Annotated[Path | None, Option("--dir", metavar="DIR", help="Keep the run here.")] = None,
    page: Annotated[str | None, Option(metavar="HOST:PORT", help="Show the run's page here.")] = None,
    as_json: Json = False,
    log_json: LogJson = False,
) -> None:
    """Run a whole swarm on this machine."""
    from seedswarm_cli import simulating

    simulating.simulate(
        run, simulating.choose(nodes, link, liars or [], scenario), virtual, folder, page, as_json
    )


@app.command()
def serve(
    run: RunPath,
    folder: Annotated[
        Path | None, Option("--dir", metavar="DIR", help="The run's folder. [default: runs/RUN]")
    ] = None,
    listen: Annotated[
        str | None, Option(metavar="HOST:PORT", help="[default: as last time, or 0.0.0.0:7447]")
    ] = None,
    advertise: Advertise = None,
    no_anchor: Annotated[
        bool, Option("--no-anchor", help="Run no objective here; print an anchor invite.")
    ] = False,
    workers: Annotated[
        int, Option(metavar="N", min=1, max=MAX_WORKERS, help="The anchor's worker processes.")
    ] = 1,
    wait_for: Annotated[int, Option(metavar="N", min=0, help="Begin when N nodes have joined.")] = 0,
    page: Annotated[
        str | None,
        Option(metavar="HOST:PORT", help="For the page and the metrics. [default: 127.0.0.1:7448]"),
    ] = None,
    no_page: Annotated[bool, Option("--no-page", help="Serve no page.")] = False,
    log_json: LogJson = False,
) -> None:
    """Coordinate a run, or resume it, and print the command that joins it."""
    from seedswarm_cli import serving, watching

    shown = None if no_page else watching.choose(page)
    options = serving.Options(listen, advertise or [], 0 if no_anchor else workers, wait_for, shown)
    serving.serve(run, folder or Path("runs", run.stem), options)


@app.command()
def join(
    invite: Annotated[
        str | None,
        Argument(metavar="[INVITE]", help="From the run's owner. [default: the last run, as before]"),
    ] = None,
    objective: Objective = None,
    values: Values = None,
    kit: Annotated[
        Path | None, Option(metavar="FILE", help="The owner's kit, in place of those two.")
    ] = None,
    yes: Annotated[bool, Option("--yes", help="Run the kit's code without asking.")] = False,
    time: Annotated[
        str | None, Option("--for", metavar="TIME", help="Stop after this, as in 90m or 2h.")
    ] = None,
    stay: Annotated[
        bool, Option("--stay", help="Go on to the owner's next run with this objective.")
    ] = False,
    on_battery: Annotated[bool, Option("--on-battery", help="Do not pause when unplugged.")] = False,
    workers: Annotated[
        int | None,
        Option(metavar="N", min=1, max=MAX_WORKERS, help="Worker processes. [default: all cores but one]"),
    ] = None,
    folder: Annotated[
        Path | None, Option("--dir", metavar="DIR", help="For this node's key and chain.")
    ] = None,
    name: Annotated[
        str | None, Option("--name", metavar="NAME", help="What the owner sees. [default: the host's name]")
    ] = None,
    ray: Annotated[str | None, Option(metavar="ADDRESS", help="Evaluate on this Ray cluster.")] = None,
    share: Annotated[
        str | None, Option(metavar="HOST:PORT", help="Serve the history to other members here.")
    ] = None,
    share_rate: Annotated[
        str | None, Option(metavar="RATE", help="Upload at most this for them. [default: 250kB/s]")
    ] = None,
    relay: Annotated[
        str | None, Option(metavar="HOST:PORT", help="Take joiners here, and pass work on to them.")
    ] = None,
    advertise: Advertise = None,
    log_json: LogJson = False,
) -> None:
    """Work for a run until it finishes."""
    from seedswarm_cli import joining, quantities, shift

    rate = quantities.rate(share_rate) if share_rate else None
    options = shift.Options(
        workers, name, ray, share, rate, relay, advertise or None, stay or None, on_battery or None
    )
    named = joining.Named(objective, pairs(values), kit, yes)
    joining.join(invite, folder, options, named, None if time is None else quantities.seconds(time))
