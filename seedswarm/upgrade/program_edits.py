"""Notices edits of a program in a stage from before release 0.4.0, whose genesis has no digest of its files.

The run's folder holds their digests instead. An edit amends the run, and the new stage has its own.
"""

from __future__ import annotations

import os
from pathlib import Path

from seedswarm.core.chain.amendments import comparable_from
from seedswarm.core.errors import printable
from seedswarm.objectives.code import Code
from seedswarm.objectives.compare import MODEL_FILES
from seedswarm.objectives.local import Local
from seedswarm.objectives.programs.command_line import possible_paths
from seedswarm.storage.store import Store
from seedswarm.util.files import digest_path


def remember(store: Store, local: Local) -> None:
    """Store the digests of those files that have none yet."""
    if now := _digests(store, local):
        store.set_notes(program_files={"since": _since(store), "digests": now | _remembered(store)})


def edits(store: Store, local: Local) -> list[str]:
    """Describe each file that differs from when the objective last changed."""
    now = _digests(store, local)
    return [
        f"the program's {printable(name, 200)} changed"
        for name, digest in _remembered(store).items()
        if now.get(name, digest) != digest
    ]


def _since(store: Store) -> int:
    return comparable_from(genesis, store.amendments()) if (genesis := store.genesis()) else 0


def _remembered(store: Store) -> dict[str, str]:
    note = store.note("program_files", {})
    return note["digests"] if note.get("since") == _since(store) else {}


def _digests(store: Store, local: Local) -> dict[str, str]:
    """A digest for each word of the program that names a readable file, if the stage needs those."""
    stage = store.stage()
    if not stage or stage.contents.use != "command" or MODEL_FILES in stage.contents.description.digests:
        return {}
    if "program" not in local.values:
        return {}
    line = local.named("program")
    return {
        word: _digest(path)
        for word in possible_paths(line.text)
        if os.path.isfile(path := line.folder / word) and os.access(path, os.R_OK)  # noqa: PTH113
    }


def _digest(path: Path) -> str:
    return "".join(Code.read(path).fingerprints("").values()) if path.suffix == ".py" else digest_path(path)
