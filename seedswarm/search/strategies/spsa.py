"""`spsa`: descend from noisy comparisons alone, each between the two sides of one random direction.

It is Spall's simultaneous perturbation ("Multivariate stochastic approximation using a simultaneous perturbation
gradient approximation", 1992), with a generation's results scaled by their own size. Its steps are `gradient`'s.
"""

from __future__ import annotations

import math
from typing import Any, ClassVar

import numpy as np

from seedswarm.chain.genesis import Description
from seedswarm.chain.records import Record
from seedswarm.errors import UserError
from seedswarm.limits import MAX_DIRECTIONS
from seedswarm.parameters.moves import Move, Walk
from seedswarm.search.rounds import Kind
from seedswarm.search.strategies import coefficients
from seedswarm.search.strategies.decoder import Decoder
from seedswarm.search.strategies.search import Asking, Search
from seedswarm.search.strategies.settings import Settings, Size, bounded

BITS: coefficients.Bits = 8
FEWEST_MATCHES = 16
# After m matches, the rate and the probes are (1 + m / SETTLING_MATCHES) to these powers times what they were.
SETTLING_MATCHES, RATE_POWER, SIGMA_POWER = 1000, -0.75, -0.12


class SpsaSettings(Settings):
    sigma: Size = 0.15
    learning_rate: Size = 0.003
    """How far one match of the usual size moves each parameter, at first."""

    populations: ClassVar[range] = range(1, MAX_DIRECTIONS + 1)
    compares: ClassVar[bool] = True

    def defaults(self, description: Description) -> dict[str, Any]:
        return {"population": FEWEST_MATCHES}

    def check(self, description: Description) -> None:
        if self.noise == "coordinate":
            raise UserError(
                'strategy.noise = "coordinate" does not suit spsa, which changes all parameters at once'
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


class SpsaSearch(Search[SpsaSettings, SpsaDecoder]):
    def __init__(self, settings: SpsaSettings, decoder: SpsaDecoder, seed: int) -> None:
        super().__init__(settings, decoder, seed)
        self._matches = 0

    def learn(self, record: Record) -> Move | None:
        move = super().learn(record)
        self._matches += record.evaluations
        return move

    def succeed(self, before: Search[Any, Any]) -> None:
        super().succeed(before)
        if isinstance(before, SpsaSearch):
            self._matches = before._matches

    def find(self) -> Asking[Record]:
        settings, age = self.settings, 1 + self._matches / SETTLING_MATCHES
        sigma, rate = settings.sigma * age**SIGMA_POWER, settings.learning_rate * age**RATE_POWER
        width = settings.population
        if width == "auto":
            width = max(FEWEST_MATCHES, min(self.budget.evaluations, self.budget.directions))
        first = self._round(Kind.MATCHES, self.generation, sigma, width, 1, parents=0, shared=False)
        round, answers, evaluations = yield from self._ask(first)
        results = np.nan_to_num(round.table(answers)[0], posinf=0.0)
        values, _ = coefficients.quantise(-coefficients.shape(results, "clip"), BITS)
        # Noise adds up as the square root of the matches. A step stays within what its probes have seen.
        size = min(rate * math.sqrt(width), max(rate, sigma / 2))
        return Record(coefficients.pack(bounded(size), values, BITS), math.inf, 0.0, evaluations)
