"""The layout of a kit: a zip archive of MANIFEST, REQUIREMENTS and the folder FILES. See docs/reference/format.md."""

from __future__ import annotations

from pathlib import PureWindowsPath
from typing import Annotated, Literal

from pydantic import Field

from seedswarm.core.chain.genesis import Word
from seedswarm.core.settings import StrictSettings

FORMAT = 1
MANIFEST, REQUIREMENTS, FILES = "kit.json", "requirements.txt", "files"
# Only in a kit for tabs: the start and bounds as the owner's machine has worked them out.
SPACE = "space.npy"

MAX_VALUE_CHARACTERS = 4096

_Text = Annotated[str, Field(max_length=MAX_VALUE_CHARACTERS)]


class Manifest(StrictSettings):
    """Names a kit's objective, and the values of its local keys. Paths start at FILES."""

    format: Literal[1] = 1
    use: _Text
    objective: _Text | None = None
    """The objective's file and class, as `--objective` takes them."""
    values: dict[Word, _Text] = Field(default={}, max_length=32)
    """The values of local keys, as `--set` takes them."""
    imports: list[Annotated[str, Field(pattern=r"^\w{1,100}$")]] = Field(default=[], max_length=1000)
    """Modules that the requirements provide."""


def leaves_folder(path: str) -> bool:
    """Whether a path could lead out of the folder that it starts from, on any system."""
    pure = PureWindowsPath(path)
    return bool(pure.anchor) or ".." in pure.parts or pure.parts[:1] == ("~",)
