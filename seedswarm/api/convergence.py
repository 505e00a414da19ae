"""Detects that a search has nothing more to gain. Every test is a ratio, so units do not matter."""

from __future__ import annotations

import math

import numpy as np

from seedswarm.util.arrays import Floats

# Long enough for a step size that has shrunk to grow back.
WINDOW_GENERATIONS = 50


class Convergence:
    """Tests, after each window of generations, whether the loss or the position has stopped changing."""

    def __init__(self, tol: float, origin: Floats, window: int = WINDOW_GENERATIONS) -> None:
        self._tol, self._window = tol, window
        self._origin = self._mark = origin.astype(np.float64)
        self._furthest = 0.0
        self._losses: list[float] = []
        self._last = -1.0, -1.0

    def reason(self, loss: float, position: Floats) -> str | None:
        """Take in one generation, and say why the search has converged, if it has."""
        self._losses.append(loss)
        if len(self._losses) < self._window:
            return None
        losses, self._losses = self._losses, []
        spread, moved = max(losses) - min(losses), float(np.linalg.norm(position - self._mark))
        self._mark = position.astype(np.float64)
        self._furthest = max(self._furthest, float(np.linalg.norm(self._mark - self._origin)))
        (last_spread, last_moved), self._last = self._last, (spread, moved)
        # Small changes that are growing mean a step size on its way up.
        if not math.isfinite(spread) or spread > last_spread:
            return None
        if spread <= self._tol * abs(loss):
            return f"the loss changed by at most {self._tol:g} of itself in {self._window} generations"
        if max(moved, last_moved) <= self._tol * self._furthest:
            return f"x moved by at most {self._tol:g} of its way from x0 in {self._window} generations"
        return None
