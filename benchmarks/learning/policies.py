"""The return of linear policies on Hopper and HalfCheetah after 500,000 steps, beside ARS V2-t.

Each figure is the mean return of 20 unseen episodes, with the environment's usual rewards. One seed's says little:
Hopper's range from 300 to 3,100. The ± is the standard error of the median, by the bootstrap.

Extra: mujoco
"""

import re
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from itertools import product
from statistics import median

import gymnasium
import numpy as np

from benchmarks.shared import options
from benchmarks.shared.paths import EXAMPLES
from seedswarm.runs.in_process import InProcessRun
from seedswarm.runs.runfile import RunFile

STEPS, EPISODES = 500_000, 20
ENVIRONMENTS = {"hopper": "Hopper-v5", "cheetah": "HalfCheetah-v5"}
# Directions, the best of them that are used, their length and the step.
ARS = {"hopper": (8, 4, 0.025, 0.01), "cheetah": (8, 4, 0.03, 0.02)}


def trained(text: str) -> float:
    run = InProcessRun.of(RunFile.parse(text))
    objective = run.problem.objective
    while objective.steps < STEPS:
        run.commit(run.find())
    return run.report()["return"]


def example(task: str, seed: int) -> float:
    return trained(
        re.sub(r"(?m)^seed = .*", f"seed = {seed}", (EXAMPLES / f"{task}.toml").read_text(encoding="utf-8"))
    )


def defaults(task: str, seed: int) -> float:
    objective = f'use = "gym", env = "{ENVIRONMENTS[task]}", report_episodes = {EPISODES}'
    return trained(f'seed = {seed}\nobjective = {{ {objective} }}\nstrategy = {{ use = "auto" }}')


def ars(task: str, seed: int) -> float:
    """Augmented random search, with inputs scaled by running statistics and no bonus for surviving."""
    directions, used, sigma, rate = ARS[task]
    rng, usual = np.random.default_rng(seed), gymnasium.make(ENVIRONMENTS[task])
    training = gymnasium.make(ENVIRONMENTS[task], **({"healthy_reward": 0} if task == "hopper" else {}))
    inputs = usual.observation_space.shape[0]
    weights, centre, spread = (
        np.zeros((usual.action_space.shape[0], inputs)),
        np.zeros(inputs),
        np.ones(inputs),
    )
    sums, seen = np.zeros((2, inputs)), []

    def play(env: gymnasium.Env, policy: np.ndarray, episode: int) -> float:
        state, total, over = env.reset(seed=episode)[0], 0.0, False
        while not over:
            seen.append(state)
            state, reward, ended, cut, _ = env.step(np.clip(policy @ ((state - centre) / spread), -1, 1))
            total, over = total + reward, ended or cut
        return total

    steps = 0
    while steps < STEPS:
        noises = rng.normal(size=(directions, *weights.shape))
        returns = np.array(
            [
                [play(training, weights + side * noise, int(rng.integers(2**31))) for side in (sigma, -sigma)]
                for noise in noises
            ]
        )
        best = np.argsort(-returns.max(axis=1))[:used]
        weights += (
            rate / (used * returns[best].std()) * np.tensordot(returns[best] @ [1, -1], noises[best], 1)
        )
        steps, sums = steps + len(seen), sums + np.sum([seen, np.square(seen)], axis=1)
        centre, spread = sums[0] / steps, np.sqrt(np.maximum(sums[1] / steps - (sums[0] / steps) ** 2, 1e-14))
        seen.clear()
    return float(np.mean([play(usual, weights, 2**31 + episode) for episode in range(EPISODES)]))


METHODS = {method.__name__: method for method in (ars, example, defaults)}


def median_error(values: list[float]) -> float:
    return float(np.median(np.random.default_rng(0).choice(values, (10_000, len(values))), axis=1).std())


def main(task: tuple[str, ...], method: tuple[str, ...], seeds: int) -> None:
    with ProcessPoolExecutor() as pool:
        for env, name in product(task, method):
            returns = list(pool.map(partial(METHODS[name], env), range(1, seeds + 1)))
            figure = f"median {median(returns):6,.0f} ± {median_error(returns):3.0f}"
            print(f"{env:9}{name:10}{figure}   of {[round(each) for each in returns]}", flush=True)


PARTS = [main]
OPTIONS = [
    options.choices("--task", ENVIRONMENTS),
    options.choices("--method", METHODS),
    options.count("--seeds", 20, "They begin at 1. Settings were chosen on those from 101."),
]
