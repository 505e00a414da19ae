"""The `[strategy]` table of `cma`."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import Any, ClassVar

from pydantic import Field

from seedswarm.core.chain.genesis import Description
from seedswarm.core.decoders.settings import FunctionTraits, Samples, Settings, first_size
from seedswarm.core.decoders.subspace import WALSH_FROM_PARAMETERS
from seedswarm.core.errors import UserError
from seedswarm.core.limits import MAX_COORDINATES, MAX_RANKED

# The first spread of a coordinate, as a share of its size.
FIRST_SIGMA = 0.2
# Restarts double the population up to this. Each doubling makes the longest step, and so pages, less compact.
LARGEST_RESTART = 1024


class CmaSettings(Settings):
    dimensions: int | None = Field(default=None, ge=1, le=MAX_COORDINATES)
    """With these, the search is over the coefficients of so many fixed random directions."""
    samples: Samples = 1
    quasi_newton: bool = True
    restarts: int = Field(default=4, ge=0, le=1000)
    """The search has converged after this many in a row that found nothing better."""
    tolerance: float = Field(default=1e-13, ge=0, le=1)
    integer_spread: float = Field(default=0.25, ge=0, le=10)
    """The least standard deviation of a whole number."""

    populations: ClassVar[range] = range(4, MAX_RANKED + 1)
    uses_geometry: ClassVar[bool] = True

    @property
    def takes_choices(self) -> bool:
        return self.dimensions is None

    def count(self, description: Description) -> int:
        """How many coordinates the search has."""
        return self.dimensions or description.count

    def least_population(self, description: Description) -> int:
        """Before any restart. Hansen's 4 + 3 ln n, rounded down to pairs. Fixed parameters do not count."""
        if self.population != "auto" and "population" in self.model_fields_set:
            return self.population
        count = self.count(description)
        if description.geometry and not self.dimensions:
            low, high, *_ = description.geometry.arrays(count)
            count = max(1, int((low < high).sum()))
        return 4 + int(3 * math.log(count)) // 2 * 2

    @property
    def largest_population(self) -> int:
        return MAX_RANKED if self.population == "auto" else max(self.population, LARGEST_RESTART)

    def defaults(self, description: Description) -> dict[str, Any]:
        population = {"population": self.least_population(description)}
        if self.dimensions is None:
            return population | {"noise": "coordinate", "sigma": FIRST_SIGMA}
        wide = description.count >= WALSH_FROM_PARAMETERS * self.dimensions
        return population | {
            "noise": "walsh" if wide else "gaussian",
            "sigma": 5 * first_size(description, self.noise),
        }

    @classmethod
    def function_defaults(cls, function: FunctionTraits, given: Mapping[str, object]) -> dict[str, object]:
        tolerance = {} if function.tolerance is None else {"tolerance": min(1.0, function.tolerance)}
        population = {"population": "auto"} if function.workers > 1 else {}
        return {"unit": MAX_RANKED, **tolerance, **population}

    def check(self, description: Description) -> None:
        if self.count(description) > MAX_COORDINATES:
            raise UserError(
                f"cma takes up to {MAX_COORDINATES} parameters, and there are {description.count:,}; "
                'set strategy.dimensions to search a subspace, or use "gradient"'
            )
        if self.noise not in (("walsh", "gaussian") if self.dimensions else ("coordinate",)):
            raise UserError(
                f'strategy.noise = "{self.noise}" does not suit cma: "walsh" and "gaussian" go with '
                'strategy.dimensions, and "coordinate" without'
            )
        if self.population != "auto" and self.population % 2:
            raise UserError(
                f"strategy.population = {self.population} should be even: candidates come in pairs"
            )
