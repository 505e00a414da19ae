"""The one test of convergence, for a swarm and for `minimize`. Every part is a ratio, so units do not matter."""

from __future__ import annotations

import math
from statistics import median

import numpy as np

from seedswarm.core.arrays import Floats
from seedswarm.core.rounds.round import Round

# A change of the loss by less than this share of it is no gain.
TOLERANCE = 1e-8
# Long enough for a step size that has shrunk to grow back.
WINDOW_GENERATIONS = 50
# By then every search has tried wide probes. Short ones may change nothing in a loss with few digits.
FLAT_GENERATIONS = 8


class Convergence:
    """Says whether a search has come to rest, and whether that is at a minimum or on a flat loss.

    A search that can tell passes its own verdict to `learn`. For any other, a window of losses decides.
    """

    def __init__(self, tolerance: float, window: int) -> None:
        self.rest = ""
        """Why the search has nothing more to gain. It holds until a lower loss is found."""
        self.varies = False
        """Whether two points have been seen to differ in their loss."""
        self._tolerance, self._window = tolerance, window
        self._resting_loss = math.inf
        self._losses: list[float] = []
        self._early_loss: float | None = None
        """The median of the first window. The first loss of all may be a penalty, and so say nothing of the scale."""
        self._last_spread = -1.0
        self._only_loss: float | None = None
        self._generations = 0
        self._has_probed = False

    @property
    def reason(self) -> str:
        """Why the search has converged, or an empty text."""
        return self.rest if self.varies else ""

    @property
    def flatness(self) -> str:
        """A warning if every point so far has had the same loss, or an empty text."""
        is_due = self._has_probed and (self.rest or self._generations >= FLAT_GENERATIONS)
        if self.varies or self._only_loss is None or not is_due:
            return ""
        return (
            f"the loss never changes: it is {self._only_loss:g} at every point tried; "
            "check that the objective uses its parameters, and gives enough digits"
        )

    def observe(self, round: Round, answers: list[Floats]) -> None:
        """Look through a round's answers for two losses that differ."""
        for unit, answer in enumerate(() if self.varies else answers):
            if unit < round.parents:
                self._see(answer[np.isfinite(answer)], 0.0, is_precise=True)
                continue
            self.varies |= round.kind.shows_difference(round.span(unit), answer)
            if not round.kind.holds_slopes:
                losses = round.plain(unit, answer)[round.kind.measured]
                self._see(losses[np.isfinite(losses)], round.reference, round.kind.is_precise)
        self._has_probed = True

    def learn(self, loss: float, verdict: str | None) -> None:
        """Take in a generation's loss, and the search's verdict on it. None says that the search cannot tell."""
        self._generations += 1
        if math.isfinite(loss) and not self.varies:
            self._see(np.array([loss]), 0.0, is_precise=True)
        if self._resting_loss - loss > self._tolerance * abs(loss):
            self.rest = ""
        if verdict := (self._judge_window(loss) if verdict is None else verdict):
            self.rest, self._resting_loss = verdict, loss

    def _see(self, changes: Floats, reference: float, is_precise: bool) -> None:
        for change in changes.tolist():
            if self._only_loss is None:
                self._only_loss = reference + change
            # A probe's loss may travel as a float32 difference from the reference.
            rounding = max(2.0**-23 * abs(change), 0.0 if is_precise else 2.0**-149)
            self.varies |= abs(change - (self._only_loss - reference)) > rounding

    def _judge_window(self, loss: float) -> str:
        self._losses.append(loss)
        if len(self._losses) < self._window:
            return ""
        losses, self._losses = self._losses, []
        if self._early_loss is None or self._early_loss == math.inf:
            self._early_loss = median(losses)
        last_spread, spread = self._last_spread, max(losses) - min(losses)
        self._last_spread = spread
        # Small changes that are growing mean a step size on its way up.
        if not math.isfinite(spread) or spread > last_spread:
            return ""
        if spread <= self._tolerance * abs(loss):
            return f"the loss changed by at most {self._tolerance:g} of itself in {self._window} generations"
        # A loss that tends to zero never passes that test. Near a minimum it goes as the square of the distance.
        if spread <= (share := self._tolerance**2) * (self._early_loss - loss):
            return f"the loss changed by at most {share:g} of its fall in {self._window} generations"
        return ""
