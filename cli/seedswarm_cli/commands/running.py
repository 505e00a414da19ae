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
    SHOW_VALUES,
    flag,
    off_switches,
    option,
    own_copies,
    permissions,
    take_off_switches,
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
# Those of `serve` that a run's folder stores, besides --page.
_STORED_FOR_PAGE = "page_url", "browser", "show_values", "kit"


@group.command()
@click.argument("folder", metavar="[DIR]", type=PATH, default=".")
def init(folder: Path) -> None:
    """Write an example run file and objective, to start from.

    They go into DIR, or else the current folder.
    """
    from seedswarm_cli import init

    init.write(folder)


@group.command()
@RUN
@option("--nodes", "N", "How many nodes to start, besides the anchor. [default: 4]", type=click.IntRange(0))
@option(
    "--link",
    "LINK",
    "Give each node a slow connection: dialup, 2g, satellite, dsl, flaky, or values such as latency_ms=80.",
)
@option(
    "--liars", "N:KIND", "Make N of the nodes lie in this way, as in 3:flip. May be repeated.", multiple=True
)
@option(
    "--scenario",
    "FILE.toml",
    "A file that describes the nodes, in place of `--nodes`, `--link` and `--liars`.",
    type=PATH,
)
@flag("--virtual", "Run in one process, on a simulated clock, so that nothing has to wait.")
@option("--dir folder", "DIR", "Keep the run in this folder. Otherwise it is thrown away.", type=PATH)
@option("--page dashboard", "HOST:PORT", "Show the run's page at this address.")
@SHOW_VALUES
@JSON
@LOG_JSON
def simulate(
    run: Path,
    virtual: bool,
    folder: Path | None,
    dashboard: str | None,
    show_values: bool,
    as_json: bool,
    **nodes: Any,
) -> None:
    """Try a run on this machine, with a coordinator and several nodes."""
    with garbage.importing():
        from seedswarm_cli import simulate

    if show_values and not dashboard:
        raise UserError("--show-values is for the page, so add --page HOST:PORT")
    simulate.simulate(run, simulate.choose(**nodes), virtual, folder, dashboard, as_json, show_values)


@group.command()
@RUN
@option("--dir folder", "DIR", "The run folder. [default: runs/RUN]", type=PATH)
@option(
    "--listen", "HOST:PORT", "Where to listen for nodes. [default: the same as last time, or 0.0.0.0:7447]"
)
@ADVERTISE
@flag("--amend", "Accept your edits to the run file or the objective, and go on from the current parameters.")
@flag("--no-anchor", "Start no anchor here. Print an invite for an anchor on another machine.")
@option("--workers", "N", "How many workers the anchor has. [default: 1]", type=_WORKERS, default=1)
@option(
    "--wait-for",
    "N",
    "Do not begin until N nodes have joined, besides this machine's anchor.",
    type=click.IntRange(0),
    default=0,
)
@option(
    "--page",
    "HOST:PORT",
    "Where to show the run's page and its metrics. [default: the same as last time, or 127.0.0.1:7448]",
)
@option(
    "--page-url", "URL", "The page's public address, if a proxy or a tunnel shows it. Links then use this."
)
@flag("--no-page", "Do not show a page.")
@SHOW_VALUES
@flag("--browser", "Let volunteers help from a browser, through the page.")
@option("--kit", "FILE", "Let invited nodes download this kit from the page.", type=PATH)
@off_switches(_STORED_FOR_PAGE)
@LOG_JSON
def serve(run: Path, folder: Path | None, **given: Any) -> None:
    """Start or continue a run, and print the command for volunteers.

    It keeps running until the run ends. Ctrl-C stops it, and the same command goes on from there.

    The run remembers `--page`, `--no-page`, `--page-url`, `--show-values`, `--browser` and `--kit`. Put no- before one
    to turn it off, as in `--no-browser`.
    """
    with garbage.importing():
        from seedswarm_cli import serve, watch
        from seedswarm_cli.page_options import NEED_PAGE, PageOptions

    names = "page", *_STORED_FOR_PAGE
    off = take_off_switches(names, given)
    if "page" in off and any(given[name] for name in NEED_PAGE):
        raise UserError("--browser, --page-url and --show-values need the page, so leave out --no-page")
    given["page_url"] = given["page_url"] and watch.checked_url(given["page_url"])
    given["kit"] = given["kit"] and str(given["kit"].absolute())
    garbage.expect_crowds()
    page = PageOptions(**{name: given.pop(name) or None for name in names})
    serve.serve(run, folder or Path("runs", run.stem), serve.Options(**given), page, off)


@group.command()
@click.argument("invite", required=False)
@own_copies
@option("--kit", "FILE_OR_URL", "The owner's kit, in place of `--objective` and `--set`.")
@flag("--yes", "Run the kit's code without asking first. It stays in its sandbox.")
@permissions
@option("--workers", "N", "How many cores to use. [default: all but one]", type=_WORKERS)
@option("--for time", "TIME", "Stop after this long, as in 90m or 2h.")
@flag("--stay", "When the run ends, wait for the owner's next run with the same objective.")
@flag("--on-battery", "Keep working when a laptop is unplugged.")
@option(
    "--dir folder",
    "DIR",
    "Where the node keeps its key and chain. [default: in your user's data folder]",
    type=PATH,
)
@option("--name", "NAME", "What the owner and the run's page call this node. [default: a random name]")
@option("--ray", "ADDRESS", "Run the workers on the Ray cluster at this address.")
@option("--share", "HOST:PORT", "Listen at this address, and let other members download the chain from you.")
@option("--share-rate", "RATE", "The most that `--share` may upload. [default: 250kB/s]")
@option("--relay", "HOST:PORT", "Let other nodes join through you at this address, and pass work on to them.")
@ADVERTISE
@off_switches(_STORED)
@LOG_JSON
def join(invite: str | None, time: str | None, folder: Path | None, **given: Any) -> None:
    """Lend this machine to a run, until the run ends.

    Without an invite, it goes on with the last run that you joined, with the same options. To turn one of those off,
    put no- before its name, as in `--no-stay` or `--no-share`.
    """
    from seedswarm_cli.output import terminal
    from seedswarm_node.workers.spawning import head_start

    off = take_off_switches(_STORED, given)
    seconds = None if time is None else units.seconds(time)
    if given["share_rate"]:
        given["share_rate"] = units.rate(given["share_rate"])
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
