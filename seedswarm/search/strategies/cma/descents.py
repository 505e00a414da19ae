"""The descents that are under way, and where the next ones begin."""

from __future__ import annotations

from collections.abc import Iterator
from enum import Enum, auto
from itertools import chain, islice

import numpy as np

from seedswarm.core.arrays import Floats
from seedswarm.core.decoders.cma.decoder import CmaDecoder
from seedswarm.search.strategies.cma import places, scanning
from seedswarm.search.strategies.cma.alternatives import Alternatives
from seedswarm.search.strategies.cma.descent import Descent
from seedswarm.search.strategies.cma.gauss_newton.fit import Fit
from seedswarm.search.strategies.cma.memos import Place, place_of
from seedswarm.search.strategies.cma.minima import SAME_PLACE, Minima
from seedswarm.search.strategies.cma.quasi_newton_descent import QuasiNewtonDescent

# Each descent adds about eight bytes for each coordinate to the step, which every node is sent.
MOST_DESCENTS = 6
BASES = range(scanning.BASE + 1, scanning.BASE + 1 + MOST_DESCENTS)


class _Redo(Enum):
    """Whether a descent has begun again at the best point, in case a lie had stopped the one that found it."""

    NEVER = auto()
    DUE = auto()
    DONE = auto()


class Descents:
    """Begins the first descent at the start, and others at random places.

    Whenever another search has found the best point, one begins there, so a descent that failed is tried again. A
    change of a whole number may pay only once the other parameters have followed it, so the lowest minimum's
    neighbours get a descent each. So do its other choices.
    """

    def __init__(self, decoder: CmaDecoder, minima: Minima) -> None:
        self.running: dict[int, Descent] = {}
        """By their bases."""
        self.begun = 0
        self.finished = 0
        """The first that has ended, and those from random places since."""
        self.hold_best = True
        """Whether a descent has found the best point."""
        self.units = decoder.sizes
        """Those of the descent that last held the best point."""
        self._decoder, self._minima = decoder, minima
        self._last_began = Place.RANDOM
        self._lowest: Descent | None = None
        """Of those that have ended."""
        self._redo = _Redo.NEVER
        self._neighbours: list[Floats] = []
        """Those of its end that are still to be tried."""
        self._alternatives = Alternatives(decoder)
        self._opening = 0
        """The generations before the first descent."""

    @property
    def tries_choices(self) -> bool:
        return bool(self._alternatives.starts) or any(
            each.began is Place.CHOICE for each in self.running.values()
        )

    @property
    def tries_neighbours(self) -> bool:
        is_trying = any(each.began is Place.NEIGHBOUR for each in self.running.values())
        return is_trying or bool(self._neighbours) or self.tries_choices

    def in_order(self, most: int) -> list[Descent]:
        """Up to `most` descents: those that are under way, the lowest first, and then new ones."""
        decoder, running = self._decoder, sorted(self.running.values(), key=lambda each: each.loss)
        free = [base for base in BASES if base not in self.running]
        is_polishing = any(each.began is Place.BEST for each in running)
        is_due = self._last_began is not Place.BEST or bool(running)
        if decoder.unordered.any():
            # On a plateau, one descent after another from the best point would keep the other choices waiting.
            is_due = self._last_began is not Place.BEST and not self._has_ended_at_best()
        if not self.begun or (
            not is_polishing and (self._redo is _Redo.DUE or (is_due and not self.hold_best))
        ):
            running.insert(
                0, self._create(free.pop() if free else running.pop().base, decoder.best, Place.BEST)
            )
        return list(islice(chain(running, self._new(free)), most))

    def _has_ended_at_best(self) -> bool:
        """Whether the lowest descent has ended at the best point, but for rounding."""
        decoder, lowest = self._decoder, self._lowest
        return bool(lowest and (np.abs(lowest.point - decoder.best) <= SAME_PLACE * decoder.sizes).all())

    def _new(self, bases: list[int]) -> Iterator[Descent]:
        decoder = self._decoder
        for base, neighbour in zip(bases, self._neighbours, strict=False):
            yield self._create(base, neighbour, Place.NEIGHBOUR, self._lowest)
        bases, starts = bases[len(self._neighbours) :], self._alternatives.starts
        for base, start in zip(bases, starts, strict=False):
            yield self._create(base, start, Place.CHOICE)
        for base in bases[len(starts) :]:
            start = places.random_place(decoder, base, *self._region())
            yield self._create(base, start, Place.RANDOM)

    def _region(self) -> tuple[Floats, float, Floats]:
        """The spreads of random starts, their share, and their centre if there is no box.

        A fit that goes astray ends far out, where its model no longer depends on some parameter. So the next
        begins near the start.
        """
        decoder = self._decoder
        if decoder.description.residuals:
            widths = decoder.high - decoder.low
            spreads = np.where(widths <= 1.01 * decoder.sizes, widths, np.minimum(self.units, widths))
            return spreads, decoder.settings.sigma, np.zeros(decoder.count)
        return places.usual_spreads(decoder), decoder.settings.sigma, decoder.best

    def _create(self, base: int, start: Floats, began: Place, like: Descent | None = None) -> Descent:
        if self._decoder.description.residuals:
            return Fit(self._decoder, base, start, began, self.units)
        return QuasiNewtonDescent(self._decoder, base, start, began, like)

    def keep_lowest(self) -> Descent:
        """Drop all that are under way but one."""
        lowest = min(self.running.values(), key=lambda each: each.loss)
        self.running = {lowest.base: lowest}
        return lowest

    def forget_below(self, known: float) -> None:
        """Forget a descent that ended below the lowest loss that is `known`. One then begins at the best point."""
        if self._lowest and self._lowest.loss < known:
            self._lowest, self._redo = None, _Redo.DUE
            self._alternatives.forget()

    def doubt_all(self, known: float) -> None:
        """Put all descents in doubt. If the one that found the best point has ended, it begins again, but only once."""
        for descent in self.running.values():
            descent.doubt()
        if self._lowest and self._lowest.loss <= known and self._redo is _Redo.NEVER:
            self._redo = _Redo.DUE
        # A second opinion that a lie may have spoilt is asked for again.
        self.finished = min(self.finished, 1)

    def learn(self, base: int, memo: bytes, best: float) -> Descent:
        """Take in one descent's part of a step, and return that descent."""
        if begins := (place := place_of(memo)) not in (Place.TRIAL, Place.OWN):
            self._begin(base, place)
        descent = self.running[base]
        descent.learn(memo, best)
        self.units = descent.units if descent.loss <= best else self.units
        if begins:
            self._minima.began(descent.first_loss)
        # A second fit need not polish a minimum that is known.
        is_second = descent.began is Place.RANDOM and self._decoder.description.residuals
        if is_second and not descent.is_doubted and self._minima.is_known(descent.loss, descent.point):
            descent.ended = True
        if descent.ended:
            self._end(descent, best)
        else:
            self.running[base] = descent.successor()
        return descent

    def _begin(self, base: int, place: Place) -> None:
        start, is_neighbour = self._decoder.base(base), place is Place.NEIGHBOUR
        self.running[base] = self._create(base, start, place, self._lowest if is_neighbour else None)
        if not self.begun:
            self._opening = self._decoder.generation - 1
        if place is Place.CHOICE:
            self._alternatives.began(start)
        self.begun, self._last_began = self.begun + 1, place
        if place is Place.BEST and self._redo is _Redo.DUE:
            self._redo = _Redo.DONE
        self._neighbours = [each for each in self._neighbours if self._whole_steps(each, start).any()]

    def _end(self, descent: Descent, best: float) -> None:
        del self.running[descent.base]
        self.finished += descent.began is Place.RANDOM or not self.finished
        before = self._lowest
        # One that never fell may only have met the same plateau, unless it began on the very same whole numbers.
        began_there = before and self._is_same_cell(descent.point, before.point)
        is_independent = descent.began is Place.RANDOM and bool(
            descent.loss < descent.first_loss or began_there
        )
        polishes = descent.began is Place.BEST and descent.steps < self._decoder.generation - self._opening
        self._minima.descended(descent.loss, descent.point, is_independent, polishes, descent.rounding)
        if descent.loss <= best < np.inf and not (before and before.loss <= descent.loss):
            self._lowest = descent
            self._alternatives.around(descent.point)
            if not before or self._whole_steps(descent.point, before.point).any():
                came_from = [before.point] if before else []
                self._neighbours = [
                    each
                    for each in places.neighbours(self._decoder, descent.point)
                    if all(self._whole_steps(each, known).any() for known in came_from)
                ]

    def _is_same_cell(self, one: Floats, other: Floats) -> bool:
        """Whether two points have the same whole numbers and choices, and no other parameter that can change."""
        decoder = self._decoder
        reach = np.where(decoder.unordered, decoder.grains / 2, decoder.grains)
        return bool(((np.abs(one - other) < reach) | (decoder.high == decoder.low)).all())

    def _whole_steps(self, one: Floats, other: Floats) -> Floats:
        """By how much each whole number differs between two points."""
        grains = self._decoder.grains
        return np.rint((one - other)[grains > 0] / grains[grains > 0])
