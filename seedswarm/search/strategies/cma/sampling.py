"""One run of CMA-ES: ranking its candidates, its step size, and when it has nothing more to gain."""

from __future__ import annotations

import math
from collections import deque
from itertools import islice
from statistics import median

import numpy as np

from seedswarm.core.arithmetic import adaptation
from seedswarm.core.arrays import Floats
from seedswarm.core.decoders.cma import steps
from seedswarm.core.decoders.cma.decoder import CmaDecoder
from seedswarm.core.decoders.cma.steps import Ranking
from seedswarm.core.decoders.settings import bounded
from seedswarm.core.limits import MAX_STEP_SIZE, TINY
from seedswarm.search.strategies.cma.choices import continuous, held

# When all candidates tie on a plateau, the step size grows by this. Without it, a fifth of easy problems go unsolved.
WIDEN = 4.0
# When they tie outside a small sound region, it shrinks by this.
NARROW = 1 / 8
# Workers beyond a run's own population are spent on speed: the step size shrinks by their ratio to this power.
# Without it, 512 workers reach about 5 points fewer of COCO's targets in 100 turns.
HASTE = 0.025
# Under noise the step size shrinks too soon, so it gains this in each generation: 4 points on COCO's noisy suite.
NOISY_GROWTH = 1.015
# A run has converged once every spread is below this share of the tolerance, times the coordinate's size.
# Without it, a bowl whose lowest loss is zero takes 14% more evaluations.
POSITION_SHARE = 0.02
# A coordinate near zero counts as this share of its usual size. Without it, that bowl takes 82% more.
SMALLEST_SIZE = 1e-3
# Within this share of each coordinate's `scale`, a simulator's own rounding may be all that the loss shows.
# Without it, a loss with six digits takes 79% more evaluations to converge.
NEAR_PLACE = 1e-3
# Further out, a run may make no progress for so many more generations, while its matrix learns.
# Without it, about one point fewer of the targets of COCO's noisy suite is reached.
PATIENCE = 110
# It is given up once its losses vary by this share of their distance from the best that is known.
# Without it, the runs on Rastrigin's function that need a restart take about 30 more turns.
HOPELESS = 1e-3
# Samples look for the edge of a plateau up to this many sizes away.
WIDEST_PLATEAU = 1e15
# The generations whose losses a run keeps.
MOST_HISTORY = 5000


