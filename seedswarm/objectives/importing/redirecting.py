"""Sends a user's `import` and `import_module` to their own module, where that has had to take another name.

Until some module has, Python's own functions stay in place. The imports of other code pass through unchanged.
"""

from __future__ import annotations

import builtins
import importlib
import sys
from collections.abc import Callable, Sequence
from functools import cache
from types import ModuleType
from typing import Any

from seedswarm.objectives.importing.namespace import Loader, Namespace
from seedswarm.objectives.importing.scanning import top


@cache
def install(name_for: Callable[[Namespace, str, str], str]) -> None:
    """Wrap both functions, once. `name_for` is given a namespace, a module's name and the file that imports it."""
    plain_import, plain_import_module = builtins.__import__, importlib.import_module

    def meant(name: str, importer: dict[str, Any]) -> str:
        loader = importer.get("__loader__")
        return name_for(loader.namespace, name, loader.path) if isinstance(loader, Loader) else name

    def import_statement(
        name: str,
        globals: Any = None,
        locals: Any = None,
        fromlist: Sequence[str] | None = (),
        level: int = 0,
    ) -> ModuleType:
        importer = globals if isinstance(globals, dict) else sys._getframe(1).f_globals
        # A library's C code passes its caller's globals, and an empty list where a statement has None.
        found = name if level or (globals and fromlist == []) else meant(name, importer)
        try:
            module = plain_import(found, globals, locals, fromlist, level)
        except BaseException as error:
            _drop_own_frame(error)
            raise
        return module if fromlist or found == name else sys.modules[meant(top(name), importer)]

    def import_module(name: str, package: str | None = None) -> ModuleType:
        importer = sys._getframe(1).f_globals
        if name.startswith("."):
            return plain_import_module(name, package and meant(package, importer))
        return plain_import_module(meant(name, importer))

    builtins.__import__, importlib.import_module = import_statement, import_module
    # A user's module that has run may hold the plain function.
    for module in list(sys.modules.values()):
        if type(module) is ModuleType and isinstance(vars(module).get("__loader__"), Loader):
            held = [key for key, value in vars(module).items() if value is plain_import_module]
            vars(module).update(dict.fromkeys(held, import_module))


def _drop_own_frame(error: BaseException) -> None:
    """Leave the importing line as the place of a failed import."""
    if error.__traceback__:
        error.__traceback__ = error.__traceback__.tb_next
