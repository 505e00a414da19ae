"""The searches of `cma`: starts those that share a generation, and hands each its part of the step."""

from __future__ import annotations

import math
import struct
from collections.abc import Iterator
from enum import Enum

from seedswarm.core.arrays import Floats
from seedswarm.core.chain.records import Record
from seedswarm.core.decoders.cma import steps
from seedswarm.core.decoders.cma.decoder import CmaDecoder
from seedswarm.core.decoders.cma.steps import Composite, Ranking
from seedswarm.core.limits import MAX_RANKED
from seedswarm.search.rounds import Budget
from seedswarm.search.strategies.cma import contests, differences, exploring, polling, scanning
from seedswarm.search.strategies.cma.descents import BASES, Descents
from seedswarm.search.strategies.cma.gauss_newton.fit import Fit
from seedswarm.search.strategies.cma.gauss_newton.stepping import FitStep
from seedswarm.search.strategies.cma.minima import Minima
from seedswarm.search.strategies.cma.quasi_newton_descent import QuasiNewtonDescent
from seedswarm.search.strategies.cma.requests import Finding, Requesting, Started
from seedswarm.search.strategies.cma.restarts import Restarts
from seedswarm.search.strategies.cma.sharing import Method, Plan, Sharing
from seedswarm.search.strategies.cma.stepping import Step

# A poll that finds a better neighbour is followed by another, since that may be only rounding or one more stair.
# After so many in a row, the other searches go on.
# Without it, a loss with six digits takes 17% more evaluations to converge.
MOST_POLLS = 6
# Noise below this share of a descent's first loss lets it finish.
# Without it, a smooth problem with slight noise takes twice the evaluations.
SLIGHT_NOISE = 1e-3

_ALL_FIXED = "no parameter can change"
_LENGTH = struct.Struct("<H")
"""A step's memo has a part for each shift, which follows its length."""


class Doubt(Enum):
    """Why a generation has put earlier answers in doubt. Its memo ends with this."""

    NONE = b""
    REFUTED = b"!"
    """The best point's loss has turned out false."""
    CAUGHT = b"?"
    """A node has been found wrong, and any of its unchecked answers may be false."""


def step_of(findings: list[Finding], candidate: Finding, doubt: Doubt) -> Composite:
    """The step that holds some findings, and offers the point of one of them as the best."""
    parts = (_LENGTH.pack(len(each.memo)) + each.memo for each in findings if each.shift)
    return Composite(
        sampling=next((each.sampling for each in findings if each.sampling), None),
        shifts=tuple(each.shift for each in findings if each.shift),
        taken=candidate.shift.target if candidate.shift else 0,
        memo=b"".join(parts) + doubt.value,
    )


def doubt_of(step: Composite) -> Doubt:
    return Doubt(step.memo[sum(_LENGTH.size + len(memo) for _, memo in _memos(step)) :])


def _memos(step: Composite) -> Iterator[tuple[int, bytes]]:
    """The base of each shift, and its part of the memo."""
    rest = step.memo
    for shift in step.shifts:
        end = _LENGTH.size + _LENGTH.unpack_from(rest)[0]
        yield shift.target, rest[_LENGTH.size : end]
        rest = rest[end:]


