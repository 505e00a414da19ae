"""Reads a user's TOML file: a run file, or a scenario."""

from __future__ import annotations

import tomllib
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

from seedswarm.errors import UserError
from seedswarm.files import reading
from seedswarm.limits import MAX_RUN_FILE_BYTES

_T = TypeVar("_T")


def read_toml(path: Path, parse: Callable[[str], _T]) -> _T:
    """Any error names the file."""
    with reading(path), path.open(encoding="utf-8-sig") as file:
        text = file.read(MAX_RUN_FILE_BYTES + 1)
    try:
        if len(text) > MAX_RUN_FILE_BYTES:
            raise UserError(f"it is larger than the limit of {MAX_RUN_FILE_BYTES:,} bytes")
        return parse(text)
    except UserError as error:
        raise UserError(f"{path}: {error}") from None


def parse_toml(text: str) -> dict[str, Any]:
    try:
        return tomllib.loads(text)
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        hint = (
            "; put a Windows path in 'single quotes'"
            if str(error).startswith(("Unescaped", "Invalid hex"))
            else ""
        )
        raise UserError(f"not valid TOML: {error}{hint}") from None
