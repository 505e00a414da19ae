"""One step of a quasi-Newton descent: which points it evaluates, by how many workers it has.

| workers, for n coordinates | a step                                                                  |
| up to n                    | searches along its path, and then takes differences at the lowest point |
| from n + 1                 | takes differences at each trial point at once, and so lasts one turn    |
| from (n + 1)(n + 2)        | does so at n side points too, which give the Hessian                    |
"""

from __future__ import annotations

import math
from dataclasses import replace

import numpy as np

from seedswarm.core.arrays import Floats
from seedswarm.core.decoders.cma.decoder import CmaDecoder
from seedswarm.core.decoders.cma.steps import Shift
from seedswarm.core.rounds.stencils import BEST, LINE_PROBES, Stencil
from seedswarm.search.strategies.cma import differences, memos, quasi_newton
from seedswarm.search.strategies.cma.descent import Needs
from seedswarm.search.strategies.cma.differences import Differences, Measurement
from seedswarm.search.strategies.cma.line_search import search_line
from seedswarm.search.strategies.cma.memos import Memo, Place
from seedswarm.search.strategies.cma.quasi_newton import Path
from seedswarm.search.strategies.cma.quasi_newton_descent import QuasiNewtonDescent
from seedswarm.search.strategies.cma.requests import Finding, Request, Requesting, cut, stencil_at

# The shares of a step that are tried at once, as far as the workers go. With one, 32 workers take 7% more turns.
TRIALS = 1.0, 0.3, 2.5, 0.08, 0.55, 1.6, 0.02, 0.15
# After so many steps in a row that fit the model, a few workers do without the search along the path too.
# Without it, 16 workers take 5% more turns on a valley of 20 parameters, but 6 workers take 4% fewer.
SURE_STEPS = 2
# With side points, there are at least so many trial points.
FEWEST_TRIALS = 2
# Side points lie this share of the step away. So wide a secant sees through ripples that would mislead Newton's method.
SIDE_SHARE = 0.6
# The Hessian's factor goes into the step, and takes 8 kB for so many coordinates.
MOST_HESSIAN_COORDINATES = 64


def hessian_workers(decoder: CmaDecoder) -> float:
    """The fewest workers with which a step measures the Hessian."""
    axes = differences.free_axes(decoder)
    return (axes + FEWEST_TRIALS) * (axes + 1) if decoder.count <= MOST_HESSIAN_COORDINATES else math.inf


def needs(decoder: CmaDecoder) -> Needs:
    first = differences.points(differences.free_axes(decoder), surveys=True)
    step_bytes = (memos.longest(decoder.count, with_factor) for with_factor in (False, True))
    return Needs(first, len(TRIALS), hessian_workers(decoder), *step_bytes)


