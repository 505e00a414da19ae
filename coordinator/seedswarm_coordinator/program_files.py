"""Notices when the files that a `command` runs are edited. Nodes do not compare them, since builds differ."""

from __future__ import annotations

import os
from pathlib import Path

from seedswarm.chain.amendments import comparable_from
from seedswarm.errors import printable
from seedswarm.hub.store import HubStore
from seedswarm.kits.manifest import words
from seedswarm.objectives.code import Code
from seedswarm.runs.runfile import RunFile
from seedswarm.util.files import digest_path


def remember(store: HubStore, run: RunFile) -> None:
    """Store the files' digests, unless those for this objective are there already."""
    if run.proposal.use == "command" and _remembered(store) is None:
        store.set_notes(program_files={"since": _since(store), "digests": _digests(run)})


def unseen_edit(store: HubStore, run: RunFile) -> str | None:
    """Say which file differs from when the objective last changed, if any, and what to do about it."""
    before = _remembered(store) or {}
    now = _digests(run) if before else {}
    if not (edited := [name for name in before if now.get(name, before[name]) != before[name]]):
        return None
    name = printable(edited[0], 200)
    mark = "edit the file that `source` names" if "source" in run.local.values else f"add source = {name!r}"
    return (
        f"the program's {name} has changed, but volunteers may have the old one, and earlier losses still count. "
        f"If it gives other answers now, {mark} in [objective], and serve with --amend; otherwise serve without"
    )


def _since(store: HubStore) -> int:
    return comparable_from(genesis, store.amendments()) if (genesis := store.genesis()) else 0


def _remembered(store: HubStore) -> dict[str, str] | None:
    note = store.note("program_files", {})
    return note["digests"] if store.genesis() and note.get("since") == _since(store) else None


def _digests(run: RunFile) -> dict[str, str]:
    """A digest for each word of the program that names a readable file, but for `source`, which nodes compare."""
    if run.proposal.use != "command" or "program" not in run.local.values:
        return {}
    line = run.local.named("program")
    source = "source" in run.local.values and run.local.named("source").path()
    paths = {word: line.folder / word for word in words(line.text)}
    return {
        word: _digest(path)
        for word, path in paths.items()
        if path != source and os.path.isfile(path) and os.access(path, os.R_OK)  # noqa: PTH113
    }


def _digest(path: Path) -> str:
    return "".join(Code.read(path).fingerprints("").values()) if path.suffix == ".py" else digest_path(path)
