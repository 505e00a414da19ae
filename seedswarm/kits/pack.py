"""Finds all that a run's objective needs, and writes it into a kit."""

from __future__ import annotations

import os
import shutil
import stat
import zipfile
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path

from seedswarm.core.errors import UserError
from seedswarm.core.limits import MAX_KIT_FILES
from seedswarm.kits.manifest import (
    FILES,
    MANIFEST,
    MAX_VALUE_CHARACTERS,
    REQUIREMENTS,
    Manifest,
    leaves_folder,
)
from seedswarm.objectives import requirements
from seedswarm.objectives.code import Code
from seedswarm.objectives.local import Named, is_file
from seedswarm.objectives.programs.command_line import possible_paths
from seedswarm.objectives.programs.model_files import ModelFiles
from seedswarm.runs.building import build_unchecked
from seedswarm.runs.runfile import RunFile
from seedswarm.util.files import contents, replacing, tidy
from seedswarm.util.folders import NODE_KEY, OWNER_KEY, RUN_KEY


class Packer:
    """Collects the files that a run's objective needs, and writes them as a kit.

    Files below the run file's folder keep their places. Any other goes into a folder named after its key.
    """

    def __init__(self, run: RunFile, folder: Path, includes: Iterable[Path]) -> None:
        self.files: dict[str, Path] = {}
        self.folders: set[str] = set()
        """A program's listed folders, which it may need even if they are empty."""
        self.left_out: list[str] = []
        """Local keys that volunteers must still give."""
        self._folder, self._run = tidy(folder), run
        # An amendment may have narrowed the bounds past the start.
        problem = self.problem = build_unchecked(run.proposal, run.local, starts_inside=False)
        self._imports: set[str] = set()
        named = run.local.objective
        objective = self._add_code(Named(named, folder), "objective") if named else None
        values = {}
        if isinstance(model := getattr(problem.objective, "model_files", None), ModelFiles):
            keys = [key for key in problem.description.local if key != run.proposal.start]
            values = self._add_program(model, keys)
        for key in sorted(set(problem.description.local).difference(values, self.left_out)):
            value = run.local.named(key)
            if is_file(value.text) and os.path.isfile(value.code()[0]):  # noqa: PTH113
                values[key] = self._add_code(value, key)
            elif key not in getattr(problem.objective, "named", ()) or os.path.exists(value.path()):  # noqa: PTH110
                place = self._add(value.path(), key)
                # `./sim` and `sim` are different programs.
                values[key] = value.text if Path(value.text) == Path(place) else place
            elif any(map(leaves_folder, possible_paths(value.text))):
                self.left_out.append(key)
            else:
                values[key] = self._add_words(value, key)
        for path in includes:
            if not path.exists() or not tidy(path).is_relative_to(self._folder):
                raise UserError(f"--include {path} is no file or folder below {self._folder}")
            self._add(path, "")
        self._packages = requirements.providing(self._imports)
        imports, self.requirements = sorted(self._packages), self._requirements()
        self.manifest = Manifest(use=run.proposal.use, objective=objective, values=values, imports=imports)

    def write(self, output: Path, check: Callable[[Path], None] = lambda draft: None) -> None:
        """Write the kit, unless `check` raises for a draft of it. The same files give the same bytes."""
        files = {name: path for name, path in sorted(self.files.items()) if path != tidy(output)}
        try:
            with replacing(output) as file:
                with zipfile.ZipFile(file, "w") as archive:
                    archive.writestr(undated(MANIFEST), self.manifest.model_dump_json(indent=2))
                    archive.writestr(undated(REQUIREMENTS), self.requirements)
                    for name in sorted(self.folders):
                        archive.mkdir(f"{FILES}/{name}")
                    for name, path in files.items():
                        entry = undated(f"{FILES}/{name}", (found := path.stat()).st_mode)
                        entry.file_size = found.st_size
                        with path.open("rb") as source, archive.open(entry, "w") as copy:
                            shutil.copyfileobj(source, copy)
                file.flush()
                check(Path(file.name))
        except OSError as error:
            raise UserError(f"cannot pack {error.filename or output}: {error.strerror}") from None

    def _requirements(self) -> bytes:
        """The kit's requirements: the owner's own file, or else the versions that are installed here."""
        with suppress(FileNotFoundError):
            return (self._folder / REQUIREMENTS).read_bytes()
        lines = {*requirements.of_objective(self._run.proposal, self._run.local), *self._packages.values()}
        return "".join(f"{line}\n" for line in sorted(lines)).encode()

    def _add_program(self, model: ModelFiles, keys: list[str]) -> dict[str, str]:
        """Add a program's files. Returns the values of those `keys` that mean the same in the kit."""
        self.folders = {name for name in model.folders if not leaves_folder(name)}
        for name, file in model.copied.items():
            if not leaves_folder(name):
                self._add(file.path, "")
        values = {key: self._run.local.values[key] for key in keys}
        self.left_out = [key for key, text in values.items() if any(map(leaves_folder, possible_paths(text)))]
        if "program" not in self.left_out and model.line.is_in_environment:
            self.left_out.append("program")
        for key, text in values.items():
            if len(text) > MAX_VALUE_CHARACTERS:
                raise UserError(
                    f"a kit's `{key}` has up to {MAX_VALUE_CHARACTERS:,} characters; list whole folders"
                )
        return {key: text for key, text in values.items() if key not in self.left_out}

    def _add_code(self, value: Named, key: str) -> str:
        file, name = value.code()
        return f"{self._add(file, key)}:{name}"

    def _add_words(self, value: Named, key: str) -> str:
        for word in possible_paths(value.text):
            # Unlike Path's, this takes a word that is too long for a name.
            if os.path.isfile(path := value.folder / word):  # noqa: PTH113
                self._add(path, key)
        return value.text

    def _add(self, path: Path, key: str) -> str:
        """Add a file, with any modules beside it that it imports, or a folder. Returns its place in the kit."""
        path = tidy(path)
        inside = path.is_relative_to(self._folder)
        base, prefix = (self._folder, "") if inside else (path.parent, f"_{key}/")
        files = _files_below(path) if path.is_dir() else [path]
        if path.suffix == ".py":
            code = Code.read(path)
            files, self._imports = list(code.sources), self._imports | code.packages
        for file in files:
            if file.name in (RUN_KEY, NODE_KEY, OWNER_KEY):
                raise UserError(f"{file} is a secret key, and would be in the kit; move it out of {path}")
            self.files[prefix + file.relative_to(base).as_posix()] = file
            if len(self.files) > MAX_KIT_FILES:
                raise UserError(f"{path} takes the kit over its limit of {MAX_KIT_FILES:,} files")
        return prefix + path.relative_to(base).as_posix()


def undated(name: str, mode: int = stat.S_IFREG | 0o644) -> zipfile.ZipInfo:
    """An archive's entry without a date. Unpacking would not restore one."""
    entry = zipfile.ZipInfo(name)
    entry.compress_type, entry.external_attr = zipfile.ZIP_DEFLATED, (mode & 0xFFFF) << 16
    return entry


def _files_below(folder: Path) -> Iterable[Path]:
    """The files below a folder that its digest covers."""
    for child in contents(folder):
        yield from _files_below(child) if child.is_dir() else [child]
