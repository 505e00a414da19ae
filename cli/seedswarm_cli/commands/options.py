"""Arguments and options that several commands take."""

from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import click

from seedswarm.core.errors import UserError
from seedswarm.util import units
from seedswarm_cli.output import logs

PATH = click.Path(path_type=Path, readable=False)


def option(names: str, metavar: str, help: str, **settings: Any) -> Callable[[Any], Any]:
    return click.option(*names.split(), metavar=metavar, help=help, **settings)


def flag(names: str, help: str, **settings: Any) -> Callable[[Any], Any]:
    return click.option(*names.split(), is_flag=True, help=help, **settings)


def off_switches(names: Iterable[str]) -> Callable[[Any], Any]:
    """Add a `--no-` switch for each of the options that a folder remembers."""

    def add(command: Any) -> Any:
        for name in names:
            command = flag(f"--no-{name.replace('_', '-')}", "", hidden=True)(command)
        return command

    return add


def take_off_switches(names: Iterable[str], given: dict[str, Any]) -> list[str]:
    """Remove those switches from a command's options, and return the names of the options to turn off."""
    off = [name for name in names if given.pop(f"no_{name}")]
    if both := next((name.replace("_", "-") for name in off if given[name]), None):
        raise click.UsageError(f"give --{both} or --no-{both}, not both")
    return off


def _pairs(context: object, parameter: object, texts: tuple[str, ...]) -> dict[str, str]:
    for text in texts:
        if "=" not in text:
            raise UserError(f"--set {text} should look like KEY=VALUE")
    return dict(text.split("=", 1) for text in texts)


def _log_json(context: object, parameter: object, wanted: bool) -> None:
    logs.LINES.as_json = wanted


def own_copies(command: Any) -> Any:
    """Add --objective and --set, which name the user's own copies of a run's files."""
    hint = "Your own path for one of the objective's files, as in data=mine.csv. May be repeated."
    command = option("--set values", "KEY=VALUE", hint, multiple=True, callback=_pairs)(command)
    return option("--objective", "file.py:Name", "Your copy of the objective's Python file, and its class.")(
        command
    )


def _places(context: object, parameter: object, paths: tuple[Path, ...]) -> list[str] | None:
    return [str(path) for path in paths] or None


def _size(context: object, parameter: object, text: str | None) -> int | None:
    return None if text is None else units.byte_count(text)


# The fields of `Permissions`, which the options below give.
PERMISSIONS = "allow_read", "allow_network", "max_memory", "max_disk", "unconfined"


def permissions(command: Any) -> Any:
    """Add the options that say what a kit's code may do."""
    place = click.Path(exists=True, resolve_path=True, path_type=Path)
    for add in (
        flag("--unconfined", "Run a kit's code without a sandbox, so that it can do all that you can."),
        option(
            "--max-disk",
            "SIZE",
            "How much a kit's code may write. [default: 10GB for each worker]",
            callback=_size,
        ),
        option(
            "--max-memory",
            "SIZE",
            "How much memory a kit's code may take. [default: four fifths of what is free]",
            callback=_size,
        ),
        flag("--allow-network", "Let a kit's code use your network."),
        option(
            "--allow-read",
            "PATH",
            "Let a kit's code read this file or folder. May be repeated.",
            type=place,
            multiple=True,
            callback=_places,
        ),
    ):
        command = add(command)
    return command


def take_permissions(given: dict[str, Any]) -> dict[str, Any]:
    """Remove those options from a command's, and return the ones that were given."""
    return {name: value for name in PERMISSIONS if (value := given.pop(name))}


RUN = click.argument("run", metavar="RUN.toml", type=PATH)
FOLDER = click.argument("folder", metavar="DIR", type=PATH)
SOURCE = click.argument("source", metavar="SOURCE", type=PATH)
ADVERTISE = option(
    "--advertise", "HOST:PORT", "The address that invites tell nodes to call. May be repeated.", multiple=True
)
SHOW_VALUES = flag(
    "--show-values",
    "Show the parameters' values to everyone who can open the page, and not only on this machine.",
)
JSON = flag("--json as_json", "Print the result as one JSON object.")
LOG_JSON = flag(
    "--log-json",
    "Write each line of the log as a JSON object.",
    callback=_log_json,
    expose_value=False,
    is_eager=True,
)
AT = option(
    "--at",
    "GENERATION",
    "Use the parameters of this generation, instead of the last.",
    type=click.IntRange(0),
)
BEST = flag(
    "--best", "Use the best candidate that was evaluated or, if the loss is noisy, the best estimate."
)
