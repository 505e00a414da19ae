"""Smooth problems, and what it takes to solve them when they are rounded."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

import seedswarm
from seedswarm.core.arrays import Floats

MOST_EVALUATIONS = 6000
# A parameter that may be whole counts in quarters, and its optimum is one of those.
QUARTERS = 4


class Smooth(NamedTuple):
    loss: Callable[[Floats], float]
    bounds: Floats
    target: float
    whole: int
    """The parameter that may be a whole number."""


def in_quarters(loss: Callable[[Floats], float], count: int, target: float, whole: int) -> Smooth:
    scales = np.where(np.arange(count) == whole, QUARTERS, 1)
    return Smooth(lambda x: float(loss(x / scales)), np.outer(scales, [-3.0, 3.0]), target, whole)


def optimum(rng: np.random.Generator, count: int) -> Floats:
    return np.rint(QUARTERS * rng.uniform(-2, 2, count)) / QUARTERS


def bowl(rng: np.random.Generator) -> Smooth:
    """Rotated, with a condition of 1,000 and a lowest loss of one."""
    best, axes = optimum(rng, 10), np.linalg.qr(rng.normal(size=(10, 10)))[0] * np.logspace(0, 1.5, 10)
    return in_quarters(lambda x: 1 + np.sum(((x - best) @ axes) ** 2), 10, 1.001, rng.integers(10))


def rosenbrock(rng: np.random.Generator) -> Smooth:
    def loss(x: Floats) -> float:
        return np.sum(100 * (x[1:] - x[:-1] ** 2) ** 2 + (1 - x[:-1]) ** 2)

    return in_quarters(loss, 6, 1e-3, rng.integers(6))


def oscillation(rng: np.random.Generator) -> Smooth:
    """A damped wave, fitted to noisy measurements."""
    best, times = optimum(rng, 5), np.linspace(0, 4, 60)

    def wave(x: Floats) -> Floats:
        return (
            np.exp(0.4 * x[0] - np.exp(0.3 * x[1]) * times) * np.cos((2 + 0.15 * x[2]) * times + 0.2 * x[3])
            + 0.3 * x[4]
        )

    errors = rng.normal(0, 0.02, len(times))
    return in_quarters(
        lambda x: np.sum((wave(x) - wave(best) - errors) ** 2), 5, 1.01 * errors @ errors, rng.integers(5)
    )


def hymod(rng: np.random.Generator) -> Smooth:
    """A rainfall-runoff model, with the catchment that comes with spotpy."""
    from spotpy.examples.spot_setup_hymod_python import spot_setup

    setup = spot_setup()
    bounds = np.array([[1, 500], [0.1, 2], [0.1, 0.99], [0.001, 0.1], [0.1, 0.99]])
    return Smooth(
        lambda x: setup.objectivefunction(setup.simulation(x.tolist()), setup.evaluation()), bounds, 7.51, 0
    )


PROBLEMS = {make.__name__: make for make in (bowl, rosenbrock, oscillation, hymod)}
VARIANTS = "exact", "six digits", "whole"


def six_digits(value: float) -> float:
    return float(f"{value:.6g}")


def evaluations(name: str, variant: str, seed: int) -> float:
    """How many it takes until a point's true loss is on target."""
    problem, losses = PROBLEMS[name](rng := np.random.default_rng(seed)), list[float]()
    rounded = six_digits if variant == "six digits" else float

    def program(x: Floats) -> float:
        losses.append(problem.loss(np.array([rounded(value) for value in x])))
        return rounded(losses[-1])

    low, high = problem.bounds.T
    seedswarm.minimize(
        program,
        low + (high - low) * rng.uniform(0.1, 0.9, len(low)),
        bounds=problem.bounds,
        integrality=(np.arange(len(low)) == problem.whole) & (variant == "whole"),
        target=problem.target,
        maxfev=MOST_EVALUATIONS,
        seed=seed,
    )
    return next((calls for calls, loss in enumerate(losses, 1) if loss <= problem.target), math.inf)
