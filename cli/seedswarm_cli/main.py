"""The `seedswarm` command."""

import os
import sqlite3
from typing import Annotated

import typer
from typer import Option

from seedswarm.errors import UserError, printable
from seedswarm_cli import logs
from seedswarm_cli.commands import managing, results, running

app = typer.Typer(
    help="Minimise a black-box loss on volunteers' machines, sending only seeds and scalars.",
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)
for group in (running, results, managing):
    app.add_typer(group.app)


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


def main() -> None:
    # gRPC's own log repeats, less clearly, what the commands report.
    os.environ.setdefault("GRPC_VERBOSITY", "NONE")
    try:
        app(prog_name="seedswarm")
    except UserError as error:
        logs.fail(printable(str(error), 2000))
    except sqlite3.Error as error:
        logs.fail(f"the folder's database cannot be used: {error}")
