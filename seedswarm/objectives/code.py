"""A user's Python file, with the modules beside it that it imports."""

from __future__ import annotations

import ast
import hashlib
import importlib.util
import io
import sys
import tokenize
import types
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from seedswarm.util.files import reading


def read_source(path: Path) -> bytes:
    """Read a text file, without the byte-order mark and the line-ending differences that editors add."""
    with reading(path):
        return b"\n".join(path.read_bytes().removeprefix(b"\xef\xbb\xbf").splitlines()).rstrip() + b"\n"


@dataclass(frozen=True)
class Code:
    """The source of a user's objective, read but not yet run."""

    path: Path
    sources: dict[Path, bytes]
    """The text of the file, and of the modules beside it that it imports."""
    packages: set[str]
    """The other packages that those import, apart from the standard library."""

    @classmethod
    def read(cls, path: Path) -> Code:
        """Read a file and the modules beside it that it imports. It runs nothing, so sees `import` statements only."""
        code, waiting = cls(path, {}, set()), [path]
        while waiting:
            if (file := waiting.pop()) not in code.sources:
                code.sources[file] = read_source(file)
                for name in set(_imports(code.sources[file])) - sys.stdlib_module_names - {"seedswarm"}:
                    if found := _module_files(path.parent, name):
                        waiting += found
                    else:
                        code.packages.add(name)
        return code

    def digest(self, name: str) -> str:
        """Digest this code, with the class `name`. The main file may have any name."""
        state = hashlib.sha256(name.encode() + b"\n" + self.sources[self.path])
        for place, text in self._others():
            state.update(b"\0" + place.encode() + b"\0" + text)
        return state.hexdigest()

    def fingerprints(self, name: str) -> dict[str, str]:
        """A short digest of each file, which comments, blank lines and trailing spaces do not change."""
        texts = {"": name.encode() + b"\n" + without_comments(self.sources[self.path])}
        texts |= {place: without_comments(text) for place, text in self._others()}
        return {place: hashlib.sha256(text).hexdigest()[:32] for place, text in texts.items()}

    def _others(self) -> list[tuple[str, bytes]]:
        places = {file.relative_to(self.path.parent).as_posix(): text for file, text in self.sources.items()}
        return sorted((place, text) for place, text in places.items() if place != self.path.name)

    def run(self) -> types.ModuleType:
        module = types.ModuleType(f"seedswarm_user_{self.path.stem}")
        module.__file__ = str(self.path)
        sys.modules[module.__name__] = module
        if str(self.path.parent) not in sys.path:
            sys.path.append(str(self.path.parent))
        exec(compile(self.sources[self.path], self.path, "exec", dont_inherit=True), module.__dict__)
        return module


def without_comments(source: bytes) -> bytes:
    """Source without its comments, blank lines and trailing spaces. Strings stay as they are, but for docstrings."""
    try:
        tree, text = ast.parse(source), importlib.util.decode_source(source)
        tokens = list(tokenize.generate_tokens(io.StringIO(text).readline))
    except (SyntaxError, ValueError, tokenize.TokenError):
        return source
    # A line that ends within a string has no token for its end.
    loose = {token.start[0] for token in tokens if token.type in (tokenize.NL, tokenize.NEWLINE)}
    for node in ast.walk(tree):
        if isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant):
            loose.update(range(node.lineno, node.end_lineno or 0))
    comments = dict(token.start for token in tokens if token.type == tokenize.COMMENT)
    lines = []
    for number, line in enumerate(text.split("\n"), 1):
        if number not in loose:
            lines.append(line)
        elif code := line[: comments.get(number)].rstrip():
            lines.append(code)
    return "\n".join(lines).encode()


def _imports(source: bytes) -> Iterator[str]:
    try:
        nodes = ast.walk(ast.parse(source))
    except (SyntaxError, ValueError):
        # Python raises it, with its place, if the file is ever run.
        return
    for node in nodes:
        if isinstance(node, ast.Import):
            yield from (alias.name.partition(".")[0] for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and node.module and not node.level:
            yield node.module.partition(".")[0]


def _module_files(folder: Path, name: str) -> list[Path]:
    """The files in `folder` of the module `name`. A package counts whole."""
    files = filter(Path.is_file, [folder / f"{name}.py", *(folder / name).rglob("*.py")])
    return [file for file in files if not any(part[0] == "." for part in file.relative_to(folder).parts)]
