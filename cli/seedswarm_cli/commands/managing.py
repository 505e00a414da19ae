"""Commands that let volunteers in or shut them out, and that steer or rescue a run."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option, Typer

from seedswarm.errors import UserError
from seedswarm.limits import INVITE_USES
from seedswarm_cli.commands.options import (
    Advertise,
    Folder,
    NodeName,
    RunPath,
)

app = Typer()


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
    message: Annotated[
        bool, Option("--message", help="Print a note to send, with the lines to paste.")
    ] = False,
    source: Annotated[
        str | None, Option("--from", metavar="URL_OR_WHEEL", help="Where the note installs seedswarm from.")
    ] = None,
    kit: Annotated[Path | None, Option(metavar="FILE", help="The kit that you send with the note.")] = None,
) -> None:
    """Print an invite."""
    from seedswarm_cli import inviting, owning

    if (source or kit) and not message:
        raise UserError("--from and --kit are for the note, so add --message")
    source = inviting.check_source(source) if message else None
    owning.invite(folder, name, anchor, uses, expires, advertise or [], source, kit)


@app.command()
def pack(
    run: RunPath,
    output: Annotated[
        Path | None, Option("--output", "-o", metavar="FILE", help="[default: RUN.kit]")
    ] = None,
    includes: Annotated[
        list[Path] | None,
        Option("--include", metavar="PATH", help="A further file or folder; may be repeated."),
    ] = None,
) -> None:
    """Put the objective's files, data and requirements in one kit for volunteers."""
    from seedswarm_cli import kits

    kits.pack(run, output or Path(f"{run.stem}.kit"), includes or [])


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