class Portfolio:
    """Holds the descents, CMA-ES, the scan and the poll. Under noise only CMA-ES goes on.

    A problem with choices is explored first, and under noise has contests between its choices.
    """

    def __init__(self, decoder: CmaDecoder, noisy: bool) -> None:
        self._decoder, self._minima = decoder, Minima(decoder)
        self._descents, self._restarts = Descents(decoder, self._minima), Restarts(decoder, self._minima)
        self._sharing = Sharing(decoder, self._descents)
        self._exploring, self._contests = exploring.Exploring(decoder), contests.Contests(decoder)
        self._has_axes = differences.free_axes(decoder) > 0
        """Whether there is anything for descents and CMA-ES to move."""
        self._noisy, self._noise = noisy, 0.0
        self.best = math.inf
        """The loss of the best point, by the word of whoever found it."""
        self._resting = "" if self._has_axes or decoder.unordered.any() else _ALL_FIXED
        """Why there seems to be nothing more to gain. The next generation then polls the best point's neighbours."""
        self._taken = 0
        """The base from which the best point was taken."""
        self._held_before = True
        """Whether a descent had found the best point before it."""
        self._polls = 0
        """The polls in a row that have found a better neighbour."""

    @property
    def averages(self) -> bool:
        """Whether noise has the upper hand, so that the lowest loss is only luck."""
        return self._noisy and not self._descents.running

    @property
    def units(self) -> Floats:
        """A large change of each coordinate, at the best point."""
        return self._descents.units

    @property
    def is_at_minimum(self) -> bool:
        """Whether a search has ended at the best point, or is about to."""
        leaders = (each for each in self._descents.running.values() if each.loss <= self.best)
        return self._minima.is_known(self.best, self._decoder.best) or any(
            each.is_near_minimum for each in leaders
        )

    @property
    def most_workers(self) -> float:
        if self.averages:
            return MAX_RANKED * self._restarts.size(noisy=True)[1]
        return self._sharing.most_workers * self._decoder.settings.samples

    def start(self, budget: Budget, freed: int) -> Started:
        """Start the searches of a generation, which share the budget's `turn`.

        After the first round, so many more workers are `freed` from evaluating the parent.
        """
        decoder, restarts, disagreement = self._decoder, self._restarts, budget.disagreement
        if alone := self._alone(budget):
            return {alone: next(alone)}
        least, samples = restarts.size(self.averages)
        workers, plan = max(1, budget.turn // samples), Plan(samples=True)
        precise = max(1, workers - budget.coarse // samples)
        if self._noisy and self._descents.running:
            plan = Plan([(descent, precise) for descent in self._descents.running.values()])
        elif decoder.settings.quasi_newton and not self._noisy:
            plan = self._sharing.plan(workers, precise, self.best, restarts.run is not None)
        searches = []
        for descent, share in plan.descents:
            if isinstance(descent, Fit):
                searches.append(
                    FitStep(decoder, descent).find(share, share + (freed if len(plan.descents) == 1 else 0))
                )
                continue
            assert isinstance(descent, QuasiNewtonDescent)
            loss = descent.loss if descent.steps else self.best
            least_noise = max(self._noise, disagreement * abs(loss)) if loss < math.inf else 0.0
            searches.append(Step(decoder, descent, loss, least_noise).find(share, is_alone=not plan.samples))
        searches += [scanning.find(decoder, plan.scan)] if plan.scan else []
        started = {search: next(search) for search in searches}
        taken = sum(request.width for request in started.values())
        population = self._sharing.population(plan, workers, taken, least, self._noisy) if restarts.run else 1
        if not (plan.samples and population):
            return started
        # A round's samples come first.
        return {(sampling := restarts.find(population, self.averages)): next(sampling)} | started

    def _alone(self, budget: Budget) -> Requesting[Finding] | None:
        """The search that has this generation to itself, if any has."""
        if self._resting:
            return polling.find(
                self._decoder, max(budget.disagreement, self._minima.rounding / (2 * abs(self.best) or 1.0))
            )
        # Until some point has had a loss, the other searches go on, since they end a run in which all fail.
        is_all = not self._has_axes and self._decoder.unordered.any() and self.best < math.inf
        if self.averages and (self._contests.is_due or is_all):
            samples = self._restarts.size(noisy=True)[1]
            return self._contests.find(budget.turn, samples, self._restarts.run is not None)
        if not self._noisy and (self._exploring.is_due or is_all):
            return self._exploring.find(budget.turn)
        return None

    def learn(self, step: Composite, record: Record, known: float, noisy: bool) -> str:
        """Take in a step, and say why the search has converged, if it has. `known` is the lowest confirmed loss."""
        resting, self._resting, converged = self._resting, "", ""
        spent = dict.fromkeys(Method, 0)
        self.best = known
        if (doubt := doubt_of(step)) is not Doubt.NONE:
            self._forget(doubt, known)
            # A poll may have been around a false point, or have had false answers.
            self._resting = resting
        if isinstance(step.sampling, Ranking):
            self.best, spent[Method.SAMPLING] = min(known, step.sampling.loss), len(step.sampling.order)
        memos = dict(_memos(step))
        if self._contests.learn(memos.pop(contests.BASE, None), record.evaluations):
            self._restarts.begin_afresh(None)
        for base, memo in memos.items():
            if base == polling.BASE:
                converged = self._polled(resting, polling.is_minimum(memo)) if doubt is Doubt.NONE else ""
            elif base == scanning.BASE:
                spent[Method.SCAN], loss = scanning.MEMO.unpack(memo)
                self.best = min(self.best, loss)
            elif base == exploring.BASE:
                self.best = min(self.best, self._exploring.learn(memo, record.loss))
            else:
                descent = self._descents.learn(base, memo, self.best)
                self.best = min(self.best, descent.loss)
                self._sharing.descended(descent, self.best)
        if any(shift.target in BASES for shift in step.shifts):
            spent[Method.DESCENTS] = record.evaluations - sum(spent.values())
        finder = _finder(step) if step.flags & steps.TAKE_CANDIDATE else None
        self._sharing.learn(spent, finder)
        if step.flags & steps.REVERT:
            self._descents.hold_best = self._held_before
        if finder:
            self._taken, self._held_before = step.taken, self._descents.hold_best
            self._descents.hold_best = finder is Method.DESCENTS
        if step.sampling:
            self._restarts.learn(step.sampling, self.best, self.averages)
        self._heed_noise(noisy, record)
        if not noisy:
            self._restarts.follow_best()
        # The verdict is kept while a point elsewhere is said to be lower, since that may be false.
        is_due = self._minima.verdict and not self._descents.tries_neighbours
        if is_due and self._minima.is_known(self.best, self._decoder.best):
            self._resting, self._minima.verdict = self._minima.verdict, ""
        if not (self._has_axes or self._exploring.is_due or converged) and self.best < math.inf:
            self._resting = "no other choice is better" if self._decoder.unordered.any() else _ALL_FIXED
        self._resting = "" if noisy else self._resting
        return converged

    def _forget(self, doubt: Doubt, known: float) -> None:
        """Forget the losses that are below the `known` one, and doubt the descents that may rest on a lie."""
        self._minima.forget_below(known)
        self._restarts.forget_below(known)
        self._exploring.forget_below(known)
        self._descents.forget_below(known)
        if doubt is Doubt.CAUGHT:
            self._descents.doubt_all(known)
        elif descent := self._descents.running.get(self._taken):
            descent.doubt()

    def _polled(self, resting: str, is_minimum: bool) -> str:
        self._polls = 0 if is_minimum else (self._polls + 1) % MOST_POLLS
        self._resting = resting if self._polls else ""
        return resting if is_minimum else ""

    def _heed_noise(self, noisy: bool, record: Record) -> None:
        """Under noise, drop the descents. If it is slight, one of the first may finish, and CMA-ES follows it."""
        self._noisy, self._noise = noisy, (record.gap or self._noise) if noisy else 0.0
        if not (noisy and self._descents.running):
            return
        lowest = self._descents.keep_lowest()
        if lowest.steps == self._decoder.generation and self._noise < SLIGHT_NOISE * abs(lowest.first_loss):
            self._restarts.begin_afresh(lowest.probe_lengths(self._noise))
        else:
            self._descents.running.clear()


def _finder(step: Composite) -> Method:
    """The method that has found a step's candidate. Any but a descent's or CMA-ES's counts as the scan's."""
    if not step.taken:
        return Method.SAMPLING
    return Method.DESCENTS if step.taken in BASES else Method.SCAN
