"""seedswarm, through its public API and with its default settings."""

from typing import Any

import numpy as np

import seedswarm
from benchmarks.overheads.contenders import common


def sphere(count: int, clock: common.Clock) -> None:
    def tick(x: Any) -> None:
        if not clock.tick():
            raise StopIteration

    start = np.ones(count, np.float32)
    settings = {"population": common.POPULATION, "workers": 2, "maxiter": 10**6, "tol": 0}
    seedswarm.minimize(lambda x: x @ x, start, callback=tick, **settings)


def race(task: str, problem: Any, loss: Any, seed: int, look: int, **settings: Any) -> int | None:
    def watch(intermediate_result: seedswarm.Result) -> None:
        if intermediate_result.nit % look == 0 and problem.solved(intermediate_result.x):
            raise StopIteration

    most = common.MOST_EVALUATIONS[task]
    result = seedswarm.minimize(
        loss, problem.start, noisy=True, seed=seed, callback=watch, maxfev=most, **settings
    )
    return result.nfev if result.status == 99 else None


def digits(seed: int) -> int | None:
    data = common.Digits(seed)

    def losses(rows: Any, sample: int) -> Any:
        batch = np.random.default_rng(sample).integers(len(data.y), size=64)
        first, bias, second, last = common.layers(rows)
        scores = second @ np.maximum(first @ data.x[batch].T + bias[..., None], 0) + last[..., None]
        scores -= scores.max(axis=1, keepdims=True)
        return (np.log(np.exp(scores).sum(axis=1)) - scores[:, data.y[batch], np.arange(64)]).mean(axis=1)

    return race("digits", data, losses, seed, common.LOOK, vectorized=True)


def cartpole(seed: int) -> int | None:
    problem = common.CartPole()
    return race("cartpole", problem, problem.loss, seed, 1, strategy="gradient")


if __name__ == "__main__":
    common.main(sphere, {"digits": digits, "cartpole": cartpole})
