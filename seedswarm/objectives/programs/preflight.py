"""Tries a program before a run begins, and refuses one whose files would give wrong losses without an error.

Wrappers often do not check their errors. So a loss may be wrong if the program needs a file that is not listed, finds
its own old output among those that are, or passes values through a file that all workers share.
"""

from __future__ import annotations

import json
import os
from collections import Counter
from collections.abc import Callable, Collection
from contextlib import closing
from dataclasses import dataclass
from pathlib import PurePosixPath

from seedswarm.core.errors import UserError
from seedswarm.objectives.programs.model_files import ModelFiles
from seedswarm.objectives.programs.private_folder import PrivateFolder
from seedswarm.objectives.programs.shared_files import SharedFiles
from seedswarm.objectives.programs.surroundings import Surroundings

# A loss that differs from try to try is told from a missing file by so many repeats.
REPEATS = 3
# From so many files of one folder on, the message names the folder.
WHOLE_FOLDER = 3
# So many of the listed files that the program rewrites are left out in turn, at one evaluation each.
MOST_SUSPECTED_OUTPUTS = 4

Evaluate = Callable[[PrivateFolder], float | None]
"""Runs the program in a folder, which it leaves as it is afterwards. Returns the loss, or None for a failure."""


@dataclass(frozen=True)
class _Trial:
    """What the program did among some files."""

    loss: float | None
    read: set[str]
    """The unlisted files that it read, and left as they were."""
    written: set[str]
    """The unlisted files that it made or changed."""
    rewritten: set[str]
    """The files that were listed without being named, and that it wrote anew and read."""


class Preflight:
    def __init__(self, model: ModelFiles, evaluate: Evaluate) -> None:
        self._model, self._evaluate, self._around = model, evaluate, Surroundings(model)
        self._everything = self._around.files.keys() | self._around.folders
        self._unnamed = {name for name, file in model.copied.items() if file.content and not file.is_script}
        self._unnamed -= {os.path.normpath(entry).replace("\\", "/") for entry in model.entries}

    def check(self) -> None:
        """Raise UserError, with what to change, if the program is not safe to run as it is listed."""
        around = self._around
        if not (self._everything or around.paths or around.far or self._unnamed):
            return
        outside = SharedFiles({self._model.folder, *around.paths, *around.far.values()})
        among_all = self._try(self._everything)
        outside.after_first()
        alone = self._try(())
        if shared := outside.after_second():
            raise UserError(
                f"the program writes and reads {_listed(list(map(str, shared)))}, outside its private folder, "
                "where workers would overwrite each other's values; have it use relative paths"
            )
        needed = self._needed(among_all, alone)
        named = (around.mentioned - alone.written - among_all.written) - needed
        named |= {name for name, path in around.far.items() if not outside.was_written(path)}
        if needed or named:
            raise UserError(self._advice(self._entries(needed), self._entries(needed | named)))
        if outputs := self._old_outputs(alone):
            raise UserError(
                f"the program makes {_listed(outputs)} by itself, so that looks like output of an earlier run. If "
                "the model fails, its loss could be taken from there. Delete it or, if it is an input, add its own "
                "name to `files`"
            )

    def _advice(self, needed: list[str], entries: list[str]) -> str:
        named = [entry for entry in entries if entry not in needed]
        claims = [f"needs {_listed(needed)}" if needed else "", f"names {_listed(named)}" if named else ""]
        return (
            f"the program {' and '.join(filter(None, claims))}, but an evaluation sees only the files that are listed. "
            "Move away what is no input, or else put this line in [objective]: "
            f"files = {json.dumps([*self._model.entries, *entries], ensure_ascii=False)}"
        )

    def _try(self, neighbours: Collection[str], without: str = "") -> _Trial:
        model, around = self._model, self._around
        present = {name: around.files[name] for name in neighbours if name in around.files}
        listed = {name: file for name, file in model.copied.items() if name != without}
        folders = model.folders | around.folders.intersection(neighbours)
        with closing(PrivateFolder(listed | present, folders, model.folder)) as folder:
            loss = self._evaluate(folder)
            absent = around.files.keys() - present.keys()
            made = {name for name in absent if os.path.lexists(folder.path / name)}
            changed = set(filter(folder.is_changed, present))
            read = set(filter(folder.was_read, present.keys() - changed))
            unnamed = self._unnamed - {without}
            rewritten = {name for name in unnamed if folder.is_changed(name) and folder.was_read(name)}
            return _Trial(loss, read, made | changed, rewritten)

    def _needed(self, among_all: _Trial, alone: _Trial) -> set[str]:
        """The unlisted files that the program reads, and any others without which its loss is not the same."""
        in_series = self._around.series(among_all.read - self._around.mentioned)
        read = among_all.read | (in_series - among_all.written)
        if among_all.loss is None or (loss := self._try(read).loss if read else alone.loss) == among_all.loss:
            return read
        repeats = self._try(self._everything).loss == among_all.loss

        def is_enough(names: list[str]) -> bool:
            """A loss that does not repeat can only show whether the program fails."""
            found = self._try(read.union(names)).loss
            return found == among_all.loss if repeats else found is not None

        if not repeats and loss is not None:
            return read
        more = _fewest(sorted(self._everything - read), is_enough)
        for name in more:
            # An old output may stand for its folder, which is all that the program needs.
            swapped = [other.rpartition("/")[0] if other == name else other for other in more]
            if name.rpartition("/")[0] in self._around.folders and is_enough(swapped):
                more = swapped
        is_certain = all(is_enough(more) and not is_enough([]) for _ in range(REPEATS))
        return read.union(more) if is_certain else read

    def _old_outputs(self, alone: _Trial) -> list[str]:
        suspects = sorted(alone.rewritten)[:MOST_SUSPECTED_OUTPUTS] if alone.loss is not None else []
        return [name for name in suspects if self._try((), without=name).loss == alone.loss]

    def _entries(self, needed: set[str]) -> list[str]:
        around = self._around
        counts = Counter(str(PurePosixPath(name).parent) for name in needed if name in around.files)
        whole = {folder for folder, count in counts.items() if count >= WHOLE_FOLDER}
        folders = {f"{name}/" for name in (whole | needed) & around.folders}
        return sorted(
            entry
            for entry in folders | (needed - around.folders)
            # A listed folder leaves its hidden files out.
            if entry.rpartition("/")[2].startswith(".")
            or not any(entry != folder and entry.startswith(folder) for folder in folders)
        )


def _fewest(names: list[str], is_enough: Callable[[list[str]], bool]) -> list[str]:
    """Cut down names that are enough together, by halves. Earlier ones are preferred, so a folder to its files."""
    if len(names) < 2:
        return names
    first, second = names[: len(names) // 2], names[len(names) // 2 :]
    for half in (first, second):
        if is_enough(half):
            return _fewest(half, is_enough)
    second = _fewest(second, lambda some: is_enough(first + some))
    return _fewest(first, lambda some: is_enough(some + second)) + second


def _listed(names: list[str]) -> str:
    return ", ".join(names[:5]) + (f" and {len(names) - 5:,} more" if names[5:] else "")
