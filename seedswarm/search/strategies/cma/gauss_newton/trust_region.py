"""Minimises a convex quadratic within a ball and a box. See Nocedal and Wright, "Numerical optimization", chapter 4."""

from __future__ import annotations

import math

import numpy as np

from seedswarm.core.arrays import Floats

# No eigenvalue counts as less than this share of the largest, which is float64's rounding.
LEAST_EIGENVALUE = 1e-15
# Newton's method finds the edge of the ball to within this share, in a few iterations.
EDGE, MOST_ITERATIONS = 0.01, 30


def lowest(gradient: Floats, hessian: Floats, low: Floats, high: Floats, radius: float) -> Floats:
    """The step to about the lowest point. A coordinate stays on the first bound that it meets."""
    step = np.clip(np.zeros(len(gradient)), low, high)
    free = (low < high) & ~(((low >= 0) & (gradient > 0)) | ((high <= 0) & (gradient < 0)))
    while free.any() and (left := radius**2 - step[~free] @ step[~free]) > 0:
        slopes = gradient[free] + hessian[np.ix_(free, ~free)] @ step[~free]
        target = step.copy()
        target[free] = _in_ball(slopes, hessian[np.ix_(free, free)], math.sqrt(left))
        inside = np.clip(target, low, high)
        if not len(outside := np.flatnonzero(inside != target)):
            return target
        shares = (inside - step)[outside] / (target - step)[outside]
        step, first = np.clip(step + shares.min() * (target - step), low, high), outside[shares.argmin()]
        step[first], free[first] = inside[first], False
    return step


def _in_ball(gradient: Floats, hessian: Floats, radius: float) -> Floats:
    """The Levenberg-Marquardt step, with the least damping that keeps it in the ball."""
    values, vectors = np.linalg.eigh(hessian)
    if not values[-1] > 0:
        return np.zeros(len(gradient))
    slopes, values = vectors.T @ gradient / values[-1], np.maximum(values / values[-1], LEAST_EIGENVALUE)
    for _ in range(MOST_ITERATIONS):
        length = math.hypot(*(step := slopes / values).tolist())
        if length <= radius * (1 + EDGE):
            break
        values = values + (length / radius - 1) / float((step / length) @ (step / length / values))
    return -vectors @ step
