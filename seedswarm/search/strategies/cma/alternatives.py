"""The other choices of the lowest minimum. Each gets a descent, since it may pay only once the rest has followed."""

from __future__ import annotations

import numpy as np

from seedswarm.core.arrays import Floats
from seedswarm.core.decoders.cma.decoder import CmaDecoder
from seedswarm.search.strategies.cma.choices import Choices


class Alternatives:
    """Keeps the starts that are still to be tried. No combination of choices is tried twice."""

    def __init__(self, decoder: CmaDecoder) -> None:
        self.starts: list[Floats] = []
        self._decoder, self._choices = decoder, Choices(decoder)
        self._tried: set[tuple[int, ...]] = set()

    def around(self, minimum: Floats) -> None:
        """Take in a new lowest minimum."""
        rng = np.random.default_rng([self._decoder.seed, self._decoder.generation])
        self.starts = self._choices.others(minimum, rng)
        self.began(minimum)

    def began(self, start: Floats) -> None:
        self._tried.add(self._choices.key(start))
        self.starts = [each for each in self.starts if self._choices.key(each) not in self._tried]

    def forget(self) -> None:
        """Let all be tried again, since they may have been judged against a false loss."""
        self._tried.clear()
