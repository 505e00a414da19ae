"""What one quasi-Newton descent knows. On a smooth loss it is far quicker than sampling.

Each step's memo holds what was measured at one point, and all else follows from those.
"""

from __future__ import annotations

import math
from dataclasses import replace

import numpy as np

from seedswarm.core.arrays import Floats
from seedswarm.core.decoders.cma.decoder import CmaDecoder
from seedswarm.search.strategies.cma import quasi_newton
from seedswarm.search.strategies.cma.choices import held
from seedswarm.search.strategies.cma.descent import Descent
from seedswarm.search.strategies.cma.differences import Measurement, Survey
from seedswarm.search.strategies.cma.memos import Memo, Place

# The first step changes no coordinate by more than this share of its size.
FIRST_STEP = 0.1
# BFGS mends an inverse Hessian that is too large far sooner than one that is too small, so the first is this many times
# what the first move suggests. Without it, 32 workers take 85% more turns on a valley of 20 parameters.
FIRST_INVERSE = 1e4
# After a step that gained, the next is at most this many times as long.
# Without it, a smooth problem takes four times the evaluations.
GROWTH = 5.0
# After one that did not, it is at most this share of it. Without it, 32 workers take 27% more turns.
SHRINK = 0.25
# After so many steps in a row that fail, a descent measures its own point again.
# Without it, 64 workers can take over twice their usual turns on a loss with six digits.
MOST_FAILURES = 4
# One whose model may rest on a lie begins again after so many.
# Without it, nodes that lie now and then delay convergence by 13% more.
DOUBTED_FAILURES = 2
# A slope that is this many times what the losses bear out is false, or of no use to the model.
# Without it, small and frequent lies make a run 30% longer.
SURPRISE = 30.0
# It has converged once so many of those measurements in a row have found it no lower.
# With one, a loss with six digits takes 8% more turns from a round start.
MOST_STALLS = 2
# A gain counts from this share of the noise. A survey's line runs uphill, where rounding does more than at its centre.
# Without it, a loss with six digits takes 5% more evaluations to converge.
NOISE_SHARE = 0.03
# The noise is surveyed again when a step gains less than this many times it.
# Without it, a loss with six digits takes 4% more turns from a round start.
NEAR_NOISE = 30
# It is also surveyed when a rounded loss has fallen by this factor.
# Without it, a loss with four decimals takes 31% more evaluations.
FALL = 100.0
# A fit is near its minimum if the step there is within about half of a standard error, whose square this is.
NEAR_MINIMUM = 0.25
# A fit's losses are the same if they differ by so many times their noise, up to that many times a residual's variance.
# Without it, HYMOD with two decimals takes 30,000 evaluations to converge, and not 250.
ROUNDINGS = 5.0


