"""Commands that start work."""

from contextlib import nullcontext
from pathlib import Path
from typing import Any

import click

from seedswarm.core.errors import UserError
from seedswarm.core.limits import MAX_WORKERS
from seedswarm.util import garbage, units
from seedswarm_cli.commands.options import (
    ADVERTISE,
    JSON,
    LOG_JSON,
    PATH,
    PERMISSIONS,
    RUN,
    flag,
    option,
    own_copies,
    permissions,
)

group = click.Group()
_WORKERS = click.IntRange(1, MAX_WORKERS)
# The options of `join` that a node's folder stores.
_STORED = (
    "workers",
    "name",
    "ray",
    "share",
    "share_rate",
    "relay",
    "advertise",
    "stay",
    "on_battery",
    *PERMISSIONS,
)


def _off_switches(command: Any) -> Any:
    for name in _STORED:
        command = flag(f"--no-{name.replace('_', '-')}", "", hidden=True)(command)
    return command


@group.command()
@click.argument("folder", metavar="[DIR]", type=PATH, default=".")
def init(folder: Path) -> None:
    """Write a run file and an objective to start from."""
    from seedswarm_cli import init

    init.write(folder)


@group.command()
@RUN
@option("--nodes", "N", "Besides the anchor. [default: 4]", type=click.IntRange(0))
@option("--link", "LINK", "dialup, 2g, satellite, dsl, flaky, or values.")
@option("--liars", "N:KIND", "So many of the nodes lie, as in 3:flip.", multiple=True)
@option("--scenario", "FILE.toml", "Groups of nodes, in place of those three.", type=PATH)
@flag("--virtual", "In virtual time, in one process.")
@option("--dir folder", "DIR", "Keep the run here.", type=PATH)
@option("--page dashboard", "HOST:PORT", "Show the run's page here.")
@JSON
@LOG_JSON
def simulate(
    run: Path, virtual: bool, folder: Path | None, dashboard: str | None, as_json: bool, **nodes: Any
) -> None:
    """Run a whole swarm on this machine."""
    with garbage.importing():
        from seedswarm_cli import simulate

    simulate.simulate(run, simulate.choose(**nodes), virtual, folder, dashboard, as_json)


@group.command()
@RUN
@option("--dir folder", "DIR", "The run's folder. [default: runs/RUN]", type=PATH)
@option("--listen", "HOST:PORT", "[default: as last time, or 0.0.0.0:7447]")
@ADVERTISE
@flag("--amend", "Go on with the run file and the objective as they now are.")
@flag("--no-anchor", "Run no objective here; print an anchor invite.")
@option("--workers", "N", "The anchor's worker processes.", type=_WORKERS, default=1)
@option("--wait-for", "N", "Begin when N nodes have joined.", type=click.IntRange(0), default=0)
@option("--page dashboard", "HOST:PORT", "For the page and the metrics. [default: 127.0.0.1:7448]")
@option("--page-url", "URL", "Where a proxy or a tunnel shows the page, for links.")
@flag("--no-page no_dashboard", "Serve no page.")
@flag("--browser", "Let volunteers help from a browser, through the page.")
@option("--kit", "FILE", "Sign this kit, and have the page serve it to those who are invited.", type=PATH)
@LOG_JSON
def serve(run: Path, folder: Path | None, dashboard: str | None, no_dashboard: bool, **options: Any) -> None:
    """Coordinate a run, or resume it, and print the join command."""
    with garbage.importing():
        from seedswarm_cli import serve, watch

    if no_dashboard and (options["browser"] or options["page_url"]):
        raise UserError("--browser and --page-url need the page, so leave out --no-page")
    if options["page_url"]:
        options["page_url"] = watch.checked_url(options["page_url"])
    garbage.expect_crowds()
    shown = None if no_dashboard else watch.choose(dashboard)
    serve.serve(run, folder or Path("runs", run.stem), serve.Options(dashboard=shown, **options))


@group.command()
@click.argument("invite", required=False)
@own_copies
@option("--kit", "FILE_OR_URL", "The owner's kit, in place of those two.")
@flag("--yes", "Run the kit's code without asking. It is still confined.")
@permissions
@option("--workers", "N", "Worker processes. [default: all cores but one]", type=_WORKERS)
@option("--for time", "TIME", "Stop after this, as in 90m or 2h.")
@flag("--stay", "Go on to the owner's next run with this objective.")
@flag("--on-battery", "Do not pause when unplugged.")
@option("--dir folder", "DIR", "For this node's key and chain.", type=PATH)
@option("--name", "NAME", "What the owner and the run's page show. [default: a random one]")
@option("--ray", "ADDRESS", "Evaluate on this Ray cluster.")
@option("--share", "HOST:PORT", "Serve the history to other members here.")
@option("--share-rate", "RATE", "Upload at most this for them. [default: 250kB/s]")
@option("--relay", "HOST:PORT", "Take joiners here, and pass work on to them.")
@ADVERTISE
@_off_switches
@LOG_JSON
def join(invite: str | None, time: str | None, folder: Path | None, **given: Any) -> None:
    """Work for a run until it finishes. Without an invite, go on with the last one.

    Its options then stay as they were. Put no- before one to turn it off, as in --no-stay or --no-share.
    """
    from seedswarm_cli.output import terminal
    from seedswarm_node.workers.spawning import head_start

    off = [name for name in _STORED if given[f"no_{name}"]]
    seconds = None if time is None else units.seconds(time)
    if given["share_rate"]:
        given["share_rate"] = units.rate(given["share_rate"])
    if both := next((name.replace("_", "-") for name in off if given[name]), None):
        raise click.UsageError(f"give --{both} or --no-{both}, not both")
    if given["relay"]:
        garbage.expect_crowds()

    async def work() -> None:
        # A kit's worker starts in a sandbox, which only the kit can define.
        async with nullcontext() if given["kit"] else head_start(polite=True):
            with garbage.importing():
                from seedswarm.core.arithmetic import backend
                from seedswarm_cli import join, join_run

                backend.load()

            options = join_run.Options(**{name: given[name] for name in _STORED if given[name]})
            named = join.Named(given["objective"], given["values"], given["kit"], given["yes"])
            await join.join(invite, folder, options, named, seconds, off)

    terminal.run(work(), "stopped; `seedswarm join` alone goes on, as the same node")
