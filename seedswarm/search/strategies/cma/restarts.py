"""CMA-ES with restarts: where each run begins, and how many candidates it has."""

from __future__ import annotations

import math

import numpy as np

from seedswarm.core.arrays import Floats
from seedswarm.core.decoders.cma import steps
from seedswarm.core.decoders.cma.decoder import CmaDecoder
from seedswarm.core.decoders.cma.settings import LARGEST_RESTART
from seedswarm.core.decoders.cma.steps import Jump, Ranking
from seedswarm.core.decoders.settings import bounded
from seedswarm.core.errors import ObjectiveError
from seedswarm.core.limits import MAX_FAILED_ROUNDS
from seedswarm.core.rounds.round import single
from seedswarm.core.rounds.stencils import BEST, Stencil
from seedswarm.search.strategies.cma import places, sampling
from seedswarm.search.strategies.cma.choices import Choices
from seedswarm.search.strategies.cma.minima import Minima
from seedswarm.search.strategies.cma.requests import Finding, Request, Requesting, entries, singles
from seedswarm.search.strategies.cma.sampling import Sampling

# A run that has narrowed to this share of its `scale`, on a minimum that is known, need not polish it again.
# Without it, bbob in two parameters takes 6% more evaluations to converge.
NARROW_RUN = 1e-6
# After a descent has met the noise, candidates begin so many of its probes apart, where their losses still differ.
# Without it, a narrow bowl with a noise of 1e-6 ends 0.05 above its minimum, and not 1e-6.
PROBES_A_SPREAD = 3
# Later runs are no larger.
MOST_DOUBLINGS = 16
# Under noise, the doublings raise a candidate's samples to at most this.
MOST_SAMPLES = 64


class Restarts:
    """Runs CMA-ES, first from the best point and then from random ones, each time with twice the population.

    A run keeps the choices that it began with, since it has no spread along them.
    """

    def __init__(self, decoder: CmaDecoder, minima: Minima) -> None:
        self.run: Sampling | None = None
        self.runs = 0
        self._decoder, self._minima, self._choices = decoder, minima, Choices(decoder)
        self._began_at_best, self._sees_nothing = True, False
        self._probes: Floats | None = None
        """Those of the descent from whose end the next run goes on."""

    def size(self, noisy: bool) -> tuple[int, int]:
        """The least population of the current run, and its samples."""
        settings = self._decoder.settings
        population = settings.least_population(self._decoder.description)
        doublings = min(max(self.runs - 1, 0), MOST_DOUBLINGS)
        # Candidates share their samples, so only more samples average out what those do.
        repeats = doublings // 2 if noisy else 0
        samples = min(settings.samples << repeats, max(settings.samples, MOST_SAMPLES))
        return max(population, min(population << doublings - repeats, LARGEST_RESTART)), samples

    def find(self, population: int, noisy: bool) -> Requesting[Finding]:
        """Rank a generation of candidates, or begin a run."""
        if not self.run:
            return (yield from self._begin(noisy))
        sigma, samples = self.run.sigma, self.size(noisy)[1]
        for _ in range(MAX_FAILED_ROUNDS):
            sigma = single(bounded(sigma))
            losses, parent, _ = yield Request(population=population, sigma=sigma, samples=samples)
            if math.isfinite(parent) or np.isfinite(losses).any():
                ranking = sampling.rank(self._decoder, sigma, losses, math.inf if noisy else parent)
                return Finding(ranking.loss, ranking)
            sigma *= 4
        raise ObjectiveError(f"every evaluation failed, {MAX_FAILED_ROUNDS} rounds in a row")

    def begin_afresh(self, probes: Floats | None) -> None:
        """Forget the runs so far. The next goes on where a descent with these probes has met the noise."""
        self.run, self.runs, self._probes = None, 0, probes

    def follow_best(self) -> None:
        """Begin the first run again if the best point now has other choices than it has."""
        decoder, choices = self._decoder, self._choices
        if self.run and self.runs == 1 and choices.key(decoder.mean) != choices.key(decoder.best):
            self.begin_afresh(None)

    def forget_below(self, known: float) -> None:
        """Forget any loss below the lowest that is `known`."""
        if self.run:
            self.run.lowest = max(self.run.lowest, known)

    def _begin(self, noisy: bool) -> Requesting[Finding]:
        decoder = self._decoder
        spreads = places.usual_spreads(decoder)
        offset: Floats = np.zeros(decoder.count)
        if self._probes is not None and not self.runs:
            near = PROBES_A_SPREAD * self._probes * decoder.sizes / decoder.settings.sigma
            spreads = np.where(decoder.grains > 0, spreads, np.minimum(spreads, near))
        elif self.runs and not (noisy or self._sees_nothing):
            # A box that dwarfs the start is searched as a whole only now and then.
            spreads = places.wide_spreads(decoder) if self.runs % 2 else spreads
            offset = singles(places.random_place(decoder, 0, spreads, 0.0, decoder.best) - decoder.best)
        losses, _, _ = yield Request((Stencil(BEST, entries(offset)),))
        return Finding(
            float(losses[0]), Jump(steps.FROM_BEST, 1.0, offset, spreads * ~decoder.unordered, b"")
        )

    def learn(self, step: Ranking | Jump, known: float, noisy: bool) -> None:
        """Take in a step that the decoder has applied. `known` is the lowest loss of the whole search."""
        if isinstance(step, Jump):
            if step.spreads is not None:
                self._began_at_best, self._sees_nothing = not step.vector.any(), False
                self._restart()
            return
        run = self.run or self._restart()
        run.learn(step, math.inf if noisy else known, None if noisy else self.size(noisy)[0])
        if noisy:
            if run.ended:
                self._widen(run)
        elif step.narrows and not self._began_at_best:
            # It sees nothing but failures, or one high plateau.
            self.run, self.runs, self._sees_nothing = None, self.runs - 1, True
        elif run.ended or (
            0 < run.width() < NARROW_RUN and self._minima.is_known(run.lowest, self._decoder.mean)
        ):
            self.run = None
            self._minima.sampled(run.lowest, self._decoder.mean)

    def _restart(self) -> Sampling:
        self.run, self.runs = Sampling(self._decoder, self._decoder.settings.sigma), self.runs + 1
        self._minima.has_seen_box |= self.runs >= 2
        return self.run

    def _widen(self, ended: Sampling) -> None:
        """Go on where noise has the upper hand. More candidates average it out, and the matrix still holds."""
        decoder = self._decoder
        spread = float(np.max(ended.sigma * decoder.spreads() / decoder.sizes)) or 1.0
        self._restart().sigma = bounded(ended.sigma * max(1.0, decoder.settings.sigma / spread) ** 0.5)
