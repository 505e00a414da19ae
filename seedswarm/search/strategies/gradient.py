"""`gradient`: estimate the gradient along fresh directions, and descend.

The estimate is that of Salimans et al., "Evolution strategies as a scalable alternative to reinforcement
learning", 2017.
"""

from __future__ import annotations

from seedswarm.core.chain.records import Record
from seedswarm.core.decoders import coefficients
from seedswarm.core.decoders.gradient import GradientDecoder, GradientSettings
from seedswarm.core.decoders.settings import bounded
from seedswarm.search.rounds import Asking
from seedswarm.search.strategies.slopes import SlopeSearch


class GradientSearch(SlopeSearch[GradientSettings, GradientDecoder]):
    def find(self) -> Asking[Record]:
        useful = self.decoder.most_directions
        if self.settings.population == "auto":
            useful = min(useful, 2 * self.decoder.description.count)
        found = yield from self._measure(self.decoder.basis, 0, useful)
        values, _ = coefficients.quantise(found.descent, self.settings.bits)
        return found.record(coefficients.pack(bounded(self._rate()), values, self.settings.bits))