class Step:
    """Finds a descent's next step. Its probes allow for `least_noise`, on a loss of about `loss`."""

    def __init__(
        self, decoder: CmaDecoder, descent: QuasiNewtonDescent, loss: float, least_noise: float
    ) -> None:
        self._decoder, self._descent = decoder, descent
        self._differences = Differences(decoder, descent.survey, loss, least_noise, descent.units)
        self._path = None if self._differences.is_outdated else descent.path()
        self._source = descent.base if descent.steps else BEST
        self._own = Place.OWN if descent.steps else descent.began

    def find(self, workers: int, is_alone: bool) -> Requesting[Finding]:
        """Only a descent that `is_alone` in its rounds can ask for the objective's gradient."""
        decoder = self._decoder
        has_gradient = (
            is_alone and "gradient" in decoder.description.offers and not decoder.settings.dimensions
        )
        is_unsure = self._path and self._descent.fitting_steps < SURE_STEPS
        if has_gradient or workers == 1 or (is_unsure and workers <= differences.free_axes(decoder)):
            centre, memo = yield from self._line_first(workers, has_gradient)
        else:
            centre, memo = yield from self._all_at_once(workers)
        offset = np.array(centre.offset) if centre.offset else np.zeros(decoder.count)
        return Finding(memo.found.loss, None, Shift(self._descent.base, self._source, offset), memo.pack())

    def _line_first(self, workers: int, has_gradient: bool) -> Requesting[tuple[Stencil, Memo]]:
        decoder, descent = self._decoder, self._descent
        path, share, loss = self._path, 0.0, math.inf
        if path and len(path.whole):
            share, loss = yield from self._search(path, workers, path.least_share)
            path = path if share else descent.path(holds_whole=True)
        if path and not share:
            share, loss = yield from self._search(path, workers, 0.0)
        if path and share:
            centre, place = self._centre(path.at(share)), Place.TRIAL
        else:
            centre, place = self._centre(0.0), self._own
            loss = float((yield Request((centre,))).values[0])
        if loss == math.inf:
            return centre, Memo(place, Measurement(loss, np.zeros(decoder.count)))
        if has_gradient:
            slopes = (yield Request((centre,), gradient=True)).values
            if np.isfinite(slopes).all():
                return centre, Memo(place, Measurement(loss, slopes * decoder.sizes))
        found = yield from self._differentiate(centre, loss, descent.needs_survey or not share, workers)
        return centre, Memo(place, found, fits=0.5 <= share <= 2)

    def _differentiate(
        self, centre: Stencil, loss: float, surveys: bool, workers: int
    ) -> Requesting[Measurement]:
        """Take differences around a centre whose loss is known."""
        heard: Floats = np.zeros(0)
        if line := self._differences.listening(centre) if workers < LINE_PROBES else None:
            heard = (yield Request((line,))).values
            self._differences = Differences(
                self._decoder, None, loss, self._differences.noise_on(loss, heard), self._descent.units
            )
        stencil = self._differences.around(centre, surveys)
        if not stencil.axes:
            return self._differences.read(stencil, np.array([loss]))
        heard = heard if line and line.lengths == stencil.lengths else heard[:0]
        probes = (yield Request((replace(stencil, first=1, count=stencil.count - 1 - len(heard)),))).values
        return self._differences.read(stencil, np.concatenate([[loss], probes, heard]))

    def _search(self, path: Path, workers: int, least: float) -> Requesting[tuple[float, float]]:
        return search_line(
            lambda share: self._centre(path.at(share)), self._descent.loss, path.slope, workers, least
        )

    def _all_at_once(self, workers: int) -> Requesting[tuple[Stencil, Memo]]:
        decoder, descent = self._decoder, self._descent
        axes, path = differences.free_axes(decoder), self._path
        count = max(1, workers // differences.points(axes, False))
        trials: list[Floats] = [np.zeros(decoder.count)]
        sides, factor = [], None
        if path:
            if workers >= hessian_workers(decoder):
                factor = quasi_newton.factor_of(descent.model())
                sides = [path.at(1.0) + side for side in self._sides(factor, path, axes)]
            trials = [path.at(share) for share in TRIALS[: count - len(sides)]]
        # One survey is enough, and takes the place of a trial point if there is one to spare.
        surveys = descent.needs_survey or not path
        if surveys and len(trials) > FEWEST_TRIALS and len(trials) + len(sides) + 1 >= count:
            trials = trials[: max(FEWEST_TRIALS, len(trials) - 2)]
        stencils = [
            self._differences.around(self._centre(move), surveys and not place)
            for place, move in enumerate(trials + sides)
        ]
        losses = (yield Request(tuple(stencils))).values
        found = list(map(self._differences.read, stencils, cut(losses, (each.count for each in stencils))))
        lowest = min(range(len(found)), key=lambda place: found[place].loss)
        sound = [
            place for place in range(len(trials), len(found)) if found[place].loss + found[0].loss < math.inf
        ]
        if factor is not None and sound:
            centres = np.array([decoder.centre(stencil) / decoder.sizes for stencil in stencils])
            gradients = np.array([each.gradient for each in found])
            factor = quasi_newton.measured_factor(
                factor, (centres[sound] - centres[0]).T, (gradients[sound] - gradients[0]).T
            )
        chosen = replace(found[lowest], survey=found[0].survey)
        if not path:
            return stencils[lowest], Memo(self._own, chosen)
        fits = found[0].loss < descent.loss
        return stencils[lowest], Memo(Place.TRIAL, chosen, factor if sound else None, fits)

    def _sides(self, factor: Floats, path: Path, count: int) -> Floats:
        """Random moves, one a row, that are at right angles and of one length as the model measures those."""
        decoder = self._decoder
        rng = np.random.default_rng([decoder.seed, decoder.generation, self._descent.base])
        length = SIDE_SHARE * np.linalg.norm(np.linalg.solve(factor.T, path.direction))
        sides = length * np.linalg.qr(rng.normal(size=(decoder.count, count)))[0].T @ factor
        grains = decoder.grains / decoder.sizes
        sides[:, grains > 0] = np.rint(sides[:, grains > 0] / grains[grains > 0]) * grains[grains > 0]
        return sides * ~decoder.unordered

    def _centre(self, move: Floats | float) -> Stencil:
        """The stencil of the one point to which a move leads from the descent's own."""
        return stencil_at(self._decoder, self._source, self._descent.point + move * self._decoder.sizes)
