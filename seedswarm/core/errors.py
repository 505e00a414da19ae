"""The error types, sorted by whose fault they are. Any other exception is a bug in seedswarm."""

from __future__ import annotations

import difflib
import re
import traceback
from collections.abc import Collection
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from pydantic import ValidationError

# The folders of an absolute path, or of one that an excerpt has cut. A name may have spaces, but does not end in one.
_FOLDER_NAME = r"[^/\\\s'\":;,|<>]+(?: [^/\\\s'\":;,|<>]+){0,3}"
_PATH_START = r"(?:(?<![\w./\\)\]])(?:[A-Za-z]:|~)?[/\\]{1,4}|\.\.\.[/\\]?)"
_HOME = re.compile(rf"{_PATH_START}(?:home|Users)[/\\]+(?:{_FOLDER_NAME}(?=[/\\'\"])|[\w.-]+)")
_FOLDERS = re.compile(rf"{_PATH_START}(?:{_FOLDER_NAME}[/\\]+)+")


class UserError(Exception):
    """Something the user can put right. The message is one line: the value, the cause, the next step."""


class ProtocolError(Exception):
    """The other end of a connection broke the protocol."""


class RefusedError(UserError):
    """A hub has refused this node. `code` is that of its `Notice`."""

    def __init__(self, text: str, code: int = 0, reason: str = "") -> None:
        super().__init__(text)
        self.code, self.reason = code, reason


class BannedError(RefusedError):
    """This node may not take part in the run."""


class LostError(Exception):
    """A connection was lost or could not be made, for a reason that may pass."""


class ObjectiveError(UserError):
    """The objective gave no usable result, round after round."""


def explain(error: ValidationError, table: str = "", known: Collection[str] = ()) -> UserError:
    """Turn pydantic's validation error into one line that names each bad key, and any `known` one that is like it."""
    faults: dict[str, str] = {}
    for fault in error.errors():
        key = ".".join(part for part in (table, *map(str, fault["loc"][:1])) if part)
        if fault["type"] == "finite_number":
            # It may lie deep in a table, where pydantic names each part's type too.
            parts = (str(part) for part in fault["loc"][1:] if part not in ("dict", "list", "float"))
            key = ".".join((key, *parts))
        if fault["type"] in ("extra_forbidden", "unexpected_keyword_argument"):
            close = difflib.get_close_matches(str(fault["loc"][-1]), known, n=1, cutoff=0.8)
            text = f"{key} is not a known key" + "".join(f" (did you mean {name}?)" for name in close)
        elif fault["type"].startswith("missing"):
            text = f"{key} is missing"
        elif fault["type"] == "list_type" and isinstance(fault["input"], dict):
            text = f"{key} should be a list; a table that may be repeated is written [[{key}]]"
        elif fault["type"] == "value_error":
            text = f"{key}: {fault['ctx']['error']}"
        else:
            text = f"{key} = {fault['input']!r:.60}: {fault['msg'][0].lower()}{fault['msg'][1:]}"
        faults.setdefault(key, text)
    return UserError("; ".join(faults.values()))


def describe(error: BaseException) -> str:
    """Describe an objective's exception in one line, with the place that raised it."""
    if isinstance(error, UserError):
        return str(error)
    place = traceback.extract_tb(error.__traceback__)[-1]
    text = f"{type(error).__name__}: {error} ({Path(place.filename).name}, line {place.lineno})"
    if isinstance(error, FileNotFoundError) and not Path(str(error.filename)).is_absolute():
        return f"{text}; a worker starts in an empty folder, so name the objective's files in `local` keys"
    return text


def without_folders(text: str) -> str:
    """Cut each absolute path in a text down to its last name. The folders tell whose machine it is."""
    return _FOLDERS.sub(".../", _HOME.sub("~", text))


def without_controls(text: str) -> str:
    """Put a space for each character of a stranger's text that could steer a terminal. Its lines stay."""
    return "".join(c if c.isprintable() or c == "\n" else " " for c in text)


def printable(text: str, limit: int) -> str:
    """Make a stranger's text safe for one line of a terminal or log, within `limit` bytes."""
    line = " ".join(without_controls(text[: 4 * limit]).split())
    return line.encode()[:limit].decode(errors="ignore")
