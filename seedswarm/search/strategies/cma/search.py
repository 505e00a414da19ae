"""Chooses what `cma` does in each generation: start a descent, go on with one, and where the parameters stand."""

from __future__ import annotations

import math
import struct
from bisect import bisect
from collections.abc import Generator
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from seedswarm.core.arithmetic.moves import Move
from seedswarm.core.arrays import Floats
from seedswarm.core.chain.records import Record
from seedswarm.core.decoders.cma import steps
from seedswarm.core.decoders.cma.decoder import FROM_BEST, SAMPLES, CmaDecoder
from seedswarm.core.decoders.cma.settings import LARGEST_RESTART, CmaSettings
from seedswarm.core.decoders.cma.steps import Jump, Ranking
from seedswarm.core.decoders.settings import bounded
from seedswarm.core.errors import ObjectiveError
from seedswarm.core.limits import MAX_COORDINATE, MAX_FAILED_ROUNDS, MAX_STEP_SIZE
from seedswarm.core.rounds.kinds import Kind
from seedswarm.core.rounds.round import Round
from seedswarm.search.rounds import Asking, parent_loss_and_gap
from seedswarm.search.strategies.cma import polling, quasi_newton, sampling
from seedswarm.search.strategies.cma.quasi_newton import QuasiNewton
from seedswarm.search.strategies.cma.sampling import NEAR_PLACE, SMALLEST_SIZE, Sampling
from seedswarm.search.strategies.search import Search

# The parent is evaluated when it has moved, and on two samples this often, to see whether the loss is noisy.
CHECK_GENERATIONS = 16
# The loss counts as noisy for this long after two samples have differed by more than rounding.
NOISY_GENERATIONS = 64
# Under noise the parameters are a running average of the mean, four times as long from each of these generations on.
AVERAGING_GENERATIONS = 16, 128, 2048
# Two descents have found the same minimum if their losses, or their coordinates, are this close.
SAME_LOSS, SAME_PLACE = 1e-9, 1e-6
# A run of CMA-ES that has narrowed to this share of its `scale`, on a minimum that is known, need not polish it again.
NARROW_RUN = 1e-6
# A poll that finds a better neighbour is followed by another, since that may be only rounding or one more stair.
# After so many in a row, descents go on.
MOST_POLLS = 6
# Quasi-Newton descents from random places go on while each comes this near to the best loss, as a share of how far
# it began from that.
COMPETITIVE = 0.1
# They take at most this share of the evaluations.
QUASI_NEWTON_SHARE = 0.6
MOST_DOUBLINGS, MOST_SAMPLES = 16, 64
# Points on a line that are tried at once, where there are the workers.
MOST_BREADTH = 7
# Where the workers take a gradient in a turn or two, so many more quasi-Newton descents come before CMA-ES.
WIDE_TRIES = 2

_START = struct.Struct("<B?d")
"""The memo of a step that starts a descent: its mark, whether it is quasi-Newton, and the loss where it starts."""
_START_MARK = 0
_SAME_MINIMUM = "two descents ended at the same minimum"


@dataclass
class _Generation:
    """What the rounds of one generation have shown so far."""

    loss: float
    parents: int
    gap: float = 0.0
    rounds: int = 0
    evaluations: int = 0


