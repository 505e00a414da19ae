"""The commands and their options. Each imports its work when it runs, so that `--help` is quick."""

import os
import sqlite3
import sys
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from seedswarm.errors import UserError, printable
from seedswarm.limits import INVITE_USES, MAX_WORKERS

app = typer.Typer(
    help="Minimise a black-box loss on volunteers' machines, sending only seeds and scalars.",
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)

RunPath = Annotated[Path, Argument(metavar="RUN.toml", help="The run file.")]
Folder = Annotated[Path, Argument(metavar="DIR", help="The run's folder.")]
Source = Annotated[
    Path, Argument(metavar="DIR_OR_MODEL", help="A run's or a node's folder, or a .seeds file.")
]
NodeName = Annotated[str, Argument(metavar="NODE", help="Its name, as `status` shows it.")]
Objective = Annotated[
    str | None, Option(metavar="file.py:Name", help="Your copy of the run's own objective.")
]
Values = Annotated[
    list[str] | None,
    Option("--set", metavar="KEY=VALUE", help="Your path for one of the objective's local keys."),
]
Advertise = Annotated[
    list[str] | None, Option(metavar="HOST:PORT", help="An address for invites; may be repeated.")
]
Json = Annotated[bool, Option("--json", help="Print one JSON object.")]
At = Annotated[int | None, Option(metavar="GENERATION", min=0, help="This generation, not the last.")]
Best = Annotated[bool, Option("--best", help="The generation with the lowest measured loss.")]


def _version(wanted: bool) -> None:
    if wanted:
        import seedswarm

        print(f"seedswarm {seedswarm.__version__}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, Option("--version", callback=_version, is_eager=True, help="Show the version.")
    ] = False,
) -> None:
    pass


@app.command()
def init(folder: Annotated[Path, Argument(metavar="[DIR]", help="Where to write them.")] = Path()) -> None:
    """Write a run file and an objective to start from."""
    from seedswarm_cli import starter

    starter.write(folder)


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
) -> None:
    """Coordinate a run, or resume it, and print the command that joins it."""
    from seedswarm_cli import serving

    options = serving.Options(listen, advertise or [], 0 if no_anchor else workers, wait_for)
    serving.serve(run, folder or Path("runs", run.stem), options)


@app.command()
def join(
    invite: Annotated[str, Argument(metavar="INVITE", help="From the run's owner.")],
    objective: Objective = None,
    values: Values = None,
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
) -> None:
    """Work for a run until it finishes."""
    from seedswarm_cli import joining

    options = joining.Options(
        objective, _pairs(values), workers, name, ray, share, share_rate, relay, advertise or []
    )
    joining.join(invite, folder, options)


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
    as_json: Json = False,
) -> None:
    """Run a whole swarm on this machine."""
    from seedswarm_cli import simulating

    simulating.simulate(run, simulating.choose(nodes, link, liars or [], scenario), virtual, folder, as_json)


@app.command()
def status(folder: Folder, as_json: Json = False) -> None:
    """Show how far a run is, and its nodes."""
    from seedswarm_cli import summaries
    from seedswarm_coordinator.status import read

    summaries.show(read(folder), as_json)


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

    models.export(models.select(source, at, best, objective, _pairs(values)), output)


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

    models.evaluate(models.select(source, at, best, objective, _pairs(values)), samples, as_json)


@app.command()
def verify(source: Source, objective: Objective = None, values: Values = None) -> None:
    """Check a chain's hashes and signatures, or a model's checksum, and replay it."""
    from seedswarm_cli import models

    models.verify(source, objective, _pairs(values))


@app.command()
def invite(
    folder: Folder,
    name: Annotated[
        str | None,
        Option("--name", metavar="NAME", help="Make a separate invite, which can be revoked alone."),
    ] = None,
    uses: Annotated[
        int | None, Option(metavar="N", min=1, max=100 * INVITE_USES, help="Admit at most N nodes.")
    ] = None,
    expires: Annotated[
        str | None, Option(metavar="TIME", help="Admit none after this, as in 90m, 12h or 7d.")
    ] = None,
    anchor: Annotated[
        bool, Option("--anchor", help="For a machine that you vouch for. Keep it secret.")
    ] = False,
    advertise: Advertise = None,
) -> None:
    """Print an invite."""
    from seedswarm_cli import owning

    owning.invite(folder, name, anchor, uses, expires, advertise or [])


