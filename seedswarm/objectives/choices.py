"""A named parameter that is one of a few choices: the map from a place between 0 and 1 to its value."""

from __future__ import annotations

import json
import re
from typing import Any, Self

from pydantic import model_validator

from seedswarm.core.limits import MAX_CHOICES, MAX_NAME_BYTES
from seedswarm.core.settings import StrictSettings

Value = float | str
"""What a named parameter is set to. Whole numbers and booleans keep their types."""

# Nothing that could split a line, name another folder, or mean something to a script that reads it.
_WORD = re.compile(rf"[A-Za-z0-9_][A-Za-z0-9_.+-]{{0,{MAX_NAME_BYTES - 1}}}")


def spelled(value: object) -> str:
    """A value as a program reads it. Booleans are spelt as in the run file."""
    return json.dumps(value) if isinstance(value, bool) else str(value)


class Choices(StrictSettings):
    """The values that one named parameter may take. Each has an equal share of the places."""

    choices: list[Any]
    start: Any = None

    @model_validator(mode="after")
    def _check(self) -> Self:
        if not 0 < len(self.choices) <= MAX_CHOICES:
            raise ValueError(f"there are {len(self.choices):,} choices, and should be 1 to {MAX_CHOICES}")
        words = list(map(spelled, self.choices))
        for choice, word in zip(self.choices, words, strict=True):
            if not (isinstance(choice, int | float) or (isinstance(choice, str) and _WORD.fullmatch(choice))):
                raise ValueError(
                    f"{choice!r:.60} cannot be a choice; give a number, true, false, or a word of up to "
                    f"{MAX_NAME_BYTES} ASCII letters, digits and _ . + -, and let the program look the rest up"
                )
            if words.count(word) > 1:
                raise ValueError(f"{word} is among the choices twice")
        if self.start is not None and not self.holds(self.start):
            raise ValueError(f"start = {self.start!r:.60} is not {self.wanted}")
        return self

    @property
    def wanted(self) -> str:
        return f"one of {', '.join(map(spelled, self.choices))}"

    @property
    def is_fixed(self) -> bool:
        return len(self.choices) == 1

    @property
    def first_place(self) -> float:
        return self.place(self.choices[0] if self.start is None else self.start)

    def holds(self, value: object) -> bool:
        return spelled(value) in map(spelled, self.choices)

    def place(self, value: Value) -> float:
        """The middle of a value's share. One that is no choice gives the start."""
        if not self.holds(value):
            return self.first_place
        return (list(map(spelled, self.choices)).index(spelled(value)) + 0.5) / len(self.choices)

    def grain(self) -> float:
        return 0.0 if self.is_fixed else 1 / len(self.choices)

    def value(self, place: float) -> Value:
        return self.choices[min(int(place * len(self.choices)), len(self.choices) - 1)]
