"""Finds the files that a program needs and `files` does not list, before a run can record a loss without them.

A program may not check its errors, and print a wrong loss. So there are three tests, each of which can miss what
another finds. The program is tried once among copies of its neighbours, to see which of them it reads. Its listed
files are searched for their names, since it may read one only at other points. And its loss must be the same without.
"""

from __future__ import annotations

import json
import os
import re
import sys
from collections import Counter, deque
from collections.abc import Callable, Collection, Iterator
from contextlib import closing, suppress
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from seedswarm.errors import UserError
from seedswarm.objectives.programs.command_line import is_environment
from seedswarm.objectives.programs.model_files import HELD_BYTES, SMALL_BYTES, ModelFile, ModelFiles, name_of
from seedswarm.objectives.programs.private_folder import PrivateFolder
from seedswarm.util.folders import is_own

# The nearest so many files and folders are tried. A model may lie in a home folder.
MOST_NEIGHBOURS = 5000
# Of a neighbour that is too large to copy, this much shows whether it is read.
STUB_BYTES = 4096
# A loss that differs from try to try is told from a missing file by so many repeats.
REPEATS = 3
# From so many files of one folder on, the message names the folder.
WHOLE_FOLDER = 3
_SYSTEM_FOLDERS = (
    "/bin/",
    "/dev/",
    "/etc/",
    "/lib",
    "/opt/",
    "/proc/",
    "/sys/",
    "/usr/",
    sys.prefix,
    sys.base_prefix,
)
_COMMENT = re.compile(r"^\s*[#;].*|\s#\s.*", re.MULTILINE)
_PATHS = re.compile(r"[\w.~+/\\-]+"), re.compile(r'"([^"\n]{1,200})"'), re.compile(r"'([^'\n]{1,200})'")

Evaluate = Callable[[PrivateFolder], float | None]
"""Runs the program in a folder, which it leaves as it is afterwards. Returns the loss, or None for a failure."""


@dataclass(frozen=True)
class _Trial:
    """What the program did among some of its neighbours."""

    loss: float | None
    read: set[str]
    written: set[str]


def check(model: ModelFiles, evaluate: Evaluate) -> None:
    """Raise UserError, with the `files` line to write, if the program needs a file that is not listed."""
    if needed := _Search(model, evaluate).needed():
        shown = ", ".join(needed[:5]) + (f" and {len(needed) - 5:,} more" if needed[5:] else "")
        raise UserError(
            f"the program needs {shown}, but an evaluation sees only the files that are listed. Unless that is output "
            "of an earlier run, which you should delete, put this line in [objective]: "
            f"files = {json.dumps([*model.entries, *needed], ensure_ascii=False)}"
        )


