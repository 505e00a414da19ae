"""Checks that this machine has built the run's objective, and names each part that differs."""

from __future__ import annotations

from collections.abc import Container, Mapping
from dataclasses import dataclass, field

from seedswarm.core.chain.genesis import Description
from seedswarm.core.errors import UserError, printable
from seedswarm.core.wire.profile import Profile

# The names of a program's two digests. Every node must have the same model files, but each system has its own build
# of a compiled one, so only the owner's are compared.
MODEL_FILES, COMPILED_FILES = "model files", "compiled files"
# A third is of its arguments. Those too are compared only for the owner, since a volunteer may need others.
ARGUMENTS = "arguments"
# A fourth is there only if the program computes the same bits on every machine. Audits then allow no difference.
PORTABLE = "portable"
# The digest of the range of a policy's actions, and that of the examples that a network is fitted to.
ACTIONS, DATA = "actions", "data"
# The parts on which the parameters' bits depend.
SPACE = ("parameters", "start", "bounds", "integers")
_PARTS = {
    "code": "the objective's code",
    "reward": "the reward's code",
    MODEL_FILES: "the program's files",
    COMPILED_FILES: "the program's build",
    ARGUMENTS: "the program's arguments",
    PORTABLE: "whether the program is portable WebAssembly",
    ACTIONS: "the range of the environment's actions",
    "start": "the starting vector",
    "bounds": "the bounds or scale",
    "integers": "the integrality",
    "version": "the plug-in's version",
}


@dataclass(frozen=True)
class Survey:
    """What building an objective on some machine has shown."""

    description: Description
    profile: Profile = field(default_factory=Profile)
    files: Mapping[str, str] = field(default_factory=dict)
    """For each part that comes from a file, that file's name."""
    is_owners: bool = True
    """Whether it is of the owner's own files. Only then do a program's build and its arguments count."""

    def differences(self, run: Description, theirs: Profile) -> dict[str, str]:
        """Describe each part that differs from a run's. Comments and spacing in code are no difference."""
        mine, found = self.description, {}
        ignored = set() if self.is_owners else {COMPILED_FILES, ARGUMENTS}
        for part in sorted((mine.digests | run.digests).keys() - ignored):
            here, there = mine.digests.get(part, ""), run.digests.get(part, "")
            if here != there and self.profile.code.get(here, here) != theirs.code.get(there, there):
                note = self._explain(part, here, there, theirs)
                found[part] = _PARTS.get(part, f"the content of `{part}`") + (f" ({note})" if note else "")
        if (mine.count, mine.dtype) != (run.count, run.dtype):
            found["parameters"] = (
                f"the parameters ({mine.count:,} {mine.dtype} here, {run.count:,} {run.dtype} in the run)"
            )
        return found

    def check(self, run: Description, theirs: Profile, parts: Container[str] | None = None) -> None:
        """Raise UserError if any of these parts differs, or with None any at all."""
        found = self.differences(run, theirs)
        refuse([text for part, text in found.items() if parts is None or part in parts])

    def _explain(self, part: str, here: str, there: str, theirs: Profile) -> str:
        mine, file = self.profile, self.files.get(part, "")
        if here in mine.code and there in theirs.code:
            names = {name for name, _ in mine.code[here].items() ^ theirs.code[there].items()}
            return printable(", ".join(sorted(name or file or "its main file" for name in names)), 200)
        if mine.texts.get(here, here) == theirs.texts.get(there, there):
            return f"{file}, only in its line ends, which git or an editor may have changed"
        own, other = mine.versions.get(here, {}), theirs.versions.get(there, {})
        versions = [
            f"{name} is {own[name]} here and {other[name]} in the run"
            for name in sorted(own.keys() & other.keys())
            if own[name] != other[name]
        ]
        return printable(f"perhaps because {', '.join(versions)}", 200) if versions and not file else file


def refuse(differences: list[str]) -> None:
    if differences:
        raise UserError(
            f"this machine differs from the run in {' and '.join(differences)}; use the run's own files"
        )
