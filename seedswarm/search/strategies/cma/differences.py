"""Finite differences: how long the probes are, and the slopes, curvatures and noise that their losses show.

A probe is as long as it takes for the loss to bend by far more than its noise. The noise is measured as in Moré and
Wild, "Estimating computational noise", 2011, so rounding of the inputs counts as well as that of the loss. Lengths,
slopes and curvatures count in each coordinate's size.
"""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from seedswarm.core.arrays import Floats
from seedswarm.core.decoders.cma import probes
from seedswarm.core.decoders.cma.decoder import CmaDecoder
from seedswarm.core.rounds.stencils import LINE_PROBES, Stencil
from seedswarm.search.strategies.cma.choices import continuous, held
from seedswarm.search.strategies.cma.requests import entries

# Longer first probes would take the fine detail of an exact loss for noise. A round length would hide rounding.
FIRST_LENGTH = 1e-6 * math.sqrt(1.3)
# A shorter probe is lost in float64's rounding.
SHORTEST = 1e-14
# No probe is longer, however flat the loss seems.
LONGEST = 0.05
# Over a probe, the loss bends by this many times its noise. Its slope then changes it by far more.
# Without it, a loss with four decimals takes over twice the evaluations.
MARGIN = 20.0
# With both sides, a probe's bend does not bias its slope. So on a rounded loss a survey's are this many times as long.
# Without it, a loss with four decimals takes 16% more evaluations.
STRETCH = 4.0
# Noise up to this share of the loss may be that of float64. Without it, an exact loss takes 8% more evaluations.
EXACT = 1e-12
# A curvature counts as measured if it is this many times what the noise could make.
# Without it, 32 workers take 26% more turns on a loss with six digits.
FELT = 3.0
# Until it is, it is taken to be at most this many times the loss.
USUAL_CURVATURE = 10.0
# A loss that the line leaves unchanged is first taken to have six digits.
# Without it, four workers take 3% more turns on such a loss.
FLAT_NOISE = 1e-6
# A survey is repeated if most probes should have been this many times as long.
# Without it, a loss with six digits takes 14% more turns from a round start.
TOO_SHORT = 10.0
# So is one that allowed for this many times less noise than machines have since shown.
OUTDATED = 5.0
# A probe that fails is this many times shorter the next time.
# Without it, a minimum at the edge of a region that fails takes 18% more evaluations.
RETREAT = 30.0

_sound = partial(np.nan_to_num, posinf=0.0, neginf=0.0)


def points(axes: int, surveys: bool) -> int:
    """The evaluations at one centre. A survey has both sides of each axis, and the line."""
    return 1 + 2 * axes + LINE_PROBES if surveys else 1 + axes


def free_axes(decoder: CmaDecoder) -> int:
    """How many coordinates a descent can change."""
    widths = decoder.high - decoder.low
    return int(np.count_nonzero(~held(decoder) & (widths >= decoder.grains)))


@dataclass(frozen=True)
class Survey:
    """The curvature along each axis, and the standard deviation of the noise."""

    curvatures: Floats
    noise: float

    def is_rounded(self, loss: float) -> bool:
        """Whether a loss has more noise than float64 explains."""
        return self.noise > EXACT * abs(loss)

    def lengths(self, least_noise: float = 0.0) -> Floats:
        with np.errstate(all="ignore"):
            squares = 2 * MARGIN * max(self.noise, least_noise) / np.abs(self.curvatures)
        return np.sqrt(np.clip(np.nan_to_num(squares, nan=1.0), SHORTEST**2, LONGEST**2))


@dataclass(frozen=True)
class Measurement:
    loss: float
    gradient: Floats
    survey: Survey | None = None
    too_short: bool = False
    """Whether the survey has shown that noise drowned its own probes."""


