"""The modules of one user's file, and their names in `sys.modules`.

A module has its own name where that is free, so that pickles and libraries find it as they would in a script. Where an
installed package or later code has the name, it is `seedswarm.objectives.user.NAME`.
"""

from __future__ import annotations

import importlib.util
import linecache
import sys
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from pathlib import Path
from types import FunctionType, ModuleType
from typing import Any, NoReturn

PREFIX = "seedswarm.objectives.user."
# This and a number end the names of code that has stepped aside.
MARK = "~"


@dataclass(eq=False)
class Namespace:
    main: Path
    sources: Mapping[Path, bytes]
    absent: frozenset[str]
    """The modules that the code imports, and of which no source lay beside it."""
    names: dict[str, str] = field(default_factory=dict)
    """For each top-level module beside the file, its name in `sys.modules`."""
    suffix: str = ""
    """What ends each name, once it has stepped aside."""

    @property
    def folder(self) -> Path:
        return self.main.parent

    @property
    def main_name(self) -> str:
        return self.renamed(self.main.stem.replace(".", "_"))

    def renamed(self, top: str) -> str:
        return PREFIX + top + self.suffix

    def spec(self, top: str, name: str) -> ModuleSpec | None:
        """How to load a top-level module beside the file as `name`."""
        return self.spec_in([str(self.folder)], top, name)

    def main_spec(self) -> ModuleSpec:
        return self._source_spec(self.main_name, self.main)

    def spec_in(self, folders: Sequence[str], stem: str, name: str) -> ModuleSpec | None:
        """How to load a module of some folders as `name`: from its digested source, or else from the disk."""
        for folder in map(Path, folders):
            for file in (folder / stem / "__init__.py", folder / f"{stem}.py"):
                if file in self.sources:
                    return self._source_spec(name, file)
            if any(folder / stem in file.parents for file in self.sources):
                return _folder_spec(name, [str(folder / stem)])
        if not (found := PathFinder.find_spec(stem, list(folders))):
            return None
        if not found.origin:
            return _folder_spec(name, [str(Path(folder, stem)) for folder in folders])
        if not isinstance(found.loader, SourceFileLoader):
            return importlib.util.spec_from_file_location(name, found.origin)
        if any(self._has_looked_for(Path(folder), stem) for folder in folders):
            raise ModuleNotFoundError(f"No module named {name!r} was there when the code was read", name=name)
        return self._source_spec(name, Path(found.origin))

    def _has_looked_for(self, folder: Path, stem: str) -> bool:
        if folder == self.folder:
            return stem in self.absent
        # A digest does not follow a link to a folder.
        return any(file.parent == folder for file in self.sources) and not (folder / stem).is_symlink()

    def _source_spec(self, name: str, file: Path) -> ModuleSpec:
        spec = importlib.util.spec_from_file_location(name, file, loader=Loader(name, file, self))
        assert spec is not None
        return spec

    def step_aside(self, number: int) -> None:
        """Leave all names to later code. The modules stay loaded, and what they define can still be pickled."""
        main_name, old = self.main_name, self.names
        self.suffix = f"{MARK}{number}"
        self.names = {top: self.renamed(top) for top in old}
        tops = {main_name: self.main_name} | {old[top]: self.names[top] for top in old}
        moved = {name: tops[top] + name[len(top) :] for top in tops for name in loaded_under(top)}
        for name, new in moved.items():
            module = sys.modules[new] = sys.modules.pop(name)
            if getattr(module, "__name__", "") == name:
                _rename_module(module, new, moved)


class Loader(SourceFileLoader):
    """Runs a file's digested source, whatever the disk and `__pycache__` now hold."""

    def __init__(self, name: str, file: Path, namespace: Namespace) -> None:
        super().__init__(name, str(file))
        self.namespace = namespace

    def get_data(self, path: str) -> bytes:
        return self.namespace.sources.get(Path(path)) or super().get_data(path)

    def path_stats(self, path: str) -> NoReturn:
        raise OSError("bytecode is neither read nor written")

    def create_module(self, spec: ModuleSpec) -> ModuleType:
        # Tracebacks and `inspect` read this. Without a time, they do not compare it with the disk.
        with suppress(SyntaxError, ValueError):
            text = importlib.util.decode_source(self.get_data(self.path))
            lines = [f"{line}\n" for line in text.removesuffix("\n").split("\n")]
            linecache.cache[self.path] = (len(text), None, lines, self.path)
        module = ModuleType(spec.name)
        if f"{spec.parent}." == PREFIX:
            # A relative import is an error here, as in any top-level module.
            module.__package__ = ""
        return module


def loaded_under(top: str) -> list[str]:
    """The names in `sys.modules` of a module and of its submodules."""
    return [name for name in list(sys.modules) if name == top or name.startswith(f"{top}.")]


def _folder_spec(name: str, folders: list[str]) -> ModuleSpec:
    spec = ModuleSpec(name, None, is_package=True)
    spec.submodule_search_locations = folders
    return spec


def _rename_module(module: ModuleType, name: str, moved: Mapping[str, str]) -> None:
    module.__name__, module.__package__ = name, moved.get(module.__package__ or "", "")
    if module.__spec__:
        module.__spec__.name = name
    if isinstance(module.__loader__, Loader):
        module.__loader__.name = name
    seen: set[int] = set()
    waiting: list[Any] = list(vars(module).values())
    while waiting:
        value = waiting.pop()
        # A module may hold any object, and some raise when they are looked at.
        with suppress(Exception):
            is_defined = isinstance(value, type | FunctionType) or hasattr(value, "__wrapped__")
            if is_defined and id(value) not in seen and value.__module__ in moved:
                seen.add(id(value))
                value.__module__ = moved[value.__module__]
                waiting += [*vars(value).values(), getattr(value, "__wrapped__", None)]
