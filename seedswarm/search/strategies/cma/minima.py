"""Compares the places where searches have ended, and says when there seems to be nothing more to gain."""

from __future__ import annotations

import math

import numpy as np

from seedswarm.core.arrays import Floats
from seedswarm.core.decoders.cma.decoder import CmaDecoder
from seedswarm.search.strategies.cma import places, sampling
from seedswarm.search.strategies.cma.sampling import NEAR_PLACE, SMALLEST_SIZE

# Two searches have found the same minimum if their losses are this close.
# Without it, 3 of 48 easy problems end without success.
SAME_LOSS = 1e-9
# So have two whose coordinates are. Without it, a bowl whose lowest loss is zero takes 2.6 times the evaluations.
SAME_PLACE = 1e-6
# Two are far apart if a coordinate differs by this share of its size.
FAR_PLACE = 0.1
# Each descent that ends elsewhere asks for one more that ends on the lowest minimum, up to this many.
# Without it, 3 more of 144 searches on bbob in two parameters stop above the lowest minimum.
MOST_DOUBT = 3

_SAME_MINIMUM = "two descents ended at the same minimum"


class Minima:
    """Keeps the lowest minimum at which a search has ended."""

    def __init__(self, decoder: CmaDecoder) -> None:
        self.verdict = ""
        """Why that minimum seems to be the lowest of all, if it does. The caller clears this when it acts."""
        self.loss, self._place = math.inf, decoder.best
        self._highest_start = -math.inf
        self.rounding = 0.0
        """Losses near that minimum cannot be told apart if they differ by less than this."""
        self.has_seen_box = not places.box_dwarfs_start(decoder)
        self._decoder = decoder
        self._hits = self._misses = self._runs_in_vain = 0
        self._is_polished = False
        """Whether a descent has only finished what the current run of CMA-ES may have found."""

    def began(self, loss: float) -> None:
        """Take in the loss at which a search begins."""
        if loss < math.inf:
            self._highest_start = max(self._highest_start, loss)

    def forget_below(self, known: float) -> None:
        """Forget the lowest minimum if the best point, whose loss is `known`, has not borne it out."""
        if self.loss < known and not self.is_known(known, self._decoder.best):
            self.loss, self.rounding, self._hits, self.verdict = math.inf, 0.0, 0, ""

    def is_known(self, loss: float, place: Floats) -> bool:
        """Whether a search is at the lowest minimum again."""
        decoder = self._decoder
        if math.inf in (loss, self.loss):
            return False
        sizes = np.maximum(np.abs(self._place), SMALLEST_SIZE * decoder.sizes)
        apart, gap = np.abs(decoder.confined(place) - self._place), abs(loss - self.loss)
        # Within NEAR_PLACE, a bowl's losses differ by the square of that, times the whole fall.
        is_near = (
            gap <= NEAR_PLACE**2 * (self._highest_start - self.loss)
            and (apart <= NEAR_PLACE * sampling.scale(decoder) + decoder.grains * ~decoder.unordered).all()
        )
        return gap <= max(SAME_LOSS * abs(loss), self.rounding) or bool(
            is_near or (apart <= SAME_PLACE * sizes).all()
        )

    def descended(
        self, loss: float, place: Floats, is_independent: bool, polishes: bool, rounding: float
    ) -> None:
        """Take in the end of a descent. One that `polishes` another search's best point is no second opinion on it."""
        is_known = self.is_known(loss, place)
        if is_known and is_independent:
            self._hits += 1
            # Fits that agree on the loss but not on the place may have met on a plateau, as where an amplitude is zero.
            is_apart = (np.abs(place - self._place) > FAR_PLACE * self._decoder.sizes).any()
            if is_apart and self._decoder.description.residuals:
                self._misses = max(self._misses, MOST_DOUBT)
            if self._hits > min(self._misses, MOST_DOUBT) and self.has_seen_box:
                self.verdict = _SAME_MINIMUM
        elif not is_known and is_independent and self.loss < math.inf:
            self._misses += 1
        if loss < self.loss and not is_known:
            self._is_polished = polishes
        self._keep(loss, place, is_known)
        if is_known or loss <= self.loss:
            self.rounding = max(self.rounding, rounding)

    def sampled(self, loss: float, place: Floats) -> None:
        """Take in the end of a run of CMA-ES."""
        is_known, is_own = self.is_known(loss, place), self._is_polished
        improved, self._is_polished = (is_known and is_own) or loss < self.loss - SAME_LOSS * abs(loss), False
        self._runs_in_vain = 0 if improved else self._runs_in_vain + 1
        if is_known and not is_own and self.has_seen_box:
            self.verdict = _SAME_MINIMUM
        elif self._runs_in_vain >= self._decoder.settings.restarts:
            self.verdict = "restarts found nothing better"
        self._keep(loss, place, is_known)

    def _keep(self, loss: float, place: Floats, is_known: bool) -> None:
        if loss < self.loss:
            self.loss, self._place = loss, self._decoder.confined(place)
            if not is_known:
                self._hits, self.rounding, self.verdict = 0, 0.0, ""
