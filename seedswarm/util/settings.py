"""Reads settings, a user's or a stranger's: from TOML files, and into models that check them."""

from __future__ import annotations

import tomllib
from collections.abc import Callable
from pathlib import Path
from typing import Any, Self, TypeVar

from pydantic import BaseModel, ConfigDict, ValidationError

from seedswarm.errors import UserError, explain
from seedswarm.limits import MAX_RUN_FILE_BYTES
from seedswarm.util.files import reading

_T = TypeVar("_T")


class StrictSettings(BaseModel):
    """Settings that refuse unknown keys, wrong types, NaN and infinity."""

    model_config = ConfigDict(extra="forbid", strict=True, frozen=True, allow_inf_nan=False, defer_build=True)

    @classmethod
    def read(cls, values: object, table: str = "") -> Self:
        try:
            return cls.model_validate(values)
        except ValidationError as error:
            raise explain(error, table) from None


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
    try:
        return tomllib.loads(text)
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        hint = (
            "; put a Windows path in 'single quotes'"
            if str(error).startswith(("Unescaped", "Invalid hex"))
            else ""
        )
        raise UserError(f"not valid TOML: {error}{hint}") from None
