"""The settings and decoder of `vote`. A step is one byte, which names the winning child."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, ClassVar

import numpy as np
from pydantic import Field

from seedswarm.core.arithmetic.moves import Move, Walk
from seedswarm.core.chain.genesis import Description
from seedswarm.core.decoders.decoder import Decoder
from seedswarm.core.decoders.settings import FunctionTraits, Samples, Settings, bounded, first_size
from seedswarm.core.limits import MAX_CHILDREN
from seedswarm.core.rounds.kinds import NO_DIFFERENCE, PARENT
from seedswarm.core.rounds.round import single

# Among 256 children in few dimensions, ±1 directions repeat themselves.
WALSH_FROM_PARAMETERS = 100


class VoteSettings(Settings):
    ballots: Samples = 8
    runoff: bool = True
    leaders: int = Field(default=8, ge=1, le=MAX_CHILDREN - 2)
    samples: Samples = 8
    """The samples of the run-off."""
    grow: float = Field(default=1.02, ge=1, le=4)
    shrink: float = Field(default=0.5, ge=0.25, le=1)
    adapt: bool = True

    populations: ClassVar[range] = range(3, MAX_CHILDREN + 1)

    def defaults(self, description: Description) -> dict[str, Any]:
        noise = "walsh" if description.count >= WALSH_FROM_PARAMETERS else "gaussian"
        # On a noisy loss some child nearly always wins a ballot, so plurality would grow the step for ever.
        pace = {} if self.runoff else {"grow": 1.001, "shrink": 0.85}
        return {
            "population": MAX_CHILDREN,
            "noise": noise,
            "sigma": first_size(description, self.noise),
        } | pace

    @classmethod
    def function_defaults(cls, function: FunctionTraits, given: Mapping[str, object]) -> dict[str, object]:
        """Default to one ballot for a function without noise, where a second would repeat the first."""
        return super().function_defaults(function, given) | (
            {} if function.noisy else {"ballots": 1, "samples": 1}
        )


class VoteDecoder(Decoder[VoteSettings]):
    reads = "noise", "population", "sigma", "adapt", "grow", "shrink"
    max_step_bytes = 1

    def __init__(self, settings: VoteSettings, description: Description, seed: int) -> None:
        super().__init__(settings, description, seed)
        self.rule = Walk(settings.noise)
        self.sigma = settings.sigma
        self.children = min(
            MAX_CHILDREN if settings.population == "auto" else settings.population, MAX_CHILDREN - 1
        )

    @property
    def basis(self) -> int:
        """The basis of the next step's directions."""
        if self.settings.noise_type.is_axis:
            return self.generation * (self.children // 2) % self.description.count
        return self.generation

    def step_bytes(self, data: memoryview) -> int:
        return 1

    def _decode(self, step: bytes) -> Move | None:
        winner, sigma = step[0], single(self.sigma)
        if self.settings.adapt:
            factor = {NO_DIFFERENCE: 2.0, PARENT: self.settings.shrink}.get(winner, self.settings.grow)
            self.sigma = bounded(self.sigma * factor)
        if winner <= PARENT:
            return None
        return Move(self.basis, winner >> 1, np.array([-1 if winner & 1 else 1], np.int64), sigma)
