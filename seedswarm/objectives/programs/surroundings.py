"""What lies around a program's listed files, and which of that those files name."""

from __future__ import annotations

import os
import re
import sys
from collections import deque
from contextlib import suppress
from pathlib import Path

from seedswarm.objectives.programs.model_files import HELD_BYTES, SMALL_BYTES, ModelFile, ModelFiles, name_of
from seedswarm.util import scratch
from seedswarm.util.files import is_environment
from seedswarm.util.folders import is_own

# The nearest so many files and folders count. A model may lie in a home folder.
MOST_NEIGHBOURS = 5000
# So many folders above the model's count too, if the program seems to look there.
FOLDERS_ABOVE = 2
# Of a neighbour that is too large to copy, this much shows whether it is read.
STUB_BYTES = 4096
_SYSTEM_FOLDERS = "/bin/", "/dev/", "/etc/", "/lib", "/opt/", "/proc/", "/sys/", "/usr/"
# Files below these belong to the machine, and not to the model.
_INSTALLED = *_SYSTEM_FOLDERS, sys.prefix, sys.base_prefix
_DOCUMENT = re.compile(r"(^|/)(readme|licen[cs]e)[^/]*$|\.(md|rst|pdf|docx?)$", re.IGNORECASE)
# Comments of shells, Python and many input decks, and Python's docstrings.
_PROSE = re.compile(r'^\s*[#;].*|\s#\s.*|(?:\A|:\n)\s*"""(?s:.*?)"""', re.MULTILINE)
_PATHS = re.compile(r"[\w.~+/\\$-]+"), re.compile(r'"([^"\n]{1,200})"'), re.compile(r"'([^'\n]{1,200})'")
_GOES_UP = re.compile(r"(?<![.\w])\.\.(?![.\w])|\.parent\.parent|\.parents\b|pardir|dirname.*dirname")


class Surroundings:
    """The unlisted files and folders near a model, by their names from its folder."""

    def __init__(self, model: ModelFiles) -> None:
        self._model = model
        self.files: dict[str, ModelFile] = {}
        self.folders: set[str] = set()
        self.mentioned: set[str] = set()
        """The `files` whose names are in a listed file, or in another of these."""
        self.paths: set[Path] = set()
        """The places outside the model's copy that those files name, whether or not they exist."""
        self.far: dict[str, Path] = {}
        """Those of the `paths` that are unlisted files, and none of the `files`, by their entry for the list."""
        texts = [" ".join(model.line.arguments), *(_text(name, file) for name, file in model.copied.items())]
        goes_up = any(map(_GOES_UP.search, texts)) or any(
            file.is_compiled and b"../" in (file.content or b"../") for file in model.copied.values()
        )
        self._scan([model.folder, *model.folder.parents[:FOLDERS_ABOVE]] if goes_up else [model.folder])
        while texts:
            texts += self._read(texts.pop())

    def series(self, names: set[str]) -> set[str]:
        """The files that differ from these only in their digits, as `case4.dat` does from `case5.dat`."""
        patterns = set(map(_without_digits, names))
        return {name for name in self.files if _without_digits(name) in patterns}

    def _scan(self, starts: list[Path]) -> None:
        model, held, waiting = self._model, 0, deque(starts)
        while waiting:
            for path in _children(waiting.popleft()):
                if len(self.files) + len(self.folders) >= MOST_NEIGHBOURS:
                    return
                name = name_of(path, model.folder)
                with suppress(OSError):
                    if path.is_dir() and path not in starts:
                        waiting.append(path)
                        self.folders |= {name} - model.folders
                    elif name not in model.copied and path.is_file():
                        with path.open("rb") as file:
                            content = file.read(SMALL_BYTES if held < HELD_BYTES else STUB_BYTES)
                        if not (path.suffix == ".toml" and b"objective" in content):
                            self.files[name] = ModelFile(path, path.stat(), content)
                            held += len(content)

    def _read(self, text: str) -> list[str]:
        """Note what a text names, and return the texts of the files that it is the first to name."""
        paths = {path.replace("\\", "/") for pattern in _PATHS for path in pattern.findall(text)}
        for path in paths:
            self._follow(re.sub(r"^\$HOME/", "~/", path))
        # A program may join a path from its parts.
        parts = {part for path in paths for part in path.split("/")}
        if _GOES_UP.search(text):
            parts.add("..")
        listed = {name.rpartition("/")[2] for name in self._model.copied}
        found = {
            name
            for name in self.files.keys() - self.mentioned
            if parts.issuperset(name.split("/"))
            and not _DOCUMENT.search(name)
            and (name in paths or name.rpartition("/")[2] not in listed)
        }
        self.mentioned |= found
        return [_text(name, self.files[name]) for name in found]

    def _follow(self, text: str) -> None:
        model, is_relative = self._model, text.startswith("../")
        if not (is_relative or re.match(r"(~|[A-Za-z]:)?/\w", text)) or text.startswith(_INSTALLED):
            return
        path = Path(os.path.normpath(model.folder / os.path.expanduser(text)))  # noqa: PTH111
        name = name_of(path, model.folder) if is_relative or path.is_relative_to(model.folder) else text
        if not is_relative:
            self.paths.add(path)
        is_listed = any(path == file.path for file in (*model.copied.values(), *model.elsewhere.values()))
        # A program elsewhere is installed there.
        if os.path.isfile(path) and not is_listed and (is_relative or not os.access(path, os.X_OK)):  # noqa: PTH113
            self.far |= {} if is_relative and name in self.files else {name: path}


def _text(name: str, file: ModelFile) -> str:
    """What a program could take file names from, in one of its files."""
    if not file.content or b"\0" in file.content or _DOCUMENT.search(name):
        return ""
    return _PROSE.sub("", file.content.decode(errors="replace"))


def _without_digits(name: str) -> str:
    return re.sub(r"\d+", "0", name)


def _children(folder: Path) -> list[Path]:
    """What a folder holds, apart from hidden folders, environments and seedswarm's own."""
    try:
        return [path for path in sorted(folder.iterdir()) if not _is_passed_over(path)]
    except OSError:
        return []


def _is_passed_over(path: Path) -> bool:
    if not os.path.isdir(path):  # noqa: PTH112
        return path.suffix in (".kit", ".seeds")
    with suppress(OSError):
        if (runs := list(path.iterdir())) and all(map(is_own, runs)):
            return True
    return path.name.startswith((".", "__pycache__", scratch.PREFIX)) or is_environment(path) or is_own(path)
