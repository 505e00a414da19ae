"""Reads TOML files, with errors that show the line and say what to do."""

from __future__ import annotations

import re
import tomllib
import unicodedata
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

from seedswarm.core.errors import UserError, printable
from seedswarm.core.limits import MAX_RUN_FILE_BYTES
from seedswarm.util.files import reading

_T = TypeVar("_T")

# tomllib's time grows with the square of a key's parts, and Python refuses to convert a very long number.
_TOO_LONG = {"key": "a key has over 32 parts", "number": "a number has over 1,000 digits"}
_WORD = r"""(?:[\w-]++|"(?:[^"\\\n]|\\.)*+"?+|'[^'\n]*+'?+)"""
# Comments and strings are matched too, so that nothing is found within them.
_TOKEN = re.compile(
    r"#.*+"
    r'|"""(?s:[^"\\]|\\.|"(?!""))*+"{0,5}'
    r"|'''(?:[^']|'(?!''))*+'{0,5}"
    rf"|(?P<key>(?:{_WORD}[ \t]*+\.[ \t]*+){{32}})|(?P<number>-?[0-9]\w{{1000}})|{_WORD}"
)
# Advice, by how tomllib's message begins.
_HINTS = {
    ("Unescaped", "Invalid hex"): "put a Windows path in 'single quotes'",
    ("Invalid value",): 'write text in straight "quotes", and true and false in lower case',
    ("Cannot overwrite", "Cannot declare"): "give each key and each [table] once",
}


def read_toml(path: Path, parse: Callable[[str], _T]) -> _T:
    """Read a TOML file, and give its text to `parse`. Any error names the file."""
    with reading(path), path.open(encoding="utf-8-sig") as file:
        text = file.read(MAX_RUN_FILE_BYTES + 1)
    try:
        if len(text) > MAX_RUN_FILE_BYTES:
            raise UserError(f"it is larger than the limit of {MAX_RUN_FILE_BYTES:,} bytes")
        return parse(text)
    except UserError as error:
        raise UserError(f"{path}: {error}") from None


def parse_toml(text: str) -> dict[str, Any]:
    """Parse TOML. An error shows the line that it is about."""
    for token in _TOKEN.finditer(text):
        if token.lastgroup:
            number = text.count("\n", 0, token.start()) + 1
            raise UserError(f"{_line(text, number)}: {_TOO_LONG[token.lastgroup]}")
    try:
        return tomllib.loads(text)
    except RecursionError:
        raise UserError("not valid TOML: its brackets are nested too deeply") from None
    except tomllib.TOMLDecodeError as error:
        raise UserError(f"not valid TOML: {_explained(str(error), text)}") from None


def _explained(message: str, text: str) -> str:
    """Add to tomllib's message the line that it is about, a character that is not what it seems, and advice."""
    cause, _, place = message.rpartition(" (at ")
    hints = [hint for starts, hint in _HINTS.items() if cause.startswith(starts)]
    # Without a line, the place is the end of the text.
    number, column = map(int, re.findall(r"\d+", place) or (text.rstrip().count("\n") + 1, 0))
    character = text.split("\n")[number - 1][column - 1 : column]
    found = "" if character.isascii() else f", at a {unicodedata.name(character, 'sign').lower()}"
    return "; ".join([f"{_line(text, number)}: {cause[:1].lower()}{cause[1:200]}{found}", *hints])


def _line(text: str, number: int) -> str:
    line = text.split("\n")[number - 1].strip()
    return f"line {number:,}, `{printable(line, 80)}{'...' * (len(line.encode()) > 80)}`"
