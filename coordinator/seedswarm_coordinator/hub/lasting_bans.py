"""The nodes that this user has banned from any run or relay. A node that stays keeps its key, so it is known again."""

from __future__ import annotations

from contextlib import suppress

from seedswarm.util import folders

# In the user's own folder. It has an empty file for each node, named after its key. A user who has no such folder has
# no series of runs either.
_FOLDER = "banned"


def keys() -> set[str]:
    with suppress(OSError):
        return {path.name for path in (folders.home() / _FOLDER).iterdir()}
    return set()


def add(key: str) -> None:
    with suppress(OSError):
        (folder := folders.home() / _FOLDER).mkdir(parents=True, exist_ok=True)
        (folder / key).touch()


def remove(key: str) -> None:
    (folders.home() / _FOLDER / key).unlink(missing_ok=True)
