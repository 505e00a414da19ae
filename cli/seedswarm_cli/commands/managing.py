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
@option("--name", "NAME", "Make a separate invite with this name, so that you can revoke it alone.")
@option(
    "--uses",
    "N",
    "Admit at most N nodes. It needs `--name`. [default: 10,000]",
    type=click.IntRange(1, 100 * INVITE_USES),
)
@option("--expires", "TIME", "Admit no more nodes after this long, as in 12h or 7d. It needs `--name`.")
@flag("--anchor", "Make an invite for anchors, whose answers are always believed. Keep it secret.")
@flag(
    "--trusted vouched", "Make an invite whose nodes skip probation, and are seldom audited. Keep it secret."
)
@ADVERTISE
@flag("--link", "Print it as a link, which makes a browser a node. The run needs `serve --browser`.")
@click.option(
    "--publish/--no-publish",
    default=None,
    help="With `--link`, offer the link on the run's page, or take it off.",
)
@flag("--message", "Print a message to send to volunteers, which says how to install and join.")
@option(
    "--from source",
    "URL_OR_WHEEL",
    "With `--message`, the git URL or wheel from which they install seedswarm.",
)
@option("--kit", "FILE", "With `--message`, the kit that you send along.", type=PATH)
def invite(
    folder: Path,
    link: bool,
    publish: bool | None,
    message: bool,
    source: str | None,
    kit: Path | None,
    **terms: Any,
) -> None:
    """Print an invite, with which a node can join the run.

    Without options, this is the invite named `public`, which `serve` also prints.
    """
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
@option("--output -o", "FILE", "The kit to write. [default: RUN.kit]", type=PATH)
@option(
    "--include includes", "PATH", "Add this file or folder too. May be repeated.", type=PATH, multiple=True
)
@permissions
def pack(run: Path, output: Path | None, includes: tuple[Path, ...], **given: Any) -> None:
    """Make a kit of the objective's code, data and requirements.

    The kit is then tried in a sandbox, as a volunteer would run it. The options that limit a kit's code, or allow it
    more, apply to that trial.
    """
    from seedswarm.kits.confinement import Permissions
    from seedswarm_cli import kits

    kits.pack(run, output or Path(f"{run.stem}.kit"), list(includes), Permissions(**take_permissions(given)))


@group.command()
@FOLDER
@click.argument("name", metavar="INVITE_NAME")
@flag("--ban", "Also ban the nodes that it admitted.")
def revoke(folder: Path, name: str, ban: bool) -> None:
    """Close an invite, so that it admits no more nodes.

    INVITE_NAME is `public`, `anchor`, `trusted`, or a name that you gave. Nodes that have already joined stay.
    """
    from seedswarm_cli import admin

    admin.revoke(folder, name, ban)


@group.command()
@FOLDER
@click.argument("node")
def ban(folder: Path, node: str) -> None:
    """Shut a node out of the run. NODE is its name, as `status` shows it."""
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
@option("--at", "GENERATION", "Copy the steps up to this generation.", type=click.IntRange(0), required=True)
@option("--dir target", "NEW_DIR", "The new run's folder.", type=PATH, required=True)
@option("--run", "RUN.toml", "Go on with this run file. [default: the one that was last served]", type=PATH)
def fork(folder: Path, at: int, target: Path, run: Path | None) -> None:
    """Make a new run that begins with the first steps of this one.

    The old run stays as it is. The new one needs its own invites.
    """
    from seedswarm_cli import amend

    amend.fork(folder, at, target, run)


@group.command()
@RUN
@option(
    "--dir folder",
    "DIR",
    "The folder with your copy of run.key, or an old backup. [default: runs/RUN]",
    type=PATH,
)
@option(
    "--listen",
    "HOST:PORT",
    "The address at which the coordinator listened. [default: the same as last time, or 0.0.0.0:7447]",
)
@option("--wait", "TIME", "How long to wait for members to call. [default: 45s]", default="45s")
@option(
    "--from copies",
    "DIR",
    "Also take steps from this folder, a node's or a backup. May be repeated.",
    type=PATH,
    multiple=True,
)
@flag("--keep-own", "Keep this folder's chain as it is, and give up any other steps.")
def restore(
    run: Path, folder: Path | None, listen: str | None, wait: str, copies: tuple[Path, ...], keep_own: bool
) -> None:
    """Rebuild a lost or outdated run folder from its members' copies."""
    from seedswarm_cli import restore

    restore.restore(
        run, folder or Path("runs", run.stem), listen, units.seconds(wait), list(copies), keep_own
    )


@group.command()
@FOLDER
@option(
    "--peer peers",
    "HOST:PORT",
    "A member to ask. May be repeated. [default: those that the node knows of]",
    multiple=True,
)
def sync(folder: Path, peers: tuple[str, ...]) -> None:
    """Bring a node's folder up to date without the coordinator.

    It fetches the missing steps from members that joined with `--share`.
    """
    from seedswarm_cli import restore

    restore.sync(folder, list(peers))
