"""Measures how the residuals change with each parameter at one point, and how much of that may be error.

Probes begin short, and are lengthened until their differences stand clear of the noise. That is measured along a line,
as in Moré and Wild, "Estimating computational noise", 2011, so it includes the rounding of inputs.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from seedswarm.core.arrays import Floats
from seedswarm.core.decoders.cma import probes
from seedswarm.core.decoders.cma.decoder import CmaDecoder
from seedswarm.core.rounds.round import Round
from seedswarm.core.rounds.stencils import BEST, Stencil
from seedswarm.search.error_bars import MOST_ROUNDS
from seedswarm.search.rounds import Asking
from seedswarm.search.strategies.cma.requests import entries, singles

# The first probes, as a share of each parameter's unit. A round length would hide the rounding of inputs.
FIRST_LENGTH = 1e-5 * math.sqrt(1.3)
# No probe is longer.
LONGEST = 0.125
# A probe is resized until its bias is as large as its noise, but grows by at most this factor at a time.
MOST_GROWTH = 40.0
# Another round is not worth it if no probe would change by more than this factor.
SETTLED = 1.5
# The bias of a central difference is a sixth of the third derivative. That is only guessed, so this is three times it.
# With no bias, the standard errors of a rounded model are out by 15%, and not by 1%.
BIAS = 0.5
# A change that is more than this many times its error may be real,
FAINT = 1.5
# and from this many times on it surely is.
FELT = 5.0
# From this many times on, the line is long enough to show all of the rounding.
STIRRED = 6.0
# A measurement is good enough if every combination of parameters makes this many times.
ENOUGH = 20.0
# If it is cut short, it stands only if each parameter alone makes this many times, or all combinations are felt.
SHARP = 1e4
# Without rounding, that takes at most so many rounds.
USUAL_ROUNDS = 2
# The points on the line. With the centre they give two third differences.
LINE = 4

Mask = NDArray[np.bool_]
RoundOf = Callable[[tuple[Stencil, ...], int], Round | None]
"""Makes the round of some stencils, given the rounds so far. It gives None if there can be no more."""


@dataclass(frozen=True)
class Jacobian:
    loss: float
    axes: Mask
    """The parameters that were measured."""
    changes: Floats
    """For each of those, a row: the change of the projected residuals over its probe, in units of its own error."""
    lengths: Floats
    """How far each has to move, in units of position, to change the residuals by its row."""

    def only(self, kept: Mask) -> Jacobian:
        """The same with some of its rows."""
        axes = self.axes.copy()
        axes[self.axes] = kept
        return Jacobian(self.loss, axes, self.changes[kept], self.lengths[kept])

    def clarity(self) -> tuple[int, float]:
        """How many combinations of parameters are felt, and how strongly the weakest of those is."""
        strengths = np.linalg.svd(self.changes, compute_uv=False)
        felt = strengths[strengths > FELT]
        return len(felt), float(felt[-1]) if len(felt) else 0.0


def evaluations(axes: int) -> int:
    """What one round of a measurement takes."""
    return 1 + 2 * axes + LINE


def measure(
    decoder: CmaDecoder, centre: Floats, units: Floats, axes: Mask, round_of: RoundOf
) -> Asking[Jacobian | None]:
    """Measure along some axes, and drop any along which the objective fails. None if it cannot be done."""
    offset = entries(centre - decoder.best)
    centre = decoder.centre(Stencil(BEST, offset))
    ahead, behind = decoder.high - centre, centre - decoder.low
    longest = np.minimum(LONGEST * units, np.maximum(ahead, behind) / LINE)
    lengths, best, known_noise = np.minimum(FIRST_LENGTH * units, longest), None, math.inf
    is_inside, has_shown = np.minimum(ahead, behind) > lengths, np.zeros(len(axes), bool)
    for number in range(MOST_ROUNDS):
        signed = singles(np.where(ahead < behind, -lengths, lengths) * axes)
        if not (axes.any() and (round := round_of(_stencils(offset, signed, is_inside), number))):
            # Probes that are still too short would make parameters seem undetermined.
            is_sharp = best and np.linalg.norm(best.changes, axis=1).min() > SHARP
            return best if is_sharp or (best and best.clarity()[0] == axes.sum()) else None
        answers = yield round
        losses = np.maximum(round.table(answers)[0] + round.reference, 0.0)
        if (failed := np.isinf(losses)).any():
            beside = failed[1:-LINE].reshape(2, -1).any(axis=0)
            if best or failed[0] or not beside.any():
                break
            axes = axes & ~np.isin(np.arange(len(axes)), np.flatnonzero(axes)[beside])
            continue
        residuals = np.sqrt(losses)[:, None] * round.projection_table(answers)
        seconds = probes.opposites(centre, signed, decoder.low, decoder.high)[axes] / signed[axes]
        noise = min(known_noise, _line_noise(residuals))
        changes, noises, biases = _read(residuals, seconds, noise)
        errors = np.hypot(noises, biases)
        found = Jacobian(float(losses[0]), axes, changes / errors[:, None], signed[axes] / errors)
        best = found if not best or found.clarity() >= best.clarity() else best
        effects, growth = np.linalg.norm(found.changes, axis=1), np.ones(len(axes))
        # Longer probes would only add their bias to the line.
        known_noise = noise if effects.max() > STIRRED else known_noise
        balanced = np.cbrt(noises / np.maximum(biases, noises / MOST_GROWTH**3))
        has_shown[axes] |= effects > FAINT
        # Until a probe has shown an effect, what looks like its bias may be one step of the model's rounding.
        is_too_long = has_shown[axes] & (SETTLED * balanced < 1)
        growth[axes] = np.where((effects > ENOUGH) | is_too_long, balanced, MOST_GROWTH)
        lengths, last = np.minimum(growth * lengths, longest), lengths
        is_settled = (lengths <= SETTLED * last) & (last <= SETTLED * lengths)
        if best.clarity() >= (axes.sum(), ENOUGH) or is_settled.all():
            break
    return best


def _stencils(offset: tuple[float, ...], lengths: Floats, is_inside: Mask) -> tuple[Stencil, Stencil]:
    """The centre with two probes along each axis, and the line. That keeps off bounds, where models may be singular."""
    around = Stencil(BEST, offset, entries(lengths))
    line = Stencil(BEST, offset, entries(lengths * is_inside) or around.lengths)
    return replace(around, count=1 + 2 * around.axes), replace(line, first=1 + 2 * line.axes, count=LINE)


def _line_noise(residuals: Floats) -> float:
    """The length of the noise in one evaluation's residuals. Third differences leave little of a smooth curve."""
    third = np.diff(np.vstack([residuals[:1], residuals[-LINE:]]), 3, axis=0)
    return math.sqrt(np.square(third).sum() / len(third) / math.comb(6, 3))


