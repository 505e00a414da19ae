"""Arguments and options that several commands take."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from seedswarm.errors import UserError
from seedswarm_cli import logs


def _log_json(wanted: bool) -> None:
    logs.LINES.as_json = wanted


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
    Option("--set", metavar="KEY=VALUE", help="Your value for one of the objective's local keys."),
]
Advertise = Annotated[
    list[str] | None, Option(metavar="HOST:PORT", help="An address for invites; may be repeated.")
]
Json = Annotated[bool, Option("--json", help="Print one JSON object.")]
At = Annotated[int | None, Option(metavar="GENERATION", min=0, help="This generation, not the last.")]
Best = Annotated[bool, Option("--best", help="The generation with the lowest measured loss.")]
LogJson = Annotated[bool, Option("--log-json", callback=_log_json, help="Log one JSON object a line.")]


def pairs(texts: list[str] | None) -> dict[str, str]:
    for text in texts or ():
        if "=" not in text:
            raise UserError(f"--set {text} should look like KEY=VALUE")
    return dict(text.split("=", 1) for text in texts or ())