@app.command()
def revoke(
    folder: Folder,
    name: Annotated[
        str, Argument(metavar="INVITE_NAME", help="`public`, `anchor`, or a name that you gave.")
    ],
    ban: Annotated[bool, Option("--ban", help="Also ban the nodes that it admitted.")] = False,
) -> None:
    """Let an invite admit no more nodes."""
    from seedswarm_cli import owning

    owning.revoke(folder, name, ban)


@app.command()
def ban(folder: Folder, node: NodeName) -> None:
    """Shut a node out."""
    from seedswarm_cli import owning

    owning.order(folder, "ban", node)


@app.command()
def unban(folder: Folder, node: NodeName) -> None:
    """Let a banned node return, on probation."""
    from seedswarm_cli import owning

    owning.order(folder, "unban", node)


@app.command()
def pause(folder: Folder) -> None:
    """Hold a run after its current generation. Nodes stay connected."""
    from seedswarm_cli import owning

    owning.set_paused(folder, True)


@app.command()
def resume(folder: Folder) -> None:
    """Let a paused run go on."""
    from seedswarm_cli import owning

    owning.set_paused(folder, False)


@app.command()
def fork(
    folder: Folder,
    at: Annotated[int, Option(metavar="GENERATION", min=0, help="Keep the steps up to this one.")],
    target: Annotated[Path, Option("--dir", metavar="NEW_DIR", help="The new run's folder.")],
    run: Annotated[
        Path | None, Option("--run", metavar="RUN.toml", help="Go on with these settings.")
    ] = None,
) -> None:
    """Begin a new run with the first steps of this one."""
    from seedswarm_cli import owning

    owning.fork(folder, at, target, run)


@app.command()
def restore(
    run: RunPath,
    folder: Annotated[
        Path | None,
        Option("--dir", metavar="DIR", help="Holds run.key, or a stale backup. [default: runs/RUN]"),
    ] = None,
    listen: Annotated[
        str | None,
        Option(
            metavar="HOST:PORT", help="Where the coordinator was. [default: as last time, or 0.0.0.0:7447]"
        ),
    ] = None,
    wait: Annotated[str, Option(metavar="TIME", help="How long members get to answer.")] = "45s",
    copies: Annotated[
        list[Path] | None,
        Option("--from", metavar="NODE_DIR", help="A node's folder to take history from, too."),
    ] = None,
) -> None:
    """Rebuild a lost or stale run from its members' copies."""
    from seedswarm_cli import quantities, recovering

    recovering.restore(run, folder or Path("runs", run.stem), listen, quantities.seconds(wait), copies or [])


@app.command()
def sync(
    folder: Annotated[Path, Argument(metavar="DIR", help="A node's folder.")],
    peers: Annotated[
        list[str] | None, Option("--peer", metavar="HOST:PORT", help="[default: the peers that it knows]")
    ] = None,
) -> None:
    """Fetch the steps that a node has missed from its peers."""
    from seedswarm_cli import recovering

    recovering.sync(folder, peers or [])


def _pairs(texts: list[str] | None) -> dict[str, str]:
    for text in texts or ():
        if "=" not in text:
            raise UserError(f"--set {text} should look like KEY=VALUE")
    return dict(text.split("=", 1) for text in texts or ())


def main() -> None:
    # gRPC's own log repeats, less clearly, what the commands report.
    os.environ.setdefault("GRPC_VERBOSITY", "NONE")
    try:
        app(prog_name="seedswarm")
    except UserError as error:
        sys.exit(f"error: {printable(str(error), 2000)}")
    except sqlite3.Error as error:
        sys.exit(f"error: the folder's database cannot be used: {error}")
