"""Finds the top-level modules that some source imports, without running it."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator

# These take a module's name.
_IMPORTERS = {"import_module", "__import__"}
# This takes an entry point, as in Gymnasium.
_REGISTER = "register"
_MODULE, _ENTRY_POINT = re.compile(r"\w[\w.]*(:\S*)?"), re.compile(r"\w[\w.]*:\S*")


def parse(source: bytes) -> ast.Module:
    """The source's tree, which is empty if it has an error. Python raises that, with its place, if it is ever run."""
    try:
        return ast.parse(source)
    except (SyntaxError, ValueError):
        return ast.Module([], [])


def of_statement(node: ast.AST) -> list[str]:
    """What a node imports, if it is an absolute `import` statement."""
    match node:
        case ast.Import(names):
            return [top(alias.name) for alias in names]
        case ast.ImportFrom(str(module), level=0):
            return [top(module)]
    return []


def in_statements(tree: ast.AST) -> set[str]:
    return {name for node in ast.walk(tree) for name in of_statement(node)}


def in_strings(tree: ast.AST) -> set[str]:
    """What may be imported by a string, as with `import_module("model")` or `register(entry_point="model:Model")`.

    A string may reach such a call by any way, so all that have the right form count.
    """
    strings, found = set(_strings(tree)), set[str]()
    for node in ast.walk(tree):
        match node:
            case ast.Call(ast.Name(called) | ast.Attribute(attr=called), arguments):
                if called == _REGISTER:
                    found.update(filter(_ENTRY_POINT.fullmatch, strings))
                elif called in _IMPORTERS:
                    is_spelt_out = len(arguments) == 1 and isinstance(arguments[0], ast.Constant)
                    found.update(filter(_MODULE.fullmatch, _strings(node) if is_spelt_out else strings))
    return {top(text.partition(":")[0]) for text in found}


def top(module: str) -> str:
    return module.partition(".")[0]


def _strings(tree: ast.AST) -> Iterator[str]:
    for node in ast.walk(tree):
        match node:
            case ast.Constant(str(text)):
                yield text
            case ast.JoinedStr(parts):
                yield "".join(str(part.value) if isinstance(part, ast.Constant) else "_" for part in parts)
