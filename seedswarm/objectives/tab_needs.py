"""What an objective needs in a browser's tab, found without building it."""

from __future__ import annotations

import ast
import sys
from collections.abc import Iterator
from dataclasses import dataclass

from seedswarm.objectives.code import Code
from seedswarm.objectives.importing import scanning

# Every tab has these packages.
_PRESENT = {"numpy", "pydantic", "typing_extensions", "seedswarm"}
# These are pure Python, so a tab can be sent the owner's own copies, with those that they import.
_SENDABLE = {"gymnasium": ("gymnasium", "cloudpickle", "farama_notifications")}
# What a browser lacks for these parts of the standard library.
_UNUSABLE = {
    **dict.fromkeys(("subprocess", "multiprocessing", "fcntl", "resource"), "processes"),
    **dict.fromkeys(("socket", "http"), "a network"),
    **dict.fromkeys(("tkinter", "curses"), "a display"),
    "concurrent": "threads",
}
# Only the owner's machines call these methods of an objective.
_OWNERS_METHODS = {"report", "export", "export_folder"}


@dataclass(frozen=True)
class TabNeeds:
    lacking: frozenset[str] = frozenset()
    """What a browser cannot give it, in words."""
    sent: frozenset[str] = frozenset()
    """The installed packages that a tab must be sent, or single files of some, as `package/file`."""

    def __or__(self, other: TabNeeds) -> TabNeeds:
        return TabNeeds(self.lacking | other.lacking, self.sent | other.sent)

    @classmethod
    def lacks(cls, *things: str) -> TabNeeds:
        return cls(frozenset(things))

    @classmethod
    def of_modules(cls, *names: str) -> TabNeeds:
        known = sys.stdlib_module_names | _PRESENT | _SENDABLE.keys()
        lacking = {f"the module {name}" for name in names if name not in known}
        lacking |= {f"{_UNUSABLE[name]} (for the module {name})" for name in names if name in _UNUSABLE}
        sent = frozenset(package for name in names for package in _SENDABLE.get(name, ()))
        return cls(frozenset(lacking), sent)

    @classmethod
    def of_code(cls, code: Code) -> TabNeeds:
        imported = {name for text in code.sources.values() for name in _needed_imports(scanning.parse(text))}
        return cls.of_modules(*imported & (code.packages | sys.stdlib_module_names))


def _needed_imports(node: ast.AST) -> Iterator[str]:
    """The modules that a volunteer's worker imports, and cannot do without."""
    match node:
        case ast.FunctionDef(name) if name in _OWNERS_METHODS:
            pass
        case ast.If(test) if any(word in ast.unparse(test) for word in ("'__main__'", "TYPE_CHECKING")):
            pass
        case ast.Try(handlers=handlers) if any(map(_catches_missing_module, handlers)):
            for handler in handlers:
                yield from _needed_imports(handler)
        case _:
            yield from scanning.of_statement(node)
            for child in ast.iter_child_nodes(node):
                yield from _needed_imports(child)


def _catches_missing_module(handler: ast.ExceptHandler) -> bool:
    caught = ast.unparse(handler.type) if handler.type else "ImportError"
    return "ImportError" in caught or "ModuleNotFoundError" in caught
