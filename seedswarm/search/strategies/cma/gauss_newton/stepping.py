"""One generation of a Gauss-Newton descent: which points it evaluates, by how many workers it has.

| workers, for n coordinates | a round                                                                        |
| one                        | evaluates the model's minimum, or after a failure probes the least known slope |
| up to n                    | probes some of the least known slopes at that trial point too                  |
| from n + 1                 | probes them all, at as many trial points as there are workers for              |

Narrow rounds follow each other within one generation, since each generation has its parent evaluated again.
"""

from __future__ import annotations

import math
from dataclasses import replace
from itertools import compress

import numpy as np
from numpy.typing import NDArray

from seedswarm.core.arrays import Floats
from seedswarm.core.decoders.cma.decoder import CmaDecoder
from seedswarm.core.decoders.cma.steps import Shift
from seedswarm.core.rounds.stencils import BEST, Stencil
from seedswarm.search.strategies.cma.descent import Needs
from seedswarm.search.strategies.cma.differences import SHORTEST, free_axes
from seedswarm.search.strategies.cma.gauss_newton import progress, units
from seedswarm.search.strategies.cma.gauss_newton.fit import Fit, projections
from seedswarm.search.strategies.cma.gauss_newton.frame import Frame
from seedswarm.search.strategies.cma.gauss_newton.model import UNKNOWN, Model
from seedswarm.search.strategies.cma.gauss_newton.state import Point, State, longest
from seedswarm.search.strategies.cma.memos import Place
from seedswarm.search.strategies.cma.requests import Finding, Request, Requesting, stencil_at

# That of the trust region, as a share of a large change.
FIRST_RADIUS = 0.25
# A probe at the centre is this share of the radius. So long a secant sees past rounding, and stays of use for longer.
# With very short ones, fits take 50% more evaluations, and rounded fits three times as many.
PROBE_SHARE = 0.3
# Probes around a trial point are this share of the step to it. With very short ones, fits take 60% more turns.
TRIAL_PROBE_SHARE = 0.1
# A slope is known well enough if a probe of this many radii would give it as well. If none is ever measured again,
# rounded fits take four times the evaluations.
WELL_KNOWN = 6.0
# The shares of a step that are tried at once, as far as the workers go. With one, 64 workers take 11% more turns.
TRIALS = 1.0, 0.4, 2.0, 0.15
# A descent has stalled if its model promises less than this share.
LEAST_GAIN = 1e-9
# If the model still promises more from so short a step, the fit is exact but for rounding.
EXACT_STEP = 1e-13
# A generation of narrow rounds ends after so many evaluations, or one for each coordinate. That saves 3%.
FEWEST_EVALUATIONS = 10
# It ends sooner if its steps are this share of the way that it has come, since that travels as float32.
FINEST = 1e-4

Mask = NDArray[np.bool_]


def needs(decoder: CmaDecoder) -> Needs:
    step_bytes = longest(decoder.count, projections(decoder))
    return Needs(free_axes(decoder) + 1, len(TRIALS), math.inf, step_bytes, step_bytes)