def rank(decoder: CmaDecoder, sigma: float, losses: Floats, known: float) -> Ranking:
    """Order a generation's candidates by their losses. `known` is the loss of the decoder's best point."""
    order = losses.argsort(kind="stable")
    ordered, best = losses[order], int(order[0])
    values = ordered.tolist()
    loss, flags = values[0], 0
    if loss == values[-1]:
        flags = steps.HOLD | steps.WIDEN * (loss <= known)
    candidates, inside, cut = decoder.samples(len(losses), sigma)
    if not cut and len(set(values)) == len(values):
        return Ranking(flags, sigma, order, best, loss)
    excess = candidates - inside
    # Candidates are evaluated on the bounds, and pay for lying beyond them, as in Hansen et al., "A method for handling
    # uncertainty in evolutionary optimization", 2009. Ties, such as failures, go to the one nearest the best point.
    spreads = np.where(held(decoder), np.inf, np.maximum(sigma * decoder.spreads(), 1e-150))
    beyond, away = (np.square(each / spreads).mean(axis=1) for each in (excess, candidates - decoder.best))
    sound = ordered[np.isfinite(ordered)]
    usual = float(sound[3 * len(sound) // 4] - sound[len(sound) // 4]) if len(sound) else 0.0
    return Ranking(flags, sigma, np.lexsort((away, beyond, losses + 2 * usual * beyond)), best, loss)


def scale(decoder: CmaDecoder) -> Floats:
    """Each coordinate's size, shrunk to how far the search has come. The sound region may be a speck of the box."""
    travelled = float(np.max(np.abs(decoder.best) / decoder.sizes))
    return decoder.sizes * min(max(travelled, TINY), 1.0)


class Sampling:
    """What the search knows of one run of CMA-ES. It follows from the steps."""

    def __init__(self, decoder: CmaDecoder, sigma: float) -> None:
        self.sigma = sigma
        self.lowest = math.inf
        self.converged = self.ended = False
        self._decoder = decoder
        self._losses: deque[float] = deque(maxlen=MOST_HISTORY)
        """The lowest of each generation."""
        count = decoder.count
        self._usual_length = math.sqrt(count) * (1 - 1 / (4 * count) + 1 / (21 * count * count))

    def learn(self, ranking: Ranking, known: float, needed: int | None) -> None:
        """Take in a step that the decoder has applied.

        `known` is the lowest loss of the whole search, and `needed` the population that one worker would have had.
        Under noise they are infinite and None.
        """
        decoder, population = self._decoder, len(ranking.order)
        narrows = ranking.narrows
        if ranking.flags & steps.HOLD:
            factor = NARROW if narrows else WIDEN
        else:
            # Cumulative step-size adaptation: equation 44 of Hansen's tutorial.
            rates = adaptation.rates(population, decoder.count)
            excess = max(0, math.sqrt((rates.selection_mass - 1) / (decoder.count + 1)) - 1)
            damping = 1 + rates.path + 2 * excess
            length = math.sqrt(float(decoder.path @ decoder.path))
            factor = math.exp(min(1.0, rates.path / damping * (length / self._usual_length - 1)))
            factor *= NOISY_GROWTH if needed is None else max(1.0, population / needed) ** -HASTE
        self.sigma, self.lowest = bounded(ranking.sigma * factor), min(self.lowest, ranking.loss)
        if not ranking.flags & steps.HOLD or not (narrows or self._has_room()):
            self._losses.append(ranking.loss)
        # The tests cost as much as a small generation does.
        if narrows or decoder.generation % 4 == 0:
            self._judge(10 + 30 * decoder.count // population, known)

    def width(self) -> float:
        """The largest spread of a coordinate, as a share of its `scale`. Whole numbers do not count."""
        decoder = self._decoder
        return float(np.max(self.sigma * decoder.spreads() / scale(decoder) * (decoder.grains == 0)))

    def _has_room(self) -> bool:
        """Whether wider samples could yet find the edge of a plateau."""
        decoder = self._decoder
        reach = np.minimum(decoder.high - decoder.low, WIDEST_PLATEAU * decoder.sizes) * ~decoder.unordered
        return self.sigma < MAX_STEP_SIZE and bool((self.sigma * decoder.spreads() < reach).any())

    def _judge(self, window: int, known: float) -> None:
        decoder, tolerance, losses = self._decoder, self._decoder.settings.tolerance, self._losses
        sizes = np.maximum(np.abs(decoder.mean), SMALLEST_SIZE * decoder.sizes)
        still = (self.sigma * decoder.spreads() < POSITION_SHARE * tolerance * sizes) | (decoder.grains > 0)
        recent = list(islice(reversed(losses), window))
        variation = max(recent) - min(recent) if len(recent) == window else math.inf
        self.converged = variation < tolerance * abs(self.lowest) or (tolerance > 0 and not variation)
        self.converged |= bool(still.all() and continuous(decoder).any())
        hopeless = variation < HOPELESS * (self.lowest - known)
        # Under noise no loss is known, and a narrow run may yet widen.
        is_near = known < math.inf and 0 < self.width() < NEAR_PLACE
        stagnates = self._stagnates(window if is_near else window + PATIENCE)
        self.ended = self.converged or hopeless or self.sigma == bounded(0) or stagnates

    def _stagnates(self, least: int) -> bool:
        """Whether the latest generations did no better than those some time before."""
        if len(self._losses) < least or self._decoder.generation % 16:
            return False
        history = list(self._losses)[-max(least, len(self._losses) // 5) :]
        part = 3 * len(history) // 10
        return median(history[-part:]) >= median(history[:part])
