"""What was named on this machine: the only source of a file to read, a program to run or a model to load."""

from __future__ import annotations

import re
import shlex
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path

from seedswarm.core.errors import UserError

# In `Local.folders`, that of a kit's files. No key has a space in its name.
KIT_FOLDER = "kit folder"
# The folder into which a kit is unpacked. All that is below one is a stranger's.
_UNPACKED_KIT = re.compile(r"kit-[0-9a-f]{32}")


def kit_of(path: Path) -> Path | None:
    """The unpacked kit that a path is in, if any."""
    return next((folder for folder in path.parents if _UNPACKED_KIT.fullmatch(folder.name)), None)


def file_and_name(use: str) -> tuple[str, str]:
    """The parts of `file.py:Name`. A Windows path has a colon of its own."""
    file, _, name = use.rpartition(":")
    return file, name


def is_file(use: str) -> bool:
    path, name = file_and_name(use)
    return path.endswith(".py") and name.isidentifier()


@dataclass(frozen=True)
class Named:
    """The value of a local key as it was typed, and the folder that a relative path in it starts from."""

    text: str
    folder: Path
    kit: Path | None = None
    """The folder of the kit's files, if the value was typed beside a kit. A command line may name those."""

    def path(self) -> Path:
        return self.folder / (Path(self.text).expanduser() if self.text.startswith("~/") else self.text)

    def code(self) -> tuple[Path, str]:
        """The file and the name in a value of the form `file.py:name`."""
        file, name = file_and_name(self.text)
        return replace(self, text=file).path(), name


@dataclass(frozen=True)
class Local:
    """The objective file and local keys that were named on this machine. Run and node folders store all of it."""

    objective: str | None = None
    """The objective as `file.py:Name`, with an absolute path."""
    values: dict[str, str] = field(default_factory=dict)
    folders: dict[str, str] = field(default_factory=dict)
    """For each value, the folder in which it was named."""
    owner: bool = False
    """Whether `values` holds every text key of a run file, not just those that turn out to be local."""

    @classmethod
    def of_owner(cls, use: str, keys: Mapping[str, object], folder: Path) -> Local:
        """A list of texts becomes the words of one, as a volunteer gives it with `--set`."""
        values = {key: value for key, value in keys.items() if isinstance(value, str)}
        for key, value in keys.items():
            if isinstance(value, list) and all(isinstance(each, str) for each in value):
                values[key] = shlex.join(value)
        return cls(owner=True).updated(use if is_file(use) else None, values, folder)

    def updated(self, objective: str | None, values: Mapping[str, str], folder: Path = Path()) -> Local:
        """Return a copy that adds what a command line in `folder` names."""
        if objective is not None and not is_file(objective):
            raise UserError(f"--objective {objective} should look like file.py:Name")
        folder = folder.absolute()
        return replace(
            self,
            objective=str(Named(objective, folder).path()) if objective else self.objective,
            values=self.values | dict(values),
            folders=self.folders | dict.fromkeys(values, str(folder)),
        )

    def kits(self) -> set[Path]:
        """The unpacked kits that any of this comes from."""
        paths = [*map(Path, self.folders.values()), *(self.named(key).path() for key in self.values)]
        paths += [Path(self.objective)] if self.objective else []
        return set() if self.owner else {kit for path in paths if (kit := kit_of(path))}

    def named(self, key: str) -> Named:
        kit = self.folders.get(KIT_FOLDER)
        return Named(self.values[key], Path(self.folders[key]), Path(kit) if kit else None)
