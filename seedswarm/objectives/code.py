"""A user's Python file, with the modules beside it that it imports."""

from __future__ import annotations

import ast
import hashlib
import importlib.util
import io
import sys
import tokenize
import types
from dataclasses import dataclass, field
from pathlib import Path

from seedswarm.objectives.importing import finders, scanning
from seedswarm.objectives.importing.namespace import Namespace
from seedswarm.util.files import reading

_NEVER_BESIDE = sys.stdlib_module_names | {"seedswarm"}
# For each file, the code that was last run from it.
_RUN: dict[Path, Code] = {}


def read_source(path: Path) -> bytes:
    """Read a text file, without the byte-order mark and the line-ending differences that editors add."""
    with reading(path):
        return b"\n".join(path.read_bytes().removeprefix(b"\xef\xbb\xbf").splitlines()).rstrip() + b"\n"


@dataclass(frozen=True)
class Code:
    """The source of a user's objective, read but not yet run."""

    path: Path
    sources: dict[Path, bytes] = field(default_factory=dict)
    """The text of the file, and of the modules beside it that it imports."""
    modules: set[str] = field(default_factory=set)
    """The top-level names of those modules."""
    packages: set[str] = field(default_factory=set)
    """The other packages that those import, apart from the standard library."""
    named_in_strings: set[Path] = field(default_factory=set)
    """Those of the sources that `import` statements alone do not lead to."""

    @classmethod
    def read(cls, path: Path) -> Code:
        """Read a file and the modules beside it that it imports, by a statement or by a string. It runs nothing."""
        code = cls(path)
        strings = code._add([path])
        stated = set(code.sources)
        while strings:
            strings |= code._add(code._claim(strings.pop()))
        code.named_in_strings.update(code.sources.keys() - stated)
        return code

    @classmethod
    def as_run(cls, path: Path) -> Code:
        """The code that this process last ran from a file, which may since have been edited."""
        return _RUN.get(path) or cls.read(path)

    def _add(self, waiting: list[Path]) -> set[str]:
        """Read some files, and all that their statements import. Returns the modules that their strings name."""
        strings = set()
        while waiting:
            if (file := waiting.pop()) in self.sources:
                continue
            self.sources[file] = read_source(file)
            tree = scanning.parse(self.sources[file])
            strings |= scanning.in_strings(tree)
            for name in scanning.in_statements(tree) - _NEVER_BESIDE:
                waiting += self._claim(name)
                is_own_name = file == self.path.parent / f"{name}.py"
                if name not in self.modules or (is_own_name and finders.is_installed(name, file.parent)):
                    self.packages.add(name)
        return strings

    def _claim(self, name: str) -> list[Path]:
        """The files of a module beside this one. It joins `modules` if it is what the name means."""
        folder = self.path.parent
        files = [] if name in _NEVER_BESIDE else _module_files(folder, name)
        is_bare_folder = {folder / f"{name}.py", folder / name / "__init__.py"}.isdisjoint(files)
        # As in a script, a folder without `__init__.py` gives way to an installed package.
        if files and not (is_bare_folder and finders.is_installed(name, folder, as_folder=False)):
            self.modules.add(name)
        return files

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
        """Run the file. It imports the modules beside it as they were read, and shares them with no other code."""
        spec = self.namespace().main_spec()
        module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
        _RUN[self.path] = self
        exec(compile(self.sources[self.path], self.path, "exec", dont_inherit=True), module.__dict__)
        return module

    def namespace(self) -> Namespace:
        absent = frozenset(self.packages - self.modules)
        return finders.enter(Namespace(self.path, self.sources, absent), self.modules)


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


def _module_files(folder: Path, name: str) -> list[Path]:
    """The files in `folder` of the module `name`. A package counts whole."""
    files = filter(Path.is_file, [folder / f"{name}.py", *(folder / name).rglob("*.py")])
    return [file for file in files if not any(part[0] == "." for part in file.relative_to(folder).parts)]