class FitStep:
    """Finds a Gauss-Newton descent's next step."""

    def __init__(self, decoder: CmaDecoder, fit: Fit) -> None:
        self._decoder, self._fit, self._axes = decoder, fit, fit.axes
        self._count = int(self._axes.sum())
        self._centre = stencil_at(decoder, fit.base if fit.steps else BEST, fit.point)
        """The stencil of the lowest trial point so far."""
        self._frame = Frame(decoder, self._axes, self._centre.base, fit.units)
        self._evaluations = 0
        self._has_moved = False

    def find(self, workers: int, later_workers: int) -> Requesting[Finding]:
        """The first round has so many `workers`, and any others so many `later_workers`."""
        fit, is_wide = self._fit, workers > self._count
        state, place = fit.state, Place.TRIAL
        if state is None or fit.is_doubted:
            state, place = (yield from self._begin(is_wide)), Place.OWN if fit.steps else fit.began
        enough = 1 if is_wide else max(FEWEST_EVALUATIONS, self._count + 1)
        # Slopes that the step has no room for must first have been used.
        while self._evaluations < enough or not (fit.keeps_slopes or self._has_moved):
            width = later_workers if self._evaluations else workers
            if state.has_stalled or not (advanced := (yield from self._advance(state, width))):
                break
            state = advanced
        if not self._evaluations:
            # The model alone has shown that it has stalled, but every generation has a round.
            yield from self._evaluate([self._centre])
        offset = np.array(self._centre.offset or np.zeros(self._decoder.count))
        return Finding(state.centre.loss, None, Shift(fit.base, self._centre.base, offset), state.pack(place))

    def _begin(self, is_wide: bool) -> Requesting[State]:
        """Measure the descent's own point, and a probe along each axis."""
        lengths = np.full(self._count, FIRST_RADIUS * (TRIAL_PROBE_SHARE if is_wide else PROBE_SHARE))
        ((centre, *probes),) = yield from self._evaluate([self._frame.with_probes(self._centre, lengths)])
        state = State((centre,), self._fit.units.copy(), FIRST_RADIUS, centre.loss, centre.loss)
        if not (0 < centre.loss < math.inf and self._count):
            return replace(state, has_stalled=True)
        widths = (self._decoder.high - self._decoder.low) / state.units
        most = np.where(self._frame.grains, 0.0, np.maximum(widths[self._axes], 1.0))
        factors, probes = yield from units.rescaled(
            centre, probes, most, lambda each: self._probe(each * lengths)
        )
        state.units[self._axes] *= factors
        self._frame = Frame(self._decoder, self._axes, self._centre.base, state.units)
        return self._with_probes(state, centre, probes)

    def _probe(self, lengths: Floats) -> Requesting[list[Point]]:
        """Evaluate probes around the centre."""
        stencil = self._frame.with_probes(self._centre, lengths)
        (probes,) = yield from self._evaluate([replace(stencil, first=1, count=stencil.count - 1)])
        return probes

    def _advance(self, state: State, workers: int) -> Requesting[State | None]:
        """Evaluate one round, unless the model shows that the descent has stalled. None ends the generation."""
        model, radius = state.model(self._axes), state.radius
        # A whole number is held still once a step of one would leave the trust region.
        free = self._frame.grains <= radius
        uncertainties = model.uncertainties() * free
        unknown = int((uncertainties > UNKNOWN / 100).sum())
        poorly_known = int((uncertainties > WELL_KNOWN * radius).sum())
        if not unknown:
            step = self._step(model, state.centre, free, radius)
            length = float(np.linalg.norm(step))
            is_promising = 1 - model.loss(step) > LEAST_GAIN
            if is_promising and length < EXACT_STEP:
                return replace(state, radius=0.0, has_stalled=True)
            if not (is_promising or poorly_known):
                return replace(state, has_stalled=True)
            if is_promising and not (state.checks and poorly_known):
                if self._has_moved and length < FINEST * np.abs(self._centre.offset / state.units).max():
                    return None
                return (yield from self._try(state, model, free, step, workers, not poorly_known))
        axes = model.least_known(free, max(unknown, min(poorly_known, workers)))
        probes = yield from self._probe(self._lengths(state, model, axes, PROBE_SHARE * radius))
        state = self._with_probes(replace(state, checks=False), state.centre, probes)
        return progress.judged(state, len(probes), self._count)

    def _step(self, model: Model, centre: Point, free: Mask, radius: float) -> Floats:
        """The model's lowest move. Whole numbers stay whole, and the other coordinates follow them."""
        low, high = (each * free for each in self._frame.room(centre.coordinates))
        step, whole = model.lowest(low, high, radius), self._frame.grains > 0
        if not step[whole].any():
            return step
        grains = self._frame.grains[whole]
        rounded = np.clip(
            np.rint(step[whole] / grains), np.ceil(low[whole] / grains), np.floor(high[whole] / grains)
        )
        steps = []
        for moves in (rounded * grains, 0 * grains):
            low[whole] = high[whole] = moves
            steps.append(model.lowest(low, high, math.hypot(radius, *moves.tolist())))
        return min(steps, key=model.loss)

    def _try(
        self, state: State, model: Model, free: Mask, step: Floats, workers: int, is_known: bool
    ) -> Requesting[State]:
        """Evaluate trial points, with probes around each for the workers that are left."""
        centre, frame, length = state.centre, self._frame, float(np.linalg.norm(step))
        axes, steps = model.least_known(free, workers - 1), [step]
        for share in TRIALS[1 : workers // (len(axes) + 1)]:
            # The model's own minimum may fall short, since projections distort its curvature.
            is_beyond = share > 1 and length < 0.9 * state.radius
            steps.append(
                np.where(frame.grains, step, share * step)
                if is_beyond
                else self._step(model, centre, free, share * length)
            )
        centres = [frame.moved(centre.coordinates, each) for each in steps]
        lengths = [float(np.linalg.norm(each)) for each in steps]
        found = yield from self._evaluate(
            [
                frame.with_probes(each, self._lengths(state, model, axes, TRIAL_PROBE_SHARE * distance))
                for each, distance in zip(centres, lengths, strict=True)
            ]
        )
        best = min(range(len(found)), key=lambda place: found[place][0].loss)
        (trial, *probes), trials = found[best], [each[0] for each in found]
        promised = max(1 - model.loss(steps[best if lengths[best] < length else 0]), LEAST_GAIN)
        share = (1 - trial.loss / centre.loss) / promised
        state = progress.resized(
            state, share, lengths[best] if share > 0 else min(lengths), is_known or share == -math.inf
        )
        if trial.loss < centre.loss:
            self._centre, self._has_moved = centres[best], True
            state = self._with_probes(state, trial, probes, trials)
        else:
            state = self._with_probes(state, centre, [], trials + probes)
        return progress.judged(state, 1 + len(probes), self._count)

    def _with_probes(
        self, state: State, centre: Point, probes: list[Point], others: list[Point] | None = None
    ) -> State:
        """Add the new points that are usable. If a probe is not, the next are shorter and point the other way."""
        usable = state.usable(centre, new := probes + (others or []))
        if not all(usable[: len(probes)]):
            state = replace(state, radius=progress.SHRINK * state.radius, reverses=not state.reverses)
        return state.around(centre, list(compress(new, usable)), self._axes)

    def _lengths(self, state: State, model: Model, axes: list[int], length: float) -> Floats:
        """The probes along some axes, which point downhill."""
        lengths = np.zeros(self._count)
        lengths[axes] = max(length, SHORTEST) * (-1 if state.reverses else 1)
        return np.where(model.slopes @ model.centre > 0, -lengths, lengths)

    def _evaluate(self, stencils: list[Stencil]) -> Requesting[list[list[Point]]]:
        reply = yield Request(tuple(stencils), projections=projections(self._decoder))
        self._evaluations += len(reply.values)
        # Only a liar has a loss below zero, or a projection that is several times the residuals' whole length.
        rows = zip(np.maximum(reply.values, 0.0).tolist(), np.clip(reply.projections, -8, 8), strict=True)
        return [
            [Point(place, *next(rows)) for place in self._decoder.points(stencil, range(stencil.count))]
            for stencil in stencils
        ]
