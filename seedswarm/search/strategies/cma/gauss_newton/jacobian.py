"""Measures how the residuals change with each parameter at one point, and how much of that is rounding.

Probes begin short, and are lengthened until their differences stand clear of the noise. That is measured along a line,
as in Moré and Wild, "Estimating computational noise", 2011, so it includes the rounding of inputs.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass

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

# The first probes, as a share of each parameter's size. A round length would hide the rounding of inputs.
FIRST_LENGTH = 1e-5 * math.sqrt(1.3)
# No probe is longer.
LONGEST = 0.05
# A probe is lengthened until its bias is as large as its noise, but by at most this factor at a time.
MOST_GROWTH = 40.0
# The bias of a central difference is a sixth of the third derivative. That is only guessed, so this is three times it.
BIAS = 0.5
# A measurement is good enough if every combination of parameters makes this many times the noise.
ENOUGH = 20.0
# One that makes less than this many times the noise may be nothing else.
FELT = 5.0
# The points on the line. With the centre they give two third differences.
LINE = 4

Mask = NDArray[np.bool_]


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
        """How many combinations of parameters stand clear of the noise, and how far the weakest of those does."""
        strengths = np.linalg.svd(self.changes, compute_uv=False)
        felt = strengths[strengths > FELT]
        return len(felt), float(felt[-1]) if len(felt) else 0.0


def evaluations(axes: int) -> int:
    """What one round of a measurement takes."""
    return 1 + 2 * axes + LINE


def measure(
    decoder: CmaDecoder, centre: Floats, axes: Mask, round_of: Callable[[Stencil, int], Round | None]
) -> Asking[Jacobian | None]:
    """Measure along some axes, and drop any along which the objective fails. None if it cannot be done.

    `round_of` makes the round of a stencil, given the rounds so far. It gives None if there can be no more.
    """
    offset = entries(centre - decoder.best)
    centre = decoder.centre(Stencil(BEST, offset))
    ahead, behind = decoder.high - centre, centre - decoder.low
    longest = np.minimum(LONGEST * decoder.sizes, np.maximum(ahead, behind) / LINE)
    lengths, best = np.minimum(FIRST_LENGTH * decoder.sizes, longest), None
    known_noise = math.inf
    for number in range(MOST_ROUNDS):
        signed = singles(np.where(ahead < behind, -lengths, lengths) * axes)
        stencil = Stencil(BEST, offset, entries(signed), 0, evaluations(int(axes.sum())))
        if not (axes.any() and (round := round_of(stencil, number))):
            # Probes that are still too short would make parameters seem undetermined.
            return best if best and best.clarity()[0] == axes.sum() else None
        answers = yield round
        losses = np.maximum(round.table(answers)[0] + round.reference, 0.0)
        if (failed := np.isinf(losses)).any():
            beside = failed[1:-LINE].reshape(2, -1).any(axis=0)
            if best or failed[0] or not beside.any():
                break
            axes = axes & ~np.isin(np.arange(len(axes)), np.flatnonzero(axes)[beside])
            continue
        residuals = np.sqrt(losses)[:, None] * round.projection_table(answers)
        second = probes.opposites(centre, signed, decoder.low, decoder.high)
        noise = min(known_noise, _line_noise(residuals))
        changes, noises, biases = _read(residuals, second[axes] / signed[axes], noise)
        errors = np.hypot(noises, biases)
        found = Jacobian(float(losses[0]), axes, changes / errors[:, None], signed[axes] / errors)
        best = found if not best or found.clarity() > best.clarity() else best
        if best.clarity() >= (axes.sum(), ENOUGH):
            break
        is_felt = np.linalg.norm(found.changes, axis=1) > FELT
        # Longer probes would only add their bias to the line.
        known_noise = noise if is_felt.any() else known_noise
        growth = np.ones(len(axes))
        balanced = np.cbrt(noises / np.maximum(biases, noises / MOST_GROWTH**3))
        growth[axes] = np.where(is_felt, np.maximum(balanced, 1.0), MOST_GROWTH)
        if ((longer := np.minimum(growth * lengths, longest)) < 2 * lengths).all():
            break
        lengths = longer
    return best


def _line_noise(residuals: Floats) -> float:
    """The length of the noise in one evaluation's residuals. Third differences leave little of a smooth curve."""
    third = np.diff(np.vstack([residuals[:1], residuals[-LINE:]]), 3, axis=0)
    # Projections travel as float32.
    rounding = 2.0**-24 * float(np.linalg.norm(residuals, axis=1).max())
    return max(math.sqrt(np.square(third).sum() / len(third) / math.comb(6, 3)), rounding) or 1.0


def _read(residuals: Floats, seconds: Floats, noise: float) -> tuple[Floats, Floats, Floats]:
    """For each axis of a stencil: the change over its probe, and how much of that may be noise, and bias.

    The second probe along each axis is `seconds` times the first, which is −1 or 2.
    """
    near, far = (residuals[1:-LINE] - residuals[0]).reshape(2, len(seconds), -1)
    ratios, spans = seconds[:, None], seconds**2 - seconds
    # The slope and the curvature of the parabola through the three points.
    changes, bends = (ratios**2 * near - far) / spans[:, None], 2 * (far - ratios * near) / spans[:, None]
    noises = noise * np.sqrt(1 + seconds**4 + (seconds**2 - 1) ** 2) / spans
    # The third derivative is taken to be to the second as that is to the first.
    squared_bends = np.maximum(np.square(bends).sum(axis=1) - math.comb(4, 2) * noise**2, 0.0)
    sizes = np.maximum(np.linalg.norm(changes, axis=1), noises)
    return changes, noises, BIAS * np.abs(seconds) * squared_bends / sizes
