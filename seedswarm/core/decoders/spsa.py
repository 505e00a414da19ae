"""The settings and decoder of `spsa`, whose steps are those of `gradient`."""

from __future__ import annotations

from typing import Any, ClassVar

import numpy as np

from seedswarm.core.arithmetic.moves import Move, Walk
from seedswarm.core.chain.genesis import Description
from seedswarm.core.decoders import coefficients
from seedswarm.core.decoders.decoder import Decoder
from seedswarm.core.decoders.settings import Settings, Size
from seedswarm.core.errors import UserError
from seedswarm.core.limits import MAX_DIRECTIONS

BITS: coefficients.Bits = 8
FEWEST_MATCHES = 16


class SpsaSettings(Settings):
    sigma: Size = 0.15
    learning_rate: Size = 0.003
    """How far one match of the usual size moves each parameter, at first."""

    populations: ClassVar[range] = range(1, MAX_DIRECTIONS + 1)
    compares: ClassVar[bool] = True

    def defaults(self, description: Description) -> dict[str, Any]:
        return {"population": FEWEST_MATCHES}

    def check(self, description: Description) -> None:
        if self.noise_type.is_axis:
            raise UserError(
                f'strategy.noise = "{self.noise}" does not suit spsa, which changes all parameters at once'
            )


class SpsaDecoder(Decoder[SpsaSettings]):
    reads = ("noise",)

    def __init__(self, settings: SpsaSettings, description: Description, seed: int) -> None:
        super().__init__(settings, description, seed)
        self.rule = Walk(settings.noise, "sgd")
        widest = MAX_DIRECTIONS if settings.population == "auto" else settings.population
        self.max_step_bytes = coefficients.packed_bytes(widest, BITS)

    def step_bytes(self, data: memoryview) -> int:
        return coefficients.length(data, BITS)

    def _decode(self, step: bytes) -> Move | None:
        rate, values = coefficients.unpack(step, BITS)
        return Move(self.generation, 0, values, rate, 1.0) if np.count_nonzero(values) else None
