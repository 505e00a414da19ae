"""Linear policies on Hopper and HalfCheetah after 500,000 steps, beside ARS V2-t. It needs the `mujoco` extra.

Each figure is the mean return of 20 unseen episodes, with the environment's usual rewards. One seed's says little:
Hopper's range from 300 to 3,100. The ± is the standard error of the median, by the bootstrap.
"""

import argparse
import os
import re
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from statistics import median

os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

import gymnasium
import numpy as np

from seedswarm.runs.in_process import InProcessRun
from seedswarm.runs.runfile import RunFile

STEPS, EPISODES = 500_000, 20
EXAMPLES = Path(__file__).parents[2] / "examples"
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


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--method", choices=METHODS, action="append")
    parser.add_argument("--task", choices=ENVIRONMENTS, action="append")
    parser.add_argument("--workers", type=int, default=2)
    parser.add_argument("--seeds", type=int, default=20)
    chosen = parser.parse_args()
    seeds = range(1, chosen.seeds + 1)  # Settings were chosen on seeds from 101.
    with ProcessPoolExecutor(chosen.workers) as pool:
        cases = [(task, name) for task in chosen.task or ENVIRONMENTS for name in chosen.method or METHODS]
        runs = {
            (task, name): [pool.submit(METHODS[name], task, seed) for seed in seeds] for task, name in cases
        }
        for (task, name), futures in runs.items():
            returns = [future.result() for future in futures]
            figure = f"median {median(returns):6,.0f} ± {median_error(returns):3.0f}"
            print(f"{task:9}{name:10}{figure}   of {[round(each) for each in returns]}", flush=True)


if __name__ == "__main__":
    main()
