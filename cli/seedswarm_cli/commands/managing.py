"""Commands that let volunteers in or shut them out, and that steer or rescue a run."""

from pathlib import Path
from typing import Any

import click

from seedswarm.core.errors import UserError
from seedswarm.core.limits import INVITE_USES
from seedswarm.util import units
from seedswarm_cli.commands.options import (
    ADVERTISE,
    FOLDER,
    PATH,
    RUN,
    flag,
    option,
    permissions,
    take_permissions,
)

group = click.Group()


@group.command()
@FOLDER
@option("--name", "NAME", "Make a separate invite, which can be revoked alone.")
@option("--uses", "N", "Admit at most N nodes.", type=click.IntRange(1, 100 * INVITE_USES))
@option("--expires", "TIME", "Admit none after this, as in 90m, 12h or 7d.")
@flag("--anchor", "For a machine of your own, by which others are judged. Keep it secret.")
@flag("--trusted vouched", "For a lab that you vouch for: no probation, and few audits. Keep it secret.")
@ADVERTISE
@flag("--link", "Print it as a link, which makes a browser a node. The run needs `serve --browser`.")
@click.option("--publish/--no-publish", default=None, help="Offer that link on the run's page, or no longer.")
@flag("--message", "Print a note to send, with the lines to paste.")
@option("--from source", "URL_OR_WHEEL", "Where the note installs seedswarm from.")
@option("--kit", "FILE", "The kit that you send with the note.", type=PATH)
def invite(
    folder: Path,
    link: bool,
    publish: bool | None,
    message: bool,
    source: str | None,
    kit: Path | None,
    **terms: Any,
) -> None:
    """Print an invite."""
    from seedswarm_cli import admin, invitation

    if (source or kit) and not message:
        raise UserError("--from and --kit are for the note, so add --message")
    if link and message:
        raise UserError("a link's page explains itself, so choose --link or --message, not both")
    if publish is not None and not link:
        raise UserError("only a link can be published, so add --link")
    if link:
        admin.link(folder, admin.Wanted(**terms), publish)
    else:
        admin.invite(folder, admin.Wanted(**terms), invitation.check_source(source) if message else None, kit)


@group.command()
@RUN
@option("--output -o", "FILE", "[default: RUN.kit]", type=PATH)
@option("--include includes", "PATH", "A further file or folder; may be repeated.", type=PATH, multiple=True)
@permissions
def pack(run: Path, output: Path | None, includes: tuple[Path, ...], **given: Any) -> None:
    """Put the objective's files, data and requirements in one kit, and try it in a volunteer's sandbox."""
    from seedswarm.kits.confinement import Permissions
    from seedswarm_cli import kits

    kits.pack(run, output or Path(f"{run.stem}.kit"), list(includes), Permissions(**take_permissions(given)))


@group.command()
@FOLDER
@click.argument("name", metavar="INVITE_NAME")
@flag("--ban", "Also ban the nodes that it admitted.")
def revoke(folder: Path, name: str, ban: bool) -> None:
    """Let an invite admit no more nodes. Its name is `public`, `anchor`, or one that you gave."""
    from seedswarm_cli import admin

    admin.revoke(folder, name, ban)


@group.command()
@FOLDER
@click.argument("node")
def ban(folder: Path, node: str) -> None:
    """Shut a node out. NODE is its name, as `status` shows it."""
    from seedswarm_cli import admin

    admin.order(folder, "ban", node)


@group.command()
@FOLDER
@click.argument("node")
def unban(folder: Path, node: str) -> None:
    """Let a banned node return, on probation."""
    from seedswarm_cli import admin

    admin.order(folder, "unban", node)


@group.command()
@FOLDER
def pause(folder: Path) -> None:
    """Hold a run after its current generation. Nodes stay connected."""
    from seedswarm_cli import admin

    admin.set_paused(folder, True)


@group.command()
@FOLDER
def resume(folder: Path) -> None:
    """Let a paused run go on."""
    from seedswarm_cli import admin

    admin.set_paused(folder, False)


@group.command()
@FOLDER
@option("--at", "GENERATION", "Keep the steps up to this one.", type=click.IntRange(0), required=True)
@option("--dir target", "NEW_DIR", "The new run's folder.", type=PATH, required=True)
@option("--run", "RUN.toml", "Go on with this run file. [default: the one last served]", type=PATH)
def fork(folder: Path, at: int, target: Path, run: Path | None) -> None:
    """Begin a new run with the first steps of this one."""
    from seedswarm_cli import amend

    amend.fork(folder, at, target, run)


@group.command()
@RUN
@option("--dir folder", "DIR", "Holds run.key, or a stale backup. [default: runs/RUN]", type=PATH)
@option("--listen", "HOST:PORT", "Where the coordinator was. [default: as last time, or 0.0.0.0:7447]")
@option("--wait", "TIME", "How long members get to answer. [default: 45s]", default="45s")
@option("--from copies", "DIR", "Another folder to take history from, too.", type=PATH, multiple=True)
@flag("--keep-own", "Go on from this folder's chain, and give up any other steps.")
def restore(
    run: Path, folder: Path | None, listen: str | None, wait: str, copies: tuple[Path, ...], keep_own: bool
) -> None:
    """Rebuild a lost or stale run from its members' copies."""
    from seedswarm_cli import restore

    restore.restore(
        run, folder or Path("runs", run.stem), listen, units.seconds(wait), list(copies), keep_own
    )


@group.command()
@FOLDER
@option("--peer peers", "HOST:PORT", "[default: the peers that it knows]", multiple=True)
def sync(folder: Path, peers: tuple[str, ...]) -> None:
    """Fetch the steps that a node's folder lacks from its peers."""
    from seedswarm_cli import restore

    restore.sync(folder, list(peers))
