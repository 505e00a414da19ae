"""What `minimize` does with no settings: evaluations to a target on test functions, and digits."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

from runs import example, run_file
from seedswarm import minimize
from seedswarm.core.arrays import Floats
from seedswarm.objectives.builtin.functions import Ellipsoid, Function, Rosenbrock, Sphere
from seedswarm.runs.in_process import InProcessRun

SEEDS = range(1, 4)
DIGITS_EVALUATIONS = 40_000


def evaluations(function: Function, factor: float, target: float, budget: int, seed: int) -> str:
    def loss(x: Floats) -> float:
        return factor * function.loss(x, 0)

    result = minimize(loss, function.initial(seed), target=factor * target, maxfev=budget, seed=seed)
    return f"{result.nfev:,}" if result.fun <= factor * target else f"missed ({result.fun / factor:.1e})"


def share(function: Function) -> float:
    return 1e-8 * function.loss(function.initial(0), 0)


def digits(seed: int) -> str:
    objective = InProcessRun.of(run_file(example("digits"))).problem.objective
    start = objective.initial(seed)
    result = minimize(objective.loss, start, noisy=True, maxfev=DIGITS_EVALUATIONS, seed=seed)
    return f"{objective.report(result.x)['accuracy']:.1%}"


def main() -> None:
    near, far, narrow = Sphere(dimensions=100), Sphere(dimensions=100, shift=1000.0), Ellipsoid(dimensions=10)
    problems: dict[str, Callable[[int], str]] = {
        "sphere 100": partial(evaluations, near, 1.0, share(near), 30_000),
        "sphere 100, loss × 1e6": partial(evaluations, near, 1e6, share(near), 30_000),
        "sphere 100, loss × 1e-6": partial(evaluations, near, 1e-6, share(near), 30_000),
        "sphere 100, optimum × 1,000": partial(evaluations, far, 1.0, share(far), 30_000),
        "Rosenbrock 10": partial(evaluations, Rosenbrock(dimensions=10), 1.0, 1e-3, 100_000),
        "Rosenbrock 2": partial(evaluations, Rosenbrock(dimensions=2), 1.0, 1e-6, 100_000),
        "ellipsoid 10": partial(evaluations, narrow, 1.0, share(narrow), 100_000),
        f"digits, {DIGITS_EVALUATIONS:,} evaluations": digits,
    }
    for name, measure in problems.items():
        print(f"{name}: {'  '.join(map(measure, SEEDS))}", flush=True)


if __name__ == "__main__":
    main()