class CmaSearch(Search[CmaSettings, CmaDecoder]):
    """Keeps the parameters on the best point evaluated; under noise, on a running average of the mean."""

    judges_convergence = True

    def __init__(self, settings: CmaSettings, decoder: CmaDecoder, seed: int) -> None:
        super().__init__(settings, decoder, seed)
        self._descent: QuasiNewton | Sampling | None = None
        self._known = math.inf
        """The lowest loss that a parent has confirmed."""
        self._highest_start = -math.inf
        """The highest finite loss at which a descent has begun."""
        self._unconfirmed = True
        self._noisy_until = math.inf if self.noisy else 0
        self._resting = ""
        """Why there seems to be nothing more to gain. The next generation then polls the best point's neighbours."""
        self._polls = 0
        """The polls in a row that have found a better neighbour."""
        self._before = math.inf, decoder.best
        """The best loss and point when the descent began."""
        self._began_at_best, self._sees_nothing = True, False
        widths = decoder.high - decoder.low
        self._box_dwarfs_start = bool(((widths < MAX_COORDINATE) & (widths > 1.01 * decoder.sizes)).any())
        self._runs = self._runs_in_vain = 0
        self._descents_due = 2
        """Quasi-Newton descents that are due before the next run of CMA-ES."""
        self._evaluations = self._quasi_newton_evaluations = 0
        self._seems_smooth = settings.quasi_newton and not decoder.grains.any()

    @property
    def keeps_best(self) -> bool:
        return self.generation >= self._noisy_until

    def find(self) -> Asking[Record]:
        checks = self.generation % CHECK_GENERATIONS == 0
        found = _Generation(self._known, self.settings.parent_samples if checks else int(self._unconfirmed))
        ask = partial(self._ask_once, found)
        step: Jump | Ranking
        if self._resting and self.keeps_best:
            step, loss = yield from polling.find(self.decoder, ask, lambda: found.loss)
        elif isinstance(descent := self._descent, Sampling):
            step = yield from self._sample(descent, found)
            loss = step.loss
        elif descent:
            at_best = np.array_equal(self.decoder.mean, self.decoder.best)
            breadth = min(self.budget.workers, MOST_BREADTH)
            step, loss = yield from descent.find(ask, lambda: found.loss if at_best else None, breadth)
        else:
            step, loss = yield from self._start(found)
        return Record(step.pack(self._placement(found.loss, loss)), found.loss, found.gap, found.evaluations)

    def learn(self, record: Record) -> Move | None:
        decoder, mean, before = self.decoder, self.decoder.mean.copy(), self.decoder.best
        move = super().learn(record)
        step, descent = decoder.last, self._descent
        assert step is not None
        if math.isfinite(record.loss) and not step.flags & steps.REVERT:
            self._known = record.loss
        has_moved = bool(step.flags & (steps.TAKE_CANDIDATE | steps.TAKE_MEAN))
        self._unconfirmed = has_moved or record.loss == math.inf
        if self._shows_noise(record):
            self._noisy_until = max(self._noisy_until, self.generation + NOISY_GENERATIONS)
        self._evaluations += record.evaluations
        self._reference, self.converged = self._known if math.isfinite(self._known) else 0.0, ""
        resting, self._resting = self._resting, ""
        if isinstance(step, Ranking):
            self._sampled(descent if isinstance(descent, Sampling) else self._new_run(), step)
        elif step.memo[:1] == bytes([polling.MARK]):
            self._polled(resting, polling.is_minimum(step))
        elif step.memo[:1] == bytes([quasi_newton.MARK]) and isinstance(descent, QuasiNewton):
            self._quasi_newton_evaluations += record.evaluations
            descent.learn(step, mean)
            if descent.ended or not self.keeps_best:
                self._descended(descent)
        else:
            _, smooth, loss = _START.unpack(step.memo) if len(step.memo) == _START.size else (0, False, 0.0)
            self._before = self._known, before
            self._highest_start = max(self._highest_start, loss if math.isfinite(loss) else -math.inf)
            self._seems_smooth &= math.isfinite(loss) or not smooth
            self._began_at_best = np.array_equal(decoder.mean, before)
            self._descents_due -= 1
            if smooth and self.keeps_best:
                self._descent = QuasiNewton(decoder, loss) if self._seems_smooth else None
            else:
                self._descent, self._sees_nothing = self._new_run(), False
        return move

    def _placement(self, parent: float, candidate: float) -> int:
        """The flags that move the parameters. A candidate is taken at its word, until it is the parent."""
        if not self.keeps_best:
            return steps.TAKE_MEAN | bisect(AVERAGING_GENERATIONS, self.generation) << steps.AVERAGING_SHIFT
        reverts = self._unconfirmed and parent > self._known
        standing = self._known if reverts or parent == math.inf else parent
        return (steps.REVERT if reverts else 0) | (steps.TAKE_CANDIDATE if candidate < standing else 0)

    def _ask_once(
        self, found: _Generation, kind: Kind, basis: int, width: int, **fields: Any
    ) -> Generator[Round, list[Floats], tuple[Round, Floats]]:
        """Ask one round, and return it with its answers: a row for each sample if it has several, and else one row."""
        fields = {"number": found.rounds, "parents": found.parents} | fields
        round = self._round(kind, basis, fields.pop("sigma", 1.0), width, fields.pop("samples", 1), **fields)
        answers = yield round
        if found.parents:
            found.loss, found.gap = parent_loss_and_gap(round, answers)
        found.parents, found.rounds = 0, found.rounds + 1
        found.evaluations += round.evaluations
        table = round.table(answers)
        return round, table if basis == SAMPLES and kind is Kind.SIDES else table[0]

    def _sample(self, run: Sampling, found: _Generation) -> Asking[Ranking]:
        settings, sigma, parents = self.settings, run.sigma, found.parents
        population = settings.least_population(self.decoder.description)
        doublings = min(self._runs - 1, MOST_DOUBLINGS)
        # Candidates share their samples, so only more samples average out what those do.
        repeats = 0 if self.keeps_best else doublings // 2
        samples = min(settings.samples << repeats, max(settings.samples, MOST_SAMPLES))
        population = max(population, min(population << doublings - repeats, LARGEST_RESTART))
        if settings.population == "auto":
            at_once = self.budget.workers // samples // 2 * 2
            population = min(max(population, at_once), settings.largest_population)
        for _ in range(MAX_FAILED_ROUNDS):
            round, table = yield from self._ask_once(
                found, Kind.SIDES, SAMPLES, population, sigma=sigma, samples=samples
            )
            if math.isfinite(found.loss) or np.isfinite(table).any():
                return sampling.rank(self.decoder, round, table, found.loss if self.keeps_best else math.inf)
            sigma, found.parents = 4 * sigma, parents
        raise ObjectiveError(f"every evaluation failed, {MAX_FAILED_ROUNDS} rounds in a row")

    def _polled(self, resting: str, is_minimum: bool) -> None:
        self._polls = 0 if is_minimum else (self._polls + 1) % MOST_POLLS
        self.converged = resting if is_minimum else ""
        self._resting = resting if self._polls else ""

    def _descended(self, descent: QuasiNewton) -> None:
        self._descent = None
        gain = descent.first_loss - descent.loss
        self._seems_smooth &= descent.converged and gain > 0
        if self._runs and descent.loss - self._before[0] < COMPETITIVE * gain:
            self._descents_due = 2
        if descent.converged and self._found_again(descent.loss) and not self._began_at_best:
            self._resting = _SAME_MINIMUM

    def _found_again(self, loss: float) -> bool:
        """Whether a descent has ended on the point that was best when it began, and the whole box has been in view."""
        decoder, (known, place) = self.decoder, self._before
        if loss == math.inf or (self._box_dwarfs_start and self._runs < 2):
            return False
        sizes = np.maximum(np.abs(place), SMALLEST_SIZE * decoder.sizes)
        apart, gap = np.abs(decoder.confined(decoder.mean) - place), abs(loss - known)
        # Within NEAR_PLACE, a bowl's losses differ by the square of that, times the whole fall.
        is_near = (
            gap <= NEAR_PLACE**2 * (self._highest_start - known)
            and (apart <= NEAR_PLACE * sampling.scale(decoder) + decoder.grains).all()
        )
        return gap <= SAME_LOSS * abs(loss) or bool(is_near or (apart <= SAME_PLACE * sizes).all())

    def _new_run(self) -> Sampling:
        self._runs, self._descents_due = self._runs + 1, 2
        return Sampling(self.decoder, self.settings.sigma)

    def _sampled(self, run: Sampling, step: Ranking) -> None:
        run.learn(step, self._known if self.keeps_best else math.inf)
        self._descent = run
        if not step.flags & steps.HOLD and math.isfinite(step.loss):
            self._reference = step.loss
        if step.narrows and not self._began_at_best and self.keeps_best:
            # It sees nothing but failures, or one high plateau.
            self._descent, self._sees_nothing = None, True
            self._runs -= 1
        is_back = self.keeps_best and 0 < run.width() < NARROW_RUN and self._found_again(run.lowest)
        if not (run.ended or is_back) or self._sees_nothing:
            return
        if not self.keeps_best:
            # Noise has the upper hand. More candidates average it out, and what the matrix has learnt still holds.
            self._descent = self._new_run()
            spread = float(np.max(run.sigma * self.decoder.spreads() / self.decoder.sizes)) or 1.0
            self._descent.sigma = bounded(run.sigma * max(1.0, self.settings.sigma / spread) ** 0.5)
            return
        self._descent = None
        improved = run.lowest < self._before[0] - SAME_LOSS * abs(run.lowest)
        self._runs_in_vain = 0 if improved else self._runs_in_vain + 1
        if self._found_again(run.lowest):
            self._resting = _SAME_MINIMUM
        elif self._runs_in_vain >= self.settings.restarts:
            self._resting = "restarts found nothing better"

    def _start(self, found: _Generation) -> Generator[Round, list[Floats], tuple[Jump, float]]:
        """Begin a descent: the first of each kind at the best point, and later ones at random."""
        decoder = self.decoder
        affordable = not self._runs or self._quasi_newton_evaluations < QUASI_NEWTON_SHARE * self._evaluations
        is_wide = self.budget.workers > 1 and 2 * self.budget.workers >= decoder.count
        tries = self._descents_due + (WIDE_TRIES if is_wide else 0)
        is_due = tries > 0 and affordable
        smooth = self._seems_smooth and self.keeps_best and is_due and not self._sees_nothing
        widths, place = decoder.high - decoder.low, decoder.best
        spreads = np.minimum(np.maximum(decoder.sizes, np.abs(place)), widths)
        if self.generation and self.keeps_best and (smooth or self._runs) and not self._sees_nothing:
            rng, boxed = np.random.default_rng([self.seed, self.generation]), widths < MAX_COORDINATE
            # A box that dwarfs the start is searched as a whole only now and then.
            if self._runs % 2 and not smooth:
                spreads = np.where(boxed, widths, 4 * spreads)
            anywhere = decoder.low + widths * rng.uniform(0.1, 0.9, decoder.count)
            nearby = place + self.settings.sigma * spreads * rng.normal(size=decoder.count) * smooth
            place = np.where(boxed & (spreads >= 0.99 * widths), anywhere, nearby)
        vector = quasi_newton.singles(place - decoder.best)
        spreads = np.clip(spreads, -MAX_STEP_SIZE, MAX_STEP_SIZE)
        fields = {"points": ((0, 1.0),), "vector": tuple(vector.tolist())}
        round, changes = yield from self._ask_once(found, Kind.POINTS, FROM_BEST, 1, **fields)
        loss = round.reference + float(changes[0]) if vector.any() else found.loss
        return Jump(steps.FROM_BEST, 1.0, vector, spreads, _START.pack(_START_MARK, smooth, loss)), loss
