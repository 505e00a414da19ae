"""Gives each evaluation a new folder, with untouched copies of the model's files and nothing else."""

from __future__ import annotations

import os
import shutil
from collections.abc import Collection, Mapping
from contextlib import suppress
from pathlib import Path

from seedswarm.core.errors import UserError
from seedswarm.objectives.programs.model_files import ModelFile, depth_of, stamp_of
from seedswarm.util import scratch
from seedswarm.util.files import digest_path

# A copy's time of last access. It is so long ago that a system which updates such times only rarely still does.
_NEVER_READ_NS = 10**18


class PrivateFolder:
    """One folder after another, for one worker's evaluations.

    A copy that an evaluation has not changed is moved on to the next folder, so a large input is copied only once.
    """

    def __init__(self, files: Mapping[str, ModelFile], folders: Collection[str], origin: Path) -> None:
        """`origin` is the folder that the names start from."""
        self._files = files
        depth = max(map(depth_of, (*files, *folders)), default=0)
        # Names that begin with `..` must stay inside.
        self._inner = Path("work", *origin.parts[max(1, len(origin.parts) - depth) :])
        self._folders = sorted({".", *folders, *(name.rpartition("/")[0] or "." for name in files)})
        self._scratch: scratch.Folder | None = None
        self._count = 0
        self._given: dict[str, os.stat_result] = {}
        """Each copy as the program was given it."""
        self._is_ready = False

    @property
    def path(self) -> Path:
        """The folder in which the program starts."""
        return self.root / self._inner

    @property
    def temporary(self) -> Path:
        """A folder for the program's own temporary files, which goes with the other."""
        return self.root / "tmp"

    @property
    def root(self) -> Path:
        """The folder that holds both of those."""
        self._scratch = self._scratch or scratch.Folder()
        return self._scratch.path / str(self._count)

    def take(self) -> Path:
        """Return a folder that no program has used. Raises OSError, or UserError if a file has been edited."""
        if not self._is_ready:
            self._renew()
        self._is_ready = False
        return self.path

    def clear(self) -> None:
        """Remove all that the program has left, by making the next folder. If that fails, `take` says why."""
        with suppress(OSError, UserError):
            self._renew()

    def close(self) -> None:
        if self._scratch:
            self._scratch.close()
        self._scratch, self._is_ready = None, False

    def is_changed(self, name: str) -> bool:
        """Whether the program has written to, replaced or removed a copy."""
        return self._is_changed(f"{self.path}/{name}", name)

    def was_read(self, name: str) -> bool:
        """Whether the program has read a copy, or put a new file in its place. Some file systems never say so."""
        with suppress(OSError):
            return (self.path / name).stat().st_atime_ns != self._given[name].st_atime_ns
        return False

    def _is_changed(self, copy: str, name: str) -> bool:
        try:
            return name not in self._given or stamp_of(os.lstat(copy)) != stamp_of(self._given[name])
        except OSError:
            return True

    def _renew(self) -> None:
        used, before = self.root, self.path
        self._count += 1
        try:
            self.temporary.mkdir(parents=True)
            folder = self.path
            for name in self._folders:
                (folder / name).mkdir(parents=True, exist_ok=True)
            for name, file in self._files.items():
                if not self._move(f"{before}/{name}", copy := f"{folder}/{name}", name):
                    _copy(file, Path(copy))
                self._given[name] = os.lstat(copy)
        finally:
            scratch.remove(used)
        self._is_ready = True

    def _move(self, earlier: str, copy: str, name: str) -> bool:
        """Move an earlier copy here, if it is untouched and the program has left its folder open."""
        if not self._is_changed(earlier, name):
            with suppress(OSError):
                os.rename(earlier, copy)  # noqa: PTH104
                return True
        return False


def _copy(file: ModelFile, copy: Path) -> None:
    if file.content is not None:
        copy.write_bytes(file.content)
    else:
        shutil.copyfile(file.path, copy)
        if stamp_of(file.path.stat()) != stamp_of(file.stat) and digest_path(copy) != file.digest:
            raise UserError(
                f"{file.path.name} has changed since this worker began; put it back, or amend the run"
            )
    copy.chmod(0o700 if file.stat.st_mode & 0o111 else 0o600)
    # With the original's time, any write shows, however soon it comes. `make` and its like need that time too.
    os.utime(copy, ns=(_NEVER_READ_NS, file.stat.st_mtime_ns))
