"""`spsa`: descend from noisy comparisons alone, each between the two sides of one random direction.

It is Spall's simultaneous perturbation ("Multivariate stochastic approximation using a simultaneous perturbation
gradient approximation", 1992), with a generation's results scaled by their own size.
"""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from seedswarm.core.arithmetic.moves import Move
from seedswarm.core.chain.records import Record
from seedswarm.core.decoders import coefficients
from seedswarm.core.decoders.settings import bounded
from seedswarm.core.decoders.spsa import BITS, FEWEST_MATCHES, SpsaDecoder, SpsaSettings
from seedswarm.core.rounds.kinds import Kind
from seedswarm.search.rounds import Asking
from seedswarm.search.strategies.search import Search

# After m matches, the rate and the probes are (1 + m / SETTLING_MATCHES) to these powers times what they were.
SETTLING_MATCHES, RATE_POWER, SIGMA_POWER = 1000, -0.75, -0.12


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
