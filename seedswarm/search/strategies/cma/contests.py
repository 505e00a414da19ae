"""Looks for a better choice under noise, where only CMA-ES goes on, and that holds the choices still.

In a contest, each point that differs from the mean in one choice has its other parameters fitted again, and the worse
half drop out at each stage. The last one then meets the mean on fresh samples.
"""

from __future__ import annotations

import math
import struct

import numpy as np

from seedswarm.core.arrays import Floats
from seedswarm.core.decoders.cma import steps
from seedswarm.core.decoders.cma.decoder import CmaDecoder
from seedswarm.core.decoders.cma.steps import Jump, Shift
from seedswarm.core.limits import MAX_CHOICES, MAX_STENCILS
from seedswarm.core.rounds.stencils import BEST
from seedswarm.search.strategies.cma import exploring, places
from seedswarm.search.strategies.cma.choices import Choices, held
from seedswarm.search.strategies.cma.requests import Finding, Requesting, singles

BASE = exploring.BASE + 1
# A stage has so many steps at first, and twice as many after each contest that the mean has won,
FIRST_STEPS = 2
# up to this many, since a contest is one generation.
MOST_STEPS = 16
# With several choices, so many rivals are drawn at random.
RANDOM_RIVALS = 8
# The mirrored pairs around each rival in one step, unless there are workers for more.
PAIRS = 3
# Their first spread, as a share of a large change.
FIRST_SPREAD = 0.3
# The final has so many rounds for each step of a stage.
FINAL_ROUNDS = 4
# A rival wins it by so many standard errors. A false win costs all that CMA-ES has learnt.
SURE = 3.0
# Between contests, CMA-ES has this many times the evaluations of the last. With none, the gap triples.
PAUSE = 2

_MEMO = struct.Struct("<?")
"""Whether a rival has won."""


class Contests:
    """Says when a contest is due, and how long it is."""

    def __init__(self, decoder: CmaDecoder) -> None:
        self._decoder, self._choices = decoder, Choices(decoder)
        self._steps, self._wait = FIRST_STEPS, 0

    @property
    def is_due(self) -> bool:
        return self._wait <= 0 and bool(self._decoder.unordered.any())

    def find(self, workers: int, samples: int, is_sampling: bool) -> Requesting[Finding]:
        """Hold a contest. CMA-ES begins again at a rival that wins, or at the best point if it has not begun."""
        decoder = self._decoder
        rng = np.random.default_rng([decoder.seed, decoder.generation, BASE])
        home = decoder.mean if is_sampling else decoder.best
        rivals = self._choices.others(home, rng)[:MAX_CHOICES]
        if len(self._choices.axes) > 1:
            # A gain may need several changes at once, as when two of the first choices fail.
            rivals += [self._choices.drawn(home, rng) for _ in range(RANDOM_RIVALS)]
        fitted = yield from self._last_rival(np.array(rivals), workers, samples, rng)
        finalists = [home, fitted]
        if not held(decoder).all():
            # Under much noise, fitting may have done more harm than good.
            finalists.append(self._choices.placed(home, self._choices.of(fitted)))
        request = places.request(decoder, finalists)._replace(samples=max(samples, workers // len(finalists)))
        losses = []
        for _ in range(FINAL_ROUNDS * self._steps):
            losses.append((yield request).values)
        winner = _winner(np.array(losses))
        vector, jump = singles(finalists[winner] - decoder.best), None
        if winner or not is_sampling:
            jump = Jump(steps.FROM_BEST, 1.0, vector, places.usual_spreads(decoder) * ~decoder.unordered, b"")
        return Finding(math.inf, jump, Shift(BASE, BEST, vector), _MEMO.pack(winner > 0))

    def learn(self, memo: bytes | None, evaluations: int) -> bool:
        """Take in a generation, whose memo is None unless it was a contest. Says whether a rival has won."""
        if memo is None:
            self._wait -= evaluations
            return False
        if not (has_won := _MEMO.unpack(memo)[0]):
            self._steps, self._wait = min(2 * self._steps, MOST_STEPS), PAUSE * evaluations
        return bool(has_won)

    def _last_rival(
        self, rivals: Floats, workers: int, samples: int, rng: np.random.Generator
    ) -> Requesting[Floats]:
        """Fit the rivals by a plain evolution strategy. All take the same trial moves, so their losses compare."""
        decoder, moving = self._decoder, ~held(self._decoder)
        stages = max(1, math.ceil(math.log2(len(rivals)))) + bool(moving.any())
        total = stages * self._steps
        for spreads in np.geomspace(FIRST_SPREAD, FIRST_SPREAD / total, total).reshape(stages, -1):
            sums = np.zeros(len(rivals))
            for step, spread in enumerate(spreads):
                moves, repeats = np.zeros((1, decoder.count)), max(samples, workers // len(rivals))
                if moving.any():
                    pairs = max(PAIRS, min(workers // samples, MAX_STENCILS) // (2 * len(rivals)))
                    half = np.maximum(spread * places.usual_spreads(decoder), decoder.grains / 2) * moving
                    half = half * rng.normal(size=(pairs, decoder.count))
                    moves, repeats = np.concatenate([half, -half]), samples
                points = decoder.confined(rivals[:, None] + moves)
                losses = _finite((yield from self._losses(points, repeats)))
                better = losses.argsort(axis=1)[:, : max(1, len(moves) // 3)]
                rivals = np.take_along_axis(points, better[:, :, None], axis=1).mean(axis=1)
                # Later steps count for more, since the rivals are then better fitted.
                sums += (step + 1) * np.take_along_axis(losses, better, axis=1).mean(axis=1)
            rivals = rivals[sums.argsort()[: -(-len(rivals) // 2)]]
        return np.asarray(rivals[0])

    def _losses(self, points: Floats, samples: int) -> Requesting[Floats]:
        """Evaluate a row of points for each rival. A round has whole columns, since each round has its own samples."""
        rivals, width, count = points.shape
        columns, found = MAX_STENCILS // rivals, []
        for start in range(0, width, columns):
            part = list(points[:, start : start + columns].reshape(-1, count))
            reply = yield places.request(self._decoder, part)._replace(samples=samples)
            found.append(reply.values.reshape(rivals, -1))
        return np.hstack(found)


def _finite(losses: Floats) -> Floats:
    """The losses, with each failure well above all the others."""
    sound = losses[np.isfinite(losses)]
    worst = sound.max() + (np.ptp(sound) or abs(sound.max()) or 1.0) if len(sound) else 0.0
    return np.where(np.isfinite(losses), losses, worst)


def _winner(losses: Floats) -> int:
    """The lowest of the columns that are surely below the first, or else zero. Each row is a round."""
    losses = _finite(losses)
    gains = (losses[:, :1] - losses) / (np.abs(losses).max() or 1.0)
    means, errors = gains.mean(axis=0), gains.std(axis=0, ddof=1) / math.sqrt(len(gains))
    return int(np.argmax(means * (means > SURE * errors)))