def _read(residuals: Floats, seconds: Floats, noise: float) -> tuple[Floats, Floats, Floats]:
    """For each axis of a stencil: the change over its probe, and how much of that may be noise, and bias.

    The second probe along each axis is `seconds` times the first, which is −1 or 2.
    """
    pairs = residuals[1:-LINE].reshape(2, len(seconds), -1)
    (near, far), ratios, spans = pairs - residuals[0], seconds[:, None], seconds**2 - seconds
    # The slope and the curvature of the parabola through the three points.
    changes, bends = (ratios**2 * near - far) / spans[:, None], 2 * (far - ratios * near) / spans[:, None]
    # Projections travel as float32.
    each = np.maximum(noise, 2.0**-24 * np.linalg.norm(pairs, axis=2).max(axis=0))
    noises = np.where(each > 0, each, 1.0) * np.sqrt(1 + seconds**4 + (seconds**2 - 1) ** 2) / spans
    # The third derivative is taken to be to the second as that is to the first. Twice the noise may be only noise.
    squared_bends = np.maximum(np.square(bends).sum(axis=1) - math.comb(4, 2) * (2 * each) ** 2, 0.0)
    sizes = np.maximum(np.linalg.norm(changes, axis=1), noises)
    return changes, noises, BIAS * np.abs(seconds) * squared_bends / sizes