class Differences:
    """Puts probes around centres, and reads their losses.

    Probes allow for `least_noise`, even where no survey has seen so much. `units` size the first.
    """

    def __init__(
        self, decoder: CmaDecoder, known: Survey | None, loss: float, least_noise: float, units: Floats
    ) -> None:
        self.is_outdated = bool(known and least_noise > OUTDATED * known.noise)
        """Whether the `known` survey was made for so much less noise that its curvatures may be false."""
        self._decoder, self._least_noise = decoder, least_noise
        self._known = None if self.is_outdated else known
        self._is_rounded = bool(self._known and self._known.is_rounded(loss))
        self._shares = FIRST_LENGTH * units / decoder.sizes
        if self._known:
            self._shares = self._known.lengths(least_noise)
        elif least_noise:
            guess = Survey(np.full(decoder.count, USUAL_CURVATURE * abs(loss)), least_noise)
            self._shares = np.maximum(self._shares, guess.lengths())
        self._is_whole = ~continuous(decoder)
        """Choices and fixed coordinates count as whole numbers that have no room to move."""

    def around(self, centre: Stencil, surveys: bool) -> Stencil:
        """Add the probes to a centre. Each points away from a near bound, and changes a whole number by one."""
        decoder, place = self._decoder, self._decoder.centre(centre)
        shares = np.minimum(STRETCH * self._shares, LONGEST) if surveys and self._is_rounded else self._shares
        ahead, behind = decoder.high - place, place - decoder.low
        room, grains = np.maximum(ahead, behind) * ~decoder.unordered, decoder.grains
        lengths = np.minimum(np.maximum(shares * decoder.sizes, SHORTEST * np.abs(place)), room / LINE_PROBES)
        lengths = np.where(self._is_whole, grains * (grains <= room), lengths)
        backwards = ahead < np.minimum(LINE_PROBES * lengths, behind)
        stencil = replace(centre, lengths=entries(np.where(backwards, -lengths, lengths)))
        # The line moves no whole number.
        skipped = LINE_PROBES if surveys and self._is_whole.all() else 0
        return replace(stencil, count=points(stencil.axes, surveys) - skipped)

    def listening(self, centre: Stencil) -> Stencil | None:
        """The line of a first survey alone. Where evaluations come one by one, it shows the noise for less."""
        stencil = self.around(centre, surveys=True)
        if self._known or self._least_noise or self._is_whole.all() or stencil.axes < 2:
            return None
        return replace(stencil, first=stencil.count - LINE_PROBES, count=LINE_PROBES)

    def noise_on(self, loss: float, line: Floats) -> float:
        """The noise that the losses of a line show. `loss` is that of its centre."""
        with np.errstate(all="ignore"):
            changes = np.append(0.0, line - loss)
            noise = max(_noise(changes), self._least_noise, math.ulp(loss), 1e-300)
            # Rounded losses may lie on a straight line by luck, but their digits give them away.
            is_short = all(math.isclose(each, float(f"{each:.7g}"), rel_tol=1e-14) for each in line.tolist())
            if np.diff(changes).all() and not (is_short and len(line) and noise < EXACT * abs(loss)):
                return noise
        return max(noise, self._known.noise if self._known else FLAT_NOISE * abs(loss))

    def read(self, stencil: Stencil, losses: Floats) -> Measurement:
        """What the losses of a stencil show. Where it has one side only, the known curvatures correct its slopes."""
        decoder, loss, count = self._decoder, float(losses[0]), stencil.axes
        if loss == math.inf or not count:
            return Measurement(loss, np.zeros(decoder.count))
        lengths, centre, changes = np.array(stencil.lengths), decoder.centre(stencil), losses[1:] - loss
        with np.errstate(all="ignore"):
            near, slopes = self._slopes(centre, lengths, changes[:count])
            if len(changes) == count:
                return Measurement(
                    loss, _sound(slopes - (self._known.curvatures if self._known else 0) * near / 2)
                )
            opposites = probes.opposites(centre, lengths, decoder.low, decoder.high)
            far, other_slopes = self._slopes(centre, opposites, changes[count : 2 * count])
            curvatures = 2 * (slopes - other_slopes) / (near - far)
            gradient = np.where(np.isfinite(slopes), slopes - _sound(curvatures) * near / 2, other_slopes)
            survey = self._survey(loss, curvatures, near, self.noise_on(loss, losses[1 + 2 * count :]))
        probed = (lengths != 0) & ~self._is_whole
        drowned = survey.lengths() > TOO_SHORT * np.abs(near)
        return Measurement(loss, _sound(gradient), survey, bool(2 * (drowned & probed).sum() > probed.sum()))

    def _slopes(self, centre: Floats, moves: Floats, changes: Floats) -> tuple[Floats, Floats]:
        """How far each probe went, and its slope. That is not finite for one that failed, or went nowhere."""
        reach, rises = self._decoder.confined(centre + moves) - centre, np.zeros(len(moves))
        reach[self._is_whole & (np.abs(reach) < 0.999 * np.abs(moves))] = 0
        reach, rises[moves != 0] = reach / self._decoder.sizes, changes
        return reach, rises / reach

    def _survey(self, loss: float, curvatures: Floats, lengths: Floats, noise: float) -> Survey:
        known = self._known
        hidden = 2 * noise / lengths**2
        guesses = np.clip(
            np.abs(known.curvatures) if known else USUAL_CURVATURE * abs(loss), 1e-6 * hidden, hidden
        )
        measured = np.where(np.abs(curvatures) > FELT * hidden, curvatures, guesses)
        after_failure = hidden * MARGIN * RETREAT**2 * ~self._is_whole
        return Survey(_sound(np.where(np.isfinite(curvatures), measured, after_failure)), noise)


def _noise(line: Floats) -> float:
    """The noise in evenly spaced losses. Their high differences leave nothing of a smooth curve."""
    estimates = [
        math.hypot(*np.diff(line, order).tolist())
        / math.sqrt((len(line) - order) * math.comb(2 * order, order))
        for order in range(3, len(line) - 1)
    ]
    return min(estimates, default=0.0) if math.isfinite(sum(estimates)) else 0.0