class QuasiNewtonDescent(Descent):
    """Keeps the lowest point that it has measured. Its base in the decoder is the latest, which may be worse."""

    def __init__(
        self, decoder: CmaDecoder, base: int, start: Floats, began: Place, like: Descent | None = None
    ) -> None:
        """It may begin with the model of a descent that it is `like`."""
        super().__init__(decoder, base, start, began)
        like = like if isinstance(like, QuasiNewtonDescent) else None
        self.fitting_steps = 0
        """The latest steps in a row that were about as long as the model had said."""
        self.survey: Survey | None = like.survey if like else None
        self.needs_survey = True
        self._gradient: Floats = np.zeros(decoder.count)
        self._inverse: Floats | None = like._inverse if like else None
        self._reach = FIRST_STEP
        self._failures = self._stalls = 0
        self._checked_loss = math.inf
        """Its loss when it last measured its own point."""
        self._survey_below = 0.0
        self._is_doubted = False

    @classmethod
    def after(cls, decoder: CmaDecoder, earlier: Descent, inverse: Floats | None) -> QuasiNewtonDescent:
        """The descent that goes on where another has stalled, with any `inverse` Hessian. It first measures there."""
        descent = cls(decoder, earlier.base, earlier.point, earlier.began)
        descent.first_loss, descent.loss, descent.steps = earlier.first_loss, earlier.loss, earlier.steps
        descent.units, descent._inverse, descent._failures = earlier.units, inverse, MOST_FAILURES
        descent._reach *= max(1.0, float((earlier.units / decoder.sizes).max()))
        return descent

    @property
    def is_near_minimum(self) -> bool:
        if not (self.survey and self._inverse is not None) or self._failures >= MOST_FAILURES:
            return False
        path = self.path()
        return not path or -path.slope * self._decoder.description.residuals < NEAR_MINIMUM * self.loss

    @property
    def rounding(self) -> float:
        residuals = self._decoder.description.residuals
        return ROUNDINGS * min(self._noise, self.loss / residuals) if residuals else 0.0

    @property
    def is_doubted(self) -> bool:
        return self._is_doubted

    def probe_lengths(self, noise: float) -> Floats | None:
        return self.survey.lengths(noise) if self.survey else None

    @property
    def _noise(self) -> float:
        return self.survey.noise if self.survey else 0.0

    @property
    def _least_gain(self) -> float:
        return max(self._decoder.settings.tolerance * abs(self.loss), NOISE_SHARE * self._noise)

    def path(self, holds_whole: bool = False) -> quasi_newton.Path | None:
        """Where to step next. None if it should measure its own point instead."""
        if not self.steps or self._failures >= MOST_FAILURES:
            return None
        holds_whole |= self.began is Place.NEIGHBOUR
        path = quasi_newton.downhill(
            self._decoder, self.point, self._gradient, self.model(), self._reach, holds_whole
        )
        return path if path and -path.slope > self._least_gain else None

    def model(self) -> Floats:
        """The inverse Hessian. Before any is known, it makes the step as long as it may be."""
        if self._inverse is not None:
            return self._inverse
        metric = self._metric()
        with np.errstate(all="ignore"):
            return np.diag(metric * (self._reach / np.abs(metric * self._gradient).max()))

    def _metric(self) -> Floats:
        """The shape of the first inverse Hessian. It follows the surveyed curvatures halfway, as they will change."""
        bends = np.abs(self.survey.curvatures) if self.survey else np.zeros(self._decoder.count)
        shares = np.where(bends > 0, bends / (bends.max() or 1.0), 1.0)
        return 1 / np.sqrt(np.maximum(shares, 1e-12))

    def doubt(self) -> None:
        """Let it go on while it gains. When it fails or would end, it begins again from its own point."""
        self._is_doubted = True

    def learn(self, memo: bytes, known: float) -> None:
        super().learn(memo, known)
        if self._is_doubted and (self._converged or self._failures >= DOUBTED_FAILURES):
            self._begin_again()

    def _take(self, memo: bytes) -> bool:
        read = Memo.unpack(memo, self._decoder.count)
        self.fitting_steps = self.fitting_steps + 1 if read.fits else 0
        if read.place is Place.TRIAL:
            self._tried(read)
        else:
            self._checked(read.found)
        return self._converged

    def _begin_again(self) -> None:
        self.ended = self._converged = self._is_doubted = False
        self.survey = self._inverse = None
        self._reach, self._checked_loss, self._failures = FIRST_STEP, math.inf, MOST_FAILURES
        self._gains.clear()

    def _tried(self, memo: Memo) -> None:
        found, decoder = memo.found, self._decoder
        move, gain = (decoder.base(self.base) - self.point) / decoder.sizes, self.loss - found.loss
        # Along a smooth line, the slopes at its ends are of the size of the change between them.
        before, after = abs(float(self._gradient @ move)), abs(float(found.gradient @ move))
        if after > SURPRISE * (before + abs(gain)):
            gain = min(gain, 0.0)
        elif memo.factor is not None:
            self._inverse = memo.factor.T @ memo.factor
        elif found.loss < math.inf and before <= SURPRISE * (after + abs(gain)):
            self._update(move, found.gradient - self._gradient)
        self._reach = (GROWTH if gain > 0 else SHRINK) * float(np.abs(move).max())
        if gain > 0:
            self._stand_on(found)
            self._gains.append(gain)
            self.needs_survey = (
                not self.survey or gain < NEAR_NOISE * self._noise or abs(self.loss) < self._survey_below
            )
        else:
            self._failures += 1

    def _checked(self, found: Measurement) -> None:
        """Take the measurement of its own point as it is, which also undoes a false loss."""
        self._stand_on(found)
        self.first_loss = self.loss if self.steps == 1 else self.first_loss
        self.needs_survey = not self.survey
        if found.too_short:
            self._failures = MOST_FAILURES
            return
        self._stalls = 0 if self._checked_loss - self.loss > self._least_gain else self._stalls + 1
        self._checked_loss = self.loss
        if self._stalls and self.survey and self._decoder.grains[~self._decoder.unordered].any():
            # No line search makes up for a poor model where the shortest move is a whole number.
            bends = np.abs(self.survey.curvatures)
            self._inverse = np.diag(1 / np.maximum(bends, 1e-12 * bends.max())) if bends.any() else None
        # Failures may have left the reach too short to be felt, or to move a whole number.
        probes = GROWTH * self.survey.lengths() if self.survey else 0.0
        grains, free = self._decoder.grains / self._decoder.sizes, ~held(self._decoder)
        self._reach = max(self._reach, float(np.where(grains > 0, grains, probes)[free].max(initial=0)))
        self._converged = self.loss < math.inf and (self._stalls >= MOST_STALLS or not self.path())

    def _stand_on(self, found: Measurement) -> None:
        if found.survey:
            self.survey = found.survey
            self._survey_below = abs(found.loss) / FALL if found.survey.is_rounded(found.loss) else 0.0
        elif self.survey and abs(found.loss) < abs(self.loss):
            # Most rounding is to so many digits, and so falls with the loss.
            self.survey = replace(self.survey, noise=self.survey.noise * abs(found.loss / self.loss))
        self.point, self.loss, self._gradient = self._decoder.base(self.base), found.loss, found.gradient
        self._failures = 0

    def _update(self, move: Floats, change: Floats) -> None:
        if self._inverse is None:
            with np.errstate(all="ignore"):
                metric = self._metric()
                diagonal = metric * (FIRST_INVERSE * (move @ (move / metric)) / (move @ change))
            if not 0 < diagonal.max() < math.inf:
                return
            self._inverse = np.diag(diagonal)
        self._inverse = quasi_newton.updated(self._inverse, move, change)
