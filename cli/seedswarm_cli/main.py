"""The `seedswarm` command."""

import gc
import io
import os
import sqlite3
import sys

import click

from seedswarm.core.errors import UserError, printable
from seedswarm_cli.commands import managing, results, running
from seedswarm_cli.output import logs


class _InOrder(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(self.commands)


@click.group(
    cls=_InOrder,
    commands={**running.group.commands, **results.group.commands, **managing.group.commands},
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
)
@click.version_option(package_name="seedswarm", message="seedswarm %(version)s")
def app() -> None:
    """Minimise a black-box loss on volunteers' machines, sending only seeds and scalars."""


def main() -> None:
    # gRPC's own log repeats, less clearly, what the commands print.
    os.environ.setdefault("GRPC_VERBOSITY", "NONE")
    # On macOS a worker is started by fork and exec, between which gRPC's handlers may hang. Nothing here only forks.
    os.environ.setdefault("GRPC_ENABLE_FORK_SUPPORT", "0")
    # PyTorch's threads would spin as they wait for each other, which is very slow beside a run that fills the cores.
    os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")
    # A name that the terminal cannot show must not end a command.
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        # Left on, Windows would expand wildcards and variables in a `--set` value.
        app.main(prog_name="seedswarm", windows_expand_args=False)
    except (UserError, OSError) as error:
        # An OSError may come of a full disk behind standard output.
        logs.fail(printable(str(error), 2000))
    except sqlite3.Error as error:
        logs.fail(f"the folder's database cannot be used: {error}")
    finally:
        # Spares the interpreter a last garbage collection over all that was imported.
        gc.freeze()
