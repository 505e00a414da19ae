"""EvoTorch's `PGPE` with its own ClipUp optimiser, on vectorised objectives."""

import logging
from itertools import count
from typing import Any

import torch
from evotorch import Problem
from evotorch.algorithms import PGPE

from benchmarks.overheads.contenders import common

logging.getLogger("evotorch").setLevel(logging.ERROR)


def begin(losses: Any, start: Any, seed: int, population: int, rate: float, sigma: float) -> Any:
    """As in the other contenders, `rate` is about the change of one parameter."""
    problem = Problem(
        "min", losses, solution_length=len(start), initial_bounds=(-1, 1), vectorized=True, seed=seed
    )
    return PGPE(
        problem,
        popsize=population,
        center_init=torch.as_tensor(start, dtype=torch.float32),
        center_learning_rate=rate * len(start) ** 0.5 / 2,
        optimizer_config={"max_speed": rate * len(start) ** 0.5},
        stdev_init=sigma,
        stdev_learning_rate=0.1,
    )


def sphere(parameters: int, clock: common.Clock) -> None:
    search = begin(
        lambda rows: torch.linalg.vecdot(rows, rows), torch.ones(parameters), 0, common.POPULATION, 0.01, 0.01
    )
    while True:
        search.step()
        if not clock.tick():
            return


def race(task: str, search: Any, problem: Any, population: int, look: int) -> int | None:
    for done in range(1, common.MOST_EVALUATIONS[task] // population):
        search.step()
        if done % look == 0 and problem.solved(search.status["center"].clone().numpy()):
            return done * population
    return None


def digits(seed: int, population: int, rate: float, sigma: float) -> int | None:
    data, rng = common.Digits(seed), torch.Generator().manual_seed(seed)
    x, y = torch.as_tensor(data.x), torch.as_tensor(data.y).long()

    def losses(rows: Any) -> Any:
        batch = torch.randint(len(y), (64,), generator=rng)
        first, bias, second, last = common.layers(rows.clone())
        scores = second @ torch.relu(first @ x[batch].T + bias[..., None]) + last[..., None]
        return torch.nn.functional.cross_entropy(
            scores, y[batch].expand(len(rows), -1), reduction="none"
        ).mean(1)

    return race(
        "digits", begin(losses, data.start, seed, population, rate, sigma), data, population, common.LOOK
    )


def cartpole(seed: int, population: int, rate: float, sigma: float) -> int | None:
    problem, samples = common.CartPole(), count(1000 * seed)

    def losses(rows: Any) -> Any:
        sample = next(samples)
        return torch.tensor([float(problem.loss(row, sample)) for row in rows.clone().numpy()])

    return race(
        "cartpole", begin(losses, problem.start, seed, population, rate, sigma), problem, population, 1
    )


if __name__ == "__main__":
    common.main(sphere, {"digits": digits, "cartpole": cartpole})
