"""Options that a folder remembers, so that a command goes on as it was last given."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from dataclasses import asdict, dataclass, replace
from typing import Any, ClassVar, Self

from seedswarm_cli.output import terminal


@dataclass(frozen=True)
class Remembered:
    """Each field is an option, with None for one that was not given. Its `--no-` switch turns it off."""

    qualifiers: ClassVar[Mapping[str, tuple[str, ...]]] = {}
    """For an option, the others that mean nothing without it."""

    def given(self) -> dict[str, Any]:
        return {name: value for name, value in asdict(self).items() if value is not None}

    def without(self, names: Collection[str]) -> Self:
        """A copy with these options off, and those that only qualify them."""
        qualifiers = [other for name in names for other in self.qualifiers.get(name, ())]
        return replace(self, **dict.fromkeys([*names, *qualifiers]))

    def updated(self, new: Self) -> Self:
        """These options, with any `new` ones in their place. The user is told of those that carry over."""
        if kept := [name.replace("_", "-") for name in self.given() if name not in new.given()]:
            terminal.say(f"as last time: --{', --'.join(kept)}; --no-{kept[-1]} and the like turn one off")
        return replace(self, **new.given())
