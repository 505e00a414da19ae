"""How two machines tell that they have the same objective: digests of its files, and their comparison."""

from __future__ import annotations

import hashlib
from pathlib import Path

from seedswarm.errors import UserError
from seedswarm.genesis import Description

_PARTS = {
    "code": "the objective's code",
    "start": "the starting vector",
    "bounds": "the bounds or scale",
    "version": "the plug-in's version",
}


def digest_path(path: Path) -> str:
    """A file's content; or a folder's names and contents."""
    if path.is_file():
        with path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
    listing = "".join(f"{child.name}/{digest_path(child)}" for child in contents(path))
    return hashlib.sha256(listing.encode()).hexdigest()


def contents(folder: Path) -> list[Path]:
    """Without what systems and Python leave behind."""
    names = (child.name for child in folder.iterdir())
    return [folder / name for name in sorted(names) if not name.startswith(".") and name != "__pycache__"]


def check_same(mine: Description, run: Description) -> None:
    differences = [
        _PARTS.get(part, f"the content of `{part}`")
        for part in sorted(mine.digests | run.digests)
        if mine.digests.get(part) != run.digests.get(part)
    ]
    if (mine.count, mine.dtype) != (run.count, run.dtype):
        differences.append(
            f"the parameters ({mine.count:,} {mine.dtype} here, {run.count:,} {run.dtype} in the run)"
        )
    if differences:
        raise UserError(
            f"this machine differs from the run in {' and '.join(differences)}; use the run's own files"
        )
