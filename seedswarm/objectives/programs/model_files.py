"""The one list of a program's files: what is digested, what a kit holds, and what an evaluation sees."""

from __future__ import annotations

import codecs
import hashlib
import os
import shlex
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from seedswarm.core.errors import UserError
from seedswarm.core.limits import MAX_KIT_FILES
from seedswarm.objectives.code import Code, read_source, without_comments
from seedswarm.objectives.compare import COMPILED_FILES, MODEL_FILES
from seedswarm.objectives.local import Named
from seedswarm.objectives.programs.command_line import CommandLine, possible_paths, split
from seedswarm.util.files import contents, digest_path, reading, tidy
from seedswarm.util.folders import is_own

# Files up to this size are held in memory, out of the reach of an edit,
SMALL_BYTES = 1 << 20
# and up to this much in all.
HELD_BYTES = 32 << 20
# With more files, a fingerprint for each would not fit in a profile, and a difference is not traced to its file.
MOST_FINGERPRINTS = 1000
# A compiled file's fingerprint begins with so many digits for the kind of machine that it runs on.
SYSTEM_DIGITS = 8
# How ELF, Mach-O and Windows programs begin.
_COMPILED = b"\x7fELF", b"\xcf\xfa\xed\xfe", b"\xca\xfe\xba\xbe\0\0\0", b"MZ\x90\0", b"MZx\0"


def stamp_of(found: os.stat_result) -> tuple[int, ...]:
    """What changes whenever a file is written to, replaced or given other rights."""
    return found.st_ino, found.st_size, found.st_mtime_ns, found.st_ctime_ns, found.st_mode


@dataclass(frozen=True)
class ModelFile:
    """One file, as it was when it was listed."""

    path: Path
    stat: os.stat_result
    content: bytes | None
    """What a copy holds. None if that is too much to keep in memory."""
    digest: str = ""
    fingerprint: str = ""
    """A short digest, which comments and spacing in Python do not change."""
    is_script: bool = False
    is_compiled: bool = False

    @classmethod
    def read(cls, path: Path, may_hold: bool, is_text: bool) -> ModelFile:
        with reading(path), path.open("rb") as file:
            stat, head = os.fstat(file.fileno()), file.read(SMALL_BYTES + 1)
            is_small, is_plain = len(head) <= SMALL_BYTES, b"\0" not in head
            unmarked = head.removeprefix(codecs.BOM_UTF8)
            is_shell = is_small and is_plain and (path.suffix == ".sh" or unmarked.startswith(b"#!"))
            if is_script := is_shell or (is_small and is_plain and (is_text or path.suffix == ".py")):
                text = read_source(path)
                digest = fingerprint = hashlib.sha256(text).hexdigest()
                if path.suffix == ".py":
                    fingerprint = hashlib.sha256(without_comments(text)).hexdigest()
            else:
                digest = fingerprint = hashlib.sha256(head).hexdigest() if is_small else digest_path(path)
        # A shell takes the byte-order mark and the carriage returns of Windows for parts of the script.
        content = unmarked.replace(b"\r\n", b"\n") if is_shell else head if is_small and may_hold else None
        if is_compiled := head.startswith(_COMPILED):
            # These bytes tell the system and the processor.
            fingerprint = hashlib.sha256(head[:8] + head[18:20]).hexdigest()[:SYSTEM_DIGITS] + fingerprint
        return cls(path, stat, content, digest, fingerprint[:32], is_script, is_compiled)


