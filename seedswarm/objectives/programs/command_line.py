"""Reads a `program`'s command line: its words, and the file that it starts."""

from __future__ import annotations

import hashlib
import json
import os
import re
import shlex
import shutil
import sys
from dataclasses import dataclass
from pathlib import Path

from seedswarm.core.errors import UserError
from seedswarm.objectives.compare import ARGUMENTS
from seedswarm.objectives.local import Named
from seedswarm.util.files import is_environment

# The folders of a path that is absolute, or counts from here or from home. Any other slash may be a division.
_FOLDERS = re.compile(r"(?:^|(?<==))(?:[A-Za-z]:|~|\.\.?)?[/\\](?:[^/\\]*[/\\])*")


def split(text: str, key: str = "program") -> list[str]:
    """Split a command line into words, which quotes may group. A backslash is plain text, for Windows paths."""
    words = shlex.shlex(text, posix=True)
    words.whitespace_split, words.escape, words.commenters = True, "", ""
    try:
        return list(words)
    except ValueError:
        raise UserError(f"{key} = {text!r:.200} has a quote that is never closed") from None


def is_wasi(text: str) -> bool:
    """Whether a `program` runs under WASI, and so never natively. Its first word alone decides, by its suffix."""
    try:
        words = split(text)
    except UserError:
        return False
    return bool(words) and words[0].lower().endswith(".wasm")


def possible_paths(value: str) -> list[str]:
    """Each part of a value that could be a path: all of it, and the words of a command line."""
    return [value, *re.findall(r"""(?<=")[^"]+(?=")|(?<=')[^']+(?=')|[^\s"'=]+""", value)]


@dataclass(frozen=True)
class CommandLine:
    """A program's file and its arguments."""

    named: Named
    executable: Path
    arguments: list[str]
    is_on_path: bool
    is_in_environment: bool
    """Whether it is named by its path in an environment, as in `.venv/bin/python`."""

    @property
    def is_installed(self) -> bool:
        """Whether the executable belongs to this machine, as `python3` does, and not to the model."""
        return self.is_on_path or self.is_in_environment

    @property
    def is_wasi(self) -> bool:
        return is_wasi(self.named.text)

    def digests(self) -> dict[str, str]:
        """That of its arguments, if it has any. Folders do not count, since files may move."""
        words = [_FOLDERS.sub("", word) for word in self.arguments]
        return {ARGUMENTS: hashlib.sha256(json.dumps(words).encode()).hexdigest()} if words else {}

    @classmethod
    def read(cls, line: Named) -> CommandLine:
        if not (words := split(line.text)):
            raise UserError("program is empty; give a command line")
        first, here = words[0], Named(words[0], line.folder).path()
        if is_wasi(line.text):
            return cls(line, _module(line, first), words[1:], is_on_path=False, is_in_environment=False)
        bare = Path(first).name == first
        if found := shutil.which(first) if bare else _executable(here):
            path = Path(found).absolute()
            on_path = Path(first).is_absolute() and str(path.parent) in os.get_exec_path()
            in_environment = not bare and is_environment(path.parent.parent)
            return cls(line, path, words[1:], bare or on_path, in_environment)
        if not bare:
            cause = f"{str(here)!r} {'is not executable' if here.exists() else 'does not exist'}"
        elif here.is_file():
            cause = f"{first!r} is not on the PATH; write ./{first} for the file of that name"
        else:
            cause = f"{first!r} is not on the PATH; install it, or give its path"
        raise UserError(f"program = {line.text!r:.200}: {cause}")


def _module(line: Named, word: str) -> Path:
    """The WebAssembly module that a word names. It is never looked for on the PATH."""
    places = [Named(word, folder).path().absolute() for folder in (line.folder, line.kit) if folder]
    if found := next(filter(os.path.isfile, places), None):
        return found
    raise UserError(
        f"program = {line.text!r:.200}: {str(places[0])!r} is no file; build it, or give its path"
    )


def _executable(path: Path) -> str | None:
    """The program at a path. On Windows its suffix says that it is one, and may be left out."""
    if sys.platform != "win32":
        return shutil.which(path)
    suffixes = os.environ.get("PATHEXT", ".exe").lower().split(";")
    endings = [""] if path.suffix.lower() in suffixes else filter(None, suffixes)
    return next(filter(os.path.isfile, (f"{path}{ending}" for ending in endings)), None)
