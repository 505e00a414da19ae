"""Lets Python's import system find the modules of each user's file that this process has run."""

from __future__ import annotations

import importlib
import importlib.util
import sys
from collections.abc import Iterable, Sequence
from contextlib import suppress
from importlib.machinery import ModuleSpec, PathFinder
from pathlib import Path
from types import ModuleType

from seedswarm.objectives.importing import redirecting
from seedswarm.objectives.importing.namespace import MARK, PREFIX, Namespace, loaded_under

# The latest is first.
_namespaces: list[Namespace] = []


def enter(new: Namespace, tops: Iterable[str]) -> Namespace:
    """Make a namespace's `tops` importable. Returns it, or the one that the same code has had so far."""
    for old in _current():
        if (old.main, old.sources) == (new.main, new.sources):
            _install()
            return old
    wanted = {*tops, *new.absent}
    for old in _current():
        if old.main_name == new.main_name or any(top in wanted or _is_beside(new, top) for top in old.names):
            old.step_aside(_namespaces[::-1].index(old))
    for top in wanted - new.absent:
        new.names[top] = new.renamed(top) if top in sys.modules or is_installed(top, new.folder) else top
        for name in loaded_under(new.names[top]):
            del sys.modules[name]
    _namespaces.insert(0, new)
    _install()
    return new


def is_installed(top: str, folder: Path, as_folder: bool = True) -> bool:
    """Whether Python finds a module elsewhere than in `folder`. One without `__init__.py` counts only `as_folder`."""
    for finder in sys.meta_path:
        if finder in (_FIRST, _LAST) or not hasattr(finder, "find_spec"):
            continue
        if spec := finder.find_spec(top, None):
            places = spec.submodule_search_locations or [spec.origin or ""]
            is_elsewhere = any(Path(place).parent.resolve() != folder.resolve() for place in places)
            return is_elsewhere and bool(spec.origin or as_folder)
    return False


def name_for(namespace: Namespace, module: str, importer: str = "") -> str:
    """The name in `sys.modules` of what a namespace's file, the `importer`, means by a module."""
    top, dot, rest = module.partition(".")
    # Code that has stepped aside no longer finds an undigested module by its own name.
    is_lost = namespace.suffix and top not in namespace.names and top not in sys.stdlib_module_names
    if is_lost and _is_beside(namespace, top) and not is_installed(top, namespace.folder):
        namespace.names[top] = namespace.renamed(top)
    name = namespace.names.get(top, top)
    # A file does not mean itself, if a package has its name.
    if (
        name != top
        and importer == str(namespace.folder / f"{top}.py")
        and is_installed(top, namespace.folder)
    ):
        return module
    return name + dot + rest


def _current() -> list[Namespace]:
    return [namespace for namespace in _namespaces if not namespace.suffix]


def _is_beside(namespace: Namespace, top: str) -> bool:
    return PathFinder.find_spec(top, [str(namespace.folder)]) is not None


class _Digested:
    """Finds the modules that a namespace has names for. It comes before `sys.path`, which may hold their folder."""

    def find_spec(self, name: str, path: Sequence[str] | None, target: object = None) -> ModuleSpec | None:
        for namespace in _namespaces if name.startswith(PREFIX) else _current():
            if name == namespace.main_name:
                return namespace.main_spec()
            for top, known in list(namespace.names.items()):
                if name == known:
                    return namespace.spec(top, name)
                if path is not None and name.startswith(f"{known}."):
                    return namespace.spec_in(path, name.rpartition(".")[2], name)
        return ModuleSpec(name, _Alias()) if name.startswith(PREFIX) else None  # type: ignore[arg-type]


class _Undigested:
    """Finds what else lies beside a file, if nothing installed has its name: a compiled module, or one in a pickle."""

    def find_spec(self, name: str, path: Sequence[str] | None, target: object = None) -> ModuleSpec | None:
        for namespace in _current() if path is None else ():
            with suppress(ModuleNotFoundError):
                if spec := namespace.spec(name, name):
                    namespace.names[name] = name
                    return spec
        return None


class _Alias:
    """Loads a module by its own name, for a pickle or numba's cache from a process in which it was renamed."""

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        top, dot, rest = module.__name__.removeprefix(PREFIX).partition(".")
        sys.modules[module.__name__] = importlib.import_module(top.partition(MARK)[0] + dot + rest)


class _Inheritance(str):
    """An entry of `sys.path` that gives the namespaces to a spawned process, to which that list is sent as a pickle."""

    def __reduce__(self) -> tuple[object, ...]:
        return _inherit, (_namespaces,)


def _inherit(namespaces: list[Namespace]) -> _Inheritance:
    if not _namespaces:
        _namespaces.extend(namespaces)
        _install()
    return _INHERITANCE


_FIRST, _LAST = _Digested(), _Undigested()
# It names no folder, so nothing is imported from it.
_INHERITANCE = _Inheritance(__file__)


def install_finders() -> None:
    if _FIRST not in sys.meta_path:
        sys.meta_path.insert(0, _FIRST)
    if _LAST not in sys.meta_path:
        sys.meta_path.append(_LAST)


def _install() -> None:
    install_finders()
    if _INHERITANCE not in sys.path:
        sys.path.append(_INHERITANCE)
    if any(top != name for namespace in _namespaces for top, name in namespace.names.items()):
        redirecting.install(name_for)