class ModelFiles:
    """The files that `files` lists and the command line names, with the Python modules beside them that they import.

    A name is a path from the folder in which the program starts, with forward slashes.
    """

    def __init__(self, line: CommandLine, files: Named | None = None, source: Named | None = None) -> None:
        listed = files or source
        self.line, self.folder = line, tidy(listed.folder if listed else line.named.kit or line.named.folder)
        self.entries = split(files.text, "files") if files else []
        """The words of `files`."""
        self.copied: dict[str, ModelFile] = {}
        """The files of which an evaluation gets copies."""
        self.folders: set[str] = set()
        """The listed folders and those within them, which may be empty."""
        self.elsewhere: dict[str, ModelFile] = {}
        """The files that the program finds by an absolute path, under their base names. They stay where they are."""
        self._held = 0
        if source:
            self._add_entry(source, "source")
        for entry in self.entries:
            self._add_entry(Named(entry.replace("\\", "/"), self.folder), "files")
        self._add_named()
        self._own_program: dict[str, ModelFile] = {}
        if line.is_wasi:
            self._add_module()
        else:
            self._own_program = self._add_executable()

    @property
    def module(self) -> ModelFile:
        """The file of a WebAssembly program."""
        path = tidy(self.line.executable)
        for file in (*self.copied.values(), *self.elsewhere.values()):
            if file.path == path:
                return file
        raise UserError(f"objective.program: {path} has the name of another file in `files`; use that one")

    def words(self, folder: Path) -> list[str]:
        """The command line for a copy of the files in `folder`."""
        assert not self.line.is_wasi
        copies = {str(file.path): str(folder / name) for name, file in self.copied.items()}
        own = str(tidy(self.line.executable))
        first = str(self.line.executable) if self.line.is_installed else copies.get(own, own)
        return [first, *(copies.get(word, word) for word in self.line.arguments)]

    def digests(self) -> dict[str, str]:
        return {part: _digest(files) for part, files in self._parts().items()}

    def fingerprints(self) -> dict[str, dict[str, str]]:
        """For each digest, a fingerprint of each of its files."""
        return {
            _digest(files): {name: file.fingerprint for name, file in files.items()}
            for files in self._parts().values()
            if len(files) <= MOST_FINGERPRINTS
        }

    def other_builds(self, theirs: Mapping[str, str]) -> list[str]:
        """The compiled files that differ from those with `theirs` fingerprints, although made for the same system."""
        return [
            name
            for name, file in self.copied.items()
            if file.is_compiled
            and name in theirs
            and file.fingerprint != theirs[name]
            and file.fingerprint[:SYSTEM_DIGITS] == theirs[name][:SYSTEM_DIGITS]
        ]

    def _parts(self) -> dict[str, dict[str, ModelFile]]:
        files = self.elsewhere | self.copied
        compiled = {name: file for name, file in files.items() if file.is_compiled} | self._own_program
        shared = {name: file for name, file in files.items() if not file.is_compiled}
        return {MODEL_FILES: shared} | ({COMPILED_FILES: compiled} if compiled else {})

    def _add_entry(self, entry: Named, key: str) -> None:
        path, folder = tidy(entry.path()), tidy(entry.folder)
        if not os.path.exists(path):  # noqa: PTH110
            hint = "; patterns are not expanded, so list the folder" if set("*?") & set(entry.text) else ""
            raise UserError(f"objective.{key}: {path} does not exist{hint}")
        if folder.is_relative_to(path):
            raise UserError(
                f"objective.{key}: {entry.text!r} holds the run file, and all else that is saved beside it; list the "
                "program's own files and folders, or leave `files` out to be told which those are"
            )
        is_elsewhere = not path.is_relative_to(folder) and entry.text.startswith((path.anchor, "/", "~/"))
        base, into = (path.parent, self.elsewhere) if is_elsewhere else (folder, self.copied)
        if path.is_dir():
            self._add_folder(path, base, into)
        else:
            self._add_with_imports(path, base, into, is_text=key == "source")

    def _add_named(self) -> None:
        """Add the files that the arguments name by a relative path."""
        for word in possible_paths(shlex.join(self.line.arguments)):
            for folder in (self.line.named.folder, self.folder):
                # Unlike Path's, this takes a word that is too long for a name.
                if not Path(word).anchor and os.path.isfile(folder / word):  # noqa: PTH113
                    self._add_with_imports(tidy(folder / word), tidy(folder), self.copied)
                    break

    def _add_executable(self) -> dict[str, ModelFile]:
        """Add the program itself, unless it is installed. One that lies elsewhere is returned instead."""
        path, folder = tidy(self.line.executable), tidy(self.line.named.folder)
        if self.line.is_installed:
            return {}
        if path.is_relative_to(folder) or split(self.line.named.text)[0].startswith(".."):
            self._add_with_imports(path, folder, self.copied)
            return {}
        return {path.name: ModelFile.read(path, may_hold=False, is_text=False)}

    def _add_module(self) -> None:
        """Add a WebAssembly program. Unlike a compiled one it is the same on every machine, wherever it lies."""
        path = tidy(self.line.executable)
        folders = self.folder, tidy(self.line.named.folder)
        if base := next(filter(path.is_relative_to, folders), None):
            self._add(path, base, self.copied)
        else:
            self._add(path, path.parent, self.elsewhere)

    def _add_folder(self, path: Path, base: Path, into: dict[str, ModelFile]) -> None:
        if is_own(path):
            raise UserError(f"objective.files: {path} is a seedswarm folder, with a secret key; move it out")
        if into is self.copied:
            self.folders.add(name_of(path, base))
        with reading(path):
            children = contents(path)
        for child in children:
            if child.is_dir():
                self._add_folder(child, base, into)
            else:
                self._add(child, base, into)

    def _add_with_imports(
        self, path: Path, base: Path, into: dict[str, ModelFile], is_text: bool = False
    ) -> None:
        self._add(path, base, into, is_text)
        if path.suffix == ".py":
            for module in Code.read(path).sources:
                self._add(module, base, into)

    def _add(self, path: Path, base: Path, into: dict[str, ModelFile], is_text: bool = False) -> None:
        if (name := name_of(path, base)) in into:
            return
        if not path.is_file():
            raise UserError(f"objective.files: {path} is a broken link, or no plain file")
        if len(into) >= MAX_KIT_FILES:
            raise UserError(f"objective.files: {path.parent} passes the limit of {MAX_KIT_FILES:,} files")
        file = into[name] = ModelFile.read(path, self._held < HELD_BYTES, is_text)
        self._held += len(file.content or b"")


def name_of(path: Path, folder: Path) -> str:
    return Path(os.path.relpath(path, folder)).as_posix()


def depth_of(name: str) -> int:
    """How many folders above the program's a name begins."""
    return PurePosixPath(name).parts.count("..")


def _digest(files: Mapping[str, ModelFile]) -> str:
    listing = "".join(f"{name}\0{files[name].digest}\0" for name in sorted(files))
    return hashlib.sha256(os.fsencode(listing)).hexdigest()
