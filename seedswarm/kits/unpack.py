"""Unpacks a kit, and checks it against a run. Nothing here runs its code."""

from __future__ import annotations

import hashlib
import importlib.util
import json
import shutil
import zipfile
import zlib
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from seedswarm.core.chain.genesis import Contents, Proposal
from seedswarm.core.errors import UserError
from seedswarm.core.limits import MAX_KIT_FILES, MAX_RUN_FILE_BYTES
from seedswarm.core.wire.profile import Profile
from seedswarm.kits.manifest import FILES, FORMAT, MANIFEST, REQUIREMENTS, Manifest, leaves_folder
from seedswarm.objectives.local import KIT_FOLDER, Local, file_and_name
from seedswarm.objectives.programs.command_line import possible_paths, split
from seedswarm.objectives.surveying import code_differences
from seedswarm.upgrade.objectives import code_digest_as_stored

_DAMAGE = zipfile.BadZipFile, zlib.error, EOFError, KeyError, ValueError, RuntimeError


@dataclass(frozen=True)
class Kit:
    """A kit that has been unpacked into `folder`."""

    folder: Path
    manifest: Manifest
    digest: bytes
    """The SHA-256 of the archive."""

    @classmethod
    def unpack(cls, path: Path, home: Path, url: str = "") -> Kit:
        """Unpack a kit into a folder below `home` that is named after its content. Errors give any `url` it is from."""
        try:
            with path.open("rb") as file, zipfile.ZipFile(file) as archive:
                manifest = _manifest(archive)
                file.seek(0)
                digest = hashlib.file_digest(file, "sha256").digest()
                folder = home.absolute() / f"kit-{digest.hex()[:32]}"
                if not folder.exists():
                    _extract(archive, folder)
        except UserError as error:
            raise UserError(f"the kit {url or path} is refused: {error}") from None
        except OSError as error:
            raise UserError(f"cannot unpack the kit {url or path}: {error.strerror or error}") from None
        except _DAMAGE:
            raise UserError(
                f"{url or path} is damaged, or no kit from `seedswarm pack`; get it again"
            ) from None
        return cls(folder, manifest, digest)

    @property
    def local(self) -> Local:
        if not (self.manifest.objective or self.manifest.values):
            # A kit that names nothing is confined like any other.
            return Local(folders={KIT_FOLDER: str(self.folder / FILES)})
        return Local().updated(self.manifest.objective, self.manifest.values, self.folder / FILES)

    def local_with(self, values: Mapping[str, str]) -> Local:
        """What the kit names, with a volunteer's own `--set` values in place of the kit's."""
        if not values:
            return self.local
        local = self.local.updated(None, values)
        return replace(local, folders=local.folders | {KIT_FOLDER: str(self.folder / FILES)})

    @property
    def requirements(self) -> Path:
        return self.folder / REQUIREMENTS

    def files(self) -> list[str]:
        base = self.folder / FILES
        files = (file for file in base.rglob("*") if file.is_file() and "__pycache__" not in file.parts)
        return sorted(file.relative_to(base).as_posix() for file in files)

    def missing_modules(self) -> list[str]:
        return [name for name in self.manifest.imports if not importlib.util.find_spec(name)]

    def check(self, run: Proposal, profile: Profile | None = None, local: Local | None = None) -> None:
        """Raise UserError unless the kit's objective, code and program's files are the run's.

        `local` is what the node will use, if that is not just the kit. Other data is checked when the objective is
        built, since the objective may say what in it counts.
        """
        if self.manifest.use != run.use:
            raise UserError(
                f"the kit is for the objective {self.manifest.use!r:.80}, and this run uses {run.use!r}"
            )
        if not isinstance(run, Contents):
            return
        local = local or self.local
        # A volunteer's own build may differ. One that comes with the kit was packed before the owner's last.
        digest = partial(code_digest_as_stored, run.description.digests)
        if found := code_differences(run, profile or Profile(), local, digest, local == self.local):
            raise UserError(f"the kit is not this run's, in {found[0]}; ask the owner for a fresh kit")


def _manifest(archive: zipfile.ZipFile) -> Manifest:
    with archive.open(MANIFEST) as file:
        fields = json.loads(file.read(MAX_RUN_FILE_BYTES))
    if isinstance(fields, dict) and fields.get("format") != FORMAT:
        raise UserError(
            f"it has format {fields.get('format')!r:.20}, and this seedswarm reads {FORMAT}; upgrade it"
        )
    manifest = Manifest.read(fields)
    if len(archive.infolist()) > MAX_KIT_FILES + 2:
        raise UserError(f"it holds more than the limit of {MAX_KIT_FILES:,} files")
    named = (
        path
        for value in manifest.values.values()
        for text in _readings(value)
        for path in possible_paths(text)
    )
    for path in (*archive.namelist(), file_and_name(manifest.objective or "")[0], *named):
        if leaves_folder(path):
            raise UserError(f"{path!r:.200} points outside it")
        if path.lower().endswith(".pyc"):
            raise UserError(f"Python would run {path!r:.200} in place of the source that is checked")
    return manifest


def _readings(value: str) -> list[str]:
    """A value, and its words if it is a command line. Quotes in those can hide a path, as in `'.'./secret`."""
    with suppress(UserError):
        return [value, *(word.replace("\\", "/") for word in split(value))]
    return [value]


def _extract(archive: zipfile.ZipFile, folder: Path) -> None:
    """Extract an archive into `folder`, whole or not at all.

    zipfile stops each file at its declared size, and writes a link as a plain file.
    """
    size, free = sum(entry.file_size for entry in archive.infolist()), shutil.disk_usage(folder.parent).free
    if size > free:
        raise UserError(f"it unpacks to {size / 1e9:,.1f} GB, and {free / 1e9:,.1f} GB is free")
    part = folder.with_suffix(".part")
    try:
        (part / FILES).mkdir(parents=True, exist_ok=True)
        for entry in archive.infolist():
            written = Path(archive.extract(entry, part))
            if entry.external_attr >> 16 & 0o100:
                written.chmod(0o755)
        part.rename(folder)
    finally:
        shutil.rmtree(part, ignore_errors=True)
