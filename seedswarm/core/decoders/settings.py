"""What every `[strategy]` table has, and how its defaults are filled in."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Annotated, Any, ClassVar, Literal, TypeVar

from pydantic import Field, field_validator

from seedswarm.core.arithmetic.noise import NOISES, Noise
from seedswarm.core.arithmetic.noise.directions import Directions
from seedswarm.core.chain.genesis import Description
from seedswarm.core.errors import UserError
from seedswarm.core.limits import MAX_DIRECTIONS, MAX_SAMPLES, MAX_STEP_SIZE, MAX_TENSORS, MIN_STEP_SIZE
from seedswarm.core.settings import StrictSettings

Size = Annotated[float, Field(ge=MIN_STEP_SIZE, le=MAX_STEP_SIZE)]
Samples = Annotated[int, Field(ge=1, le=MAX_SAMPLES)]

_T = TypeVar("_T")


@dataclass(frozen=True)
class FunctionTraits:
    """What `minimize` or an `Optimizer` knows of its function."""

    count: int
    noisy: bool
    has_gradient: bool
    scaled: bool
    """Whether it has bounds or a scale."""
    tolerance: float | None = None
    workers: int = 1
    """How many evaluations the caller can make at once."""


class Settings(StrictSettings):
    """A `[strategy]` table. The defaults here are placeholders wherever `defaults` has a value."""

    use: str
    population: int | Literal["auto"] = 32
    noise: Noise = "walsh"
    sigma: Size = 0.01
    unit: int | None = Field(default=None, ge=1, le=MAX_DIRECTIONS)
    parent_samples: Samples = 2

    populations: ClassVar[range] = range(2, 2 * MAX_DIRECTIONS + 1)
    uses_geometry: ClassVar[bool] = False
    compares: ClassVar[bool] = False
    """Whether it asks for comparisons, in place of losses."""

    @field_validator("population", mode="before")
    @classmethod
    def _check_population(cls, value: object) -> object:
        if value != "auto" and (type(value) is not int or value not in cls.populations):
            raise ValueError(
                f'{value!r:.40} should be {cls.populations[0]} to {cls.populations[-1]:,}, or "auto"'
            )
        return value

    @property
    def noise_type(self) -> type[Directions]:
        return NOISES[self.noise]

    @property
    def uses_gradient(self) -> bool:
        """Whether nodes are asked for the objective's gradient."""
        return False

    def defaults(self, description: Description) -> dict[str, Any]:
        """The defaults that depend on the problem or on other settings."""
        return {}

    @classmethod
    def function_defaults(cls, function: FunctionTraits, given: Mapping[str, object]) -> dict[str, object]:
        """The defaults for a function in this process, where there are no nodes to share units among."""
        return {} if function.noisy else {"unit": MAX_DIRECTIONS}

    def check(self, description: Description) -> None:
        """Raise UserError for settings that do not go together."""

    def with_defaults(self, defaults: Mapping[str, object]) -> Settings:
        """These settings, with those of an objective's `defaults` that they have a key for."""
        known = {key: value for key, value in defaults.items() if key in type(self).model_fields}
        return self.read(known | self.model_dump(exclude_unset=True), "strategy")

    def given(self, key: str, otherwise: _T) -> _T:
        return getattr(self, key) if key in self.model_fields_set else otherwise

    def chosen(self, description: Description) -> Settings:
        """The settings of the strategy that these stand for."""
        return self

    @property
    def takes_choices(self) -> bool:
        return False

    def resolved(self, description: Description) -> Settings:
        """These settings with every default filled in."""
        if self.noise_type.uses_layout and not description.layout:
            raise UserError(
                f'strategy.noise = "{self.noise}" needs an objective whose `shapes()` lists up to '
                f'{MAX_TENSORS:,} tensors, which together hold its {description.count:,} parameters; or use "walsh"'
            )
        settings = self.read(self.defaults(description) | self.model_dump(exclude_unset=True), "strategy")
        if self.compares != description.compares:
            has, lacks = ("compare", "loss") if description.compares else ("loss", "compare")
            raise UserError(
                f"the strategy `{self.use}` needs an objective's `{lacks}`, and this one has `{has}`; "
                'set strategy.use = "auto", and leave out its other keys'
            )
        settings.check(description)
        if description.geometry and description.geometry.unordered and not settings.takes_choices:
            raise UserError(
                f"the strategy `{self.use}` would treat choices as if they had an order; they need an objective with "
                'a loss, and strategy.use = "auto" without other keys'
            )
        return settings


def first_size(description: Description, noise: Noise) -> float:
    """The default step of one parameter. In a large model, this makes the whole step one unit long.

    With `rank-one` noise, it is a share of each tensor's scale.
    """
    size = min(0.02, 1 / math.sqrt(description.count))
    if NOISES[noise].uses_layout and description.layout:
        squares = sum(rows * columns * scale**2 for rows, columns, scale in description.layout.tensors())
        size /= math.sqrt(squares / description.count)
    return float(f"{size:.2g}")


def bounded(size: float) -> float:
    return min(max(size, MIN_STEP_SIZE), MAX_STEP_SIZE)