class _Search:
    def __init__(self, model: ModelFiles, evaluate: Evaluate) -> None:
        self._model, self._evaluate = model, evaluate
        self._files: dict[str, ModelFile] = {}
        self._folders: set[str] = set()
        self._find_neighbours()

    def needed(self) -> list[str]:
        """The entries to add to `files`."""
        mentioned, far = self._mentioned()
        if not (self._files or self._folders or far):
            return []
        before = {name: (self._model.folder / name).stat().st_mtime_ns for name in far}
        everything = self._files.keys() | self._folders
        among_all, alone = self._try(everything), self._try(())
        needed = among_all.read | self._series(among_all.read - mentioned) | (mentioned - alone.written)
        needed -= among_all.written
        if among_all.loss is not None:
            loss = self._try(needed).loss if needed else alone.loss
            needed |= self._cause(needed, loss, everything - needed) if loss != among_all.loss else set()
        for name, modified in before.items():
            with suppress(OSError):
                needed |= {name} if (self._model.folder / name).stat().st_mtime_ns == modified else set()
        return self._entries(needed)

    def _find_neighbours(self) -> None:
        model, held = self._model, 0
        waiting = deque([model.folder])
        while waiting:
            for path in _children(waiting.popleft()):
                if len(self._files) + len(self._folders) >= MOST_NEIGHBOURS:
                    return
                name = name_of(path, model.folder)
                with suppress(OSError):
                    if path.is_dir():
                        waiting.append(path)
                        self._folders |= {name} - model.folders
                    elif name not in model.copied and path.is_file():
                        with path.open("rb") as file:
                            content = file.read(SMALL_BYTES if held < HELD_BYTES else STUB_BYTES)
                        if not (path.suffix == ".toml" and b"objective" in content):
                            self._files[name], held = (
                                ModelFile(path, path.stat(), content),
                                held + len(content),
                            )

    def _mentioned(self) -> tuple[set[str], set[str]]:
        """The neighbours whose names the listed files hold; and the files further away whose paths they hold."""
        model, found, far = self._model, set[str](), set[str]()
        texts = [" ".join(model.line.arguments).encode(), *(file.content for file in model.copied.values())]
        while texts:
            if not (content := texts.pop()) or b"\0" in content:
                continue
            text = _COMMENT.sub("", content.decode(errors="replace"))
            paths = {path.replace("\\", "/") for pattern in _PATHS for path in pattern.findall(text)}
            # A program may join a path from its parts.
            parts = {part for path in paths for part in path.split("/")}
            for name in self._files.keys() - found:
                if parts.issuperset(name.split("/")):
                    found.add(name)
                    texts.append(self._files[name].content)
            far.update(self._far_files(paths))
        return found, far

    def _far_files(self, paths: set[str]) -> Iterator[str]:
        """The names of the unlisted files outside the model's folder that some paths lead to."""
        model = self._model
        listed = {file.path for file in (*model.copied.values(), *model.elsewhere.values())}
        # After `cd ..`, a plain name may be one of them.
        above = [f"../{path}" for path in paths if not path[0].isdigit()] if ".." in paths else []
        for text in (*paths, *above):
            text = text.removeprefix("/") if text.startswith("/../") else text
            if text.startswith(("../", "/", "~/")) and not text.startswith(_SYSTEM_FOLDERS):
                path = Path(os.path.normpath(model.folder / os.path.expanduser(text)))  # noqa: PTH111
                is_near = text.startswith("../")
                if os.path.isfile(path) and path not in listed and (is_near or not os.access(path, os.X_OK)):  # noqa: PTH113
                    yield (
                        name_of(path, model.folder) if is_near or path.is_relative_to(model.folder) else text
                    )

    def _series(self, names: set[str]) -> set[str]:
        """The neighbours that differ from these only in their digits, as `case4.dat` does from `case5.dat`."""
        patterns = {re.sub(r"\d+", "0", name) for name in names}
        return {name for name in self._files if re.sub(r"\d+", "0", name) in patterns}

    def _try(self, neighbours: Collection[str]) -> _Trial:
        model, present = self._model, {name: self._files[name] for name in neighbours if name in self._files}
        folders = model.folders | self._folders.intersection(neighbours)
        with closing(PrivateFolder(model.copied | present, folders, model.folder)) as folder:
            loss = self._evaluate(folder)
            made = {
                name for name in self._files.keys() - present.keys() if os.path.lexists(folder.path / name)
            }
            return _Trial(
                loss, set(filter(folder.was_read, present)), made | set(filter(folder.is_changed, present))
            )

    def _cause(self, known: set[str], loss: float | None, others: set[str]) -> set[str]:
        """Those of the `others` that change the `loss` which the program has among the `known`. None if chance does."""

        def changes_loss(names: list[str]) -> bool:
            return self._try(known.union(names)).loss != loss

        if changes_loss([]):
            return set()
        # A folder comes before its files, so it is found if it is enough that it exists.
        suspects = sorted(others)
        while len(suspects) > 1:
            halves = suspects[: len(suspects) // 2], suspects[len(suspects) // 2 :]
            if not (half := next(filter(changes_loss, halves), None)):
                break
            suspects = half
        is_certain = all(changes_loss(suspects) and not changes_loss([]) for _ in range(REPEATS))
        return set(suspects) if is_certain else set()

    def _entries(self, needed: set[str]) -> list[str]:
        counts = Counter(str(PurePosixPath(name).parent) for name in needed if name in self._files)
        whole = {folder for folder, count in counts.items() if count >= WHOLE_FOLDER} & self._folders
        folders = {f"{name}/" for name in whole | (needed & self._folders)}
        entries = folders | (needed - self._folders)
        return sorted(
            entry
            for entry in entries
            # A listed folder leaves its hidden files out.
            if "/." in entry or not any(entry != folder and entry.startswith(folder) for folder in folders)
        )


def _children(folder: Path) -> list[Path]:
    """What a folder holds, apart from hidden folders, environments and seedswarm's own."""
    try:
        return [
            path
            for path in sorted(folder.iterdir())
            if path.suffix not in (".kit", ".seeds")
            and not (
                os.path.isdir(path)  # noqa: PTH112
                and (path.name.startswith((".", "__pycache__")) or is_environment(path) or is_own(path))
            )
        ]
    except OSError:
        return []
