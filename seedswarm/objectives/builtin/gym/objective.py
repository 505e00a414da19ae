"""Reinforcement learning: a deterministic policy in a Gymnasium environment."""

from __future__ import annotations

import json
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from functools import partial, reduce
from itertools import islice
from operator import add
from pathlib import Path
from typing import Annotated, Any, BinaryIO, ClassVar

import gymnasium
import numpy as np
from pydantic import Field

from seedswarm.core.arithmetic.noise.philox import normal
from seedswarm.core.arrays import Floats
from seedswarm.core.errors import UserError
from seedswarm.core.limits import SAMPLE_RANGE
from seedswarm.core.settings import checked
from seedswarm.objectives import mlp
from seedswarm.objectives.builtin.gym import environments, spaces
from seedswarm.util import extras

# An environment with no time limit of its own may never end an episode.
DEFAULT_MAX_STEPS = 1000
# Settings from a coordinator must not hold a worker for ever.
MAX_STEPS = 1_000_000
MAX_EPISODES = 10_000
# `normalize` watches this many steps of random play. Short episodes keep a chaotic environment from
# magnifying the rounding differences between machines.
SURVEY_STEPS, SURVEY_EPISODE_STEPS = 2000, 100
# An input that varies by less than this share of its size, or of one, is constant and is not magnified.
MIN_DEVIATION = 1e-6
# A weight is large when, times the usual size of its input, it comes to this.
WEIGHT_SIZE = 0.5
# Steps of random play that show the usual size of each input.
GLANCE_STEPS = 200

Policy = Callable[[Floats], Floats]
Episodes = Annotated[int, Field(ge=1, le=MAX_EPISODES)]
# No text, since it could name a file or a module.
Options = Annotated[dict[str, float | int | bool], Field(max_length=64)]


class Gym:
    """Minimises minus the mean return of a linear policy, or of a tanh network if `hidden` lists layers.

    A linear policy has no biases, unless `bias` is true. Every policy starts with outputs of zero.
    """

    local: ClassVar[tuple[str, ...]] = ("register",)
    noisy: ClassVar[bool] = True
    exports: ClassVar[tuple[str, ...]] = (".gif", ".json")

    @checked
    def __init__(
        self,
        *,
        env: Annotated[str, Field(max_length=200)],
        hidden: mlp.Hidden | None = None,
        bias: bool | None = None,
        normalize: bool = False,
        episodes: Episodes = 1,
        report_episodes: Episodes = 100,
        max_steps: Annotated[int, Field(ge=1, le=MAX_STEPS)] | None = None,
        options: Options | None = None,
        training_options: Options | None = None,
        register: str | None = None,
    ) -> None:
        if register is not None:
            environments.register(register)
        spec = environments.find(env)
        self._make = partial(environments.make, spec, options or {})
        self._env = self._training_env = self._make()
        if training_options:
            self._training_env = environments.make(spec, (options or {}) | training_options)
        self.steps = 0
        """The steps that losses have taken in the environment."""
        inputs, self._observe = spaces.encoder(env, self._env.observation_space)
        outputs, self._act = spaces.decoder(env, self._env.action_space)
        self._network = mlp.Network(inputs, hidden or [], outputs, bool(hidden) if bias is None else bias)
        self._max_steps = max_steps or spec.max_episode_steps or DEFAULT_MAX_STEPS
        self._episodes = episodes
        self._report_episodes = report_episodes
        self._scaling = self._survey() if normalize else None

    def shapes(self) -> list[tuple[int, ...]]:
        return self._network.shapes()

    def initial(self, seed: int) -> Floats:
        return self._network.initial(seed, np.float64, hidden_gain=1, output_gain=0)

    def typical_sizes(self) -> Floats | None:
        """For a linear policy, what a large change of each weight is."""
        if len(self._network.widths) > 2:
            return None
        sizes = np.full(self._network.size, WEIGHT_SIZE)
        if self._scaling is None:
            inputs = np.sqrt(np.mean(np.square(self._random_play(GLANCE_STEPS)), axis=0))
            weights = self._network.layers(sizes)[0][0]
            weights /= np.where((inputs > MIN_DEVIATION) & (inputs < 1 / MIN_DEVIATION), inputs, 1)
        return sizes

    def loss(self, params: Floats, sample: int) -> float:
        seeds = range(sample * self._episodes, (sample + 1) * self._episodes)
        mean, steps = self._play(self._training_env, params, (seed % SAMPLE_RANGE for seed in seeds))
        self.steps += steps
        return -mean

    def report(self, params: Floats) -> dict[str, float]:
        unseen = range(SAMPLE_RANGE, SAMPLE_RANGE + self._report_episodes)
        mean, _ = self._play(self._env, params, unseen)
        return {"return": mean}

    def export(self, params: Floats, file: BinaryIO, suffix: str) -> None:
        if suffix == ".gif":
            self._write_gif(params, file)
            return
        inputs = self._network.widths[0]
        centre, scale = self._scaling or (np.zeros(inputs), np.ones(inputs))
        file.write(json.dumps(self._network.described(params, "tanh", centre, scale)).encode())

    def imported(self, path: Path) -> Floats:
        params, centre, scale = self._network.read(path)
        if (self._scaling is None) != (not centre.any() and (scale == 1).all()):
            raise ValueError("it was trained with another setting of `normalize`")
        return params

    def _write_gif(self, params: Floats, file: BinaryIO) -> None:
        """Write a GIF of the report's first episode."""
        extras.require("a GIF", "gif", "PIL")
        from seedswarm.objectives.builtin.gym import gif

        if "rgb_array" not in self._env.metadata.get("render_modes", ()):
            raise UserError("this environment cannot draw itself: its render_modes lack rgb_array")
        with self._make(render_mode="rgb_array") as env:
            rewards = self._episode(env, self._policy(params), SAMPLE_RANGE)
            gif.record(env, rewards, file)

    def _survey(self) -> tuple[Floats, Floats]:
        """The mean of each input under random actions, and the inverse of its deviation.

        They are neither rounded nor digested: where machines differ in the last bits, so do these, and no more.
        """
        seen = self._random_play(SURVEY_STEPS)
        if not np.isfinite(seen).all():
            raise UserError("normalize = true, but the environment gave NaN or infinity as an observation")
        centre, deviation = np.mean(seen, axis=0), np.std(seen, axis=0)
        return centre, 1 / np.where(deviation > MIN_DEVIATION * np.maximum(np.abs(centre), 1), deviation, 1)

    def _random_play(self, steps: int) -> list[Floats]:
        """The inputs that some steps of random actions meet."""
        seen: list[Floats] = []

        def policy(inputs: Floats) -> Floats:
            seen.append(np.array(inputs, np.float64))
            return normal(0, self._network.widths[-1], len(seen))

        while len(seen) < steps:
            episode = self._episode(self._env, policy, SAMPLE_RANGE + MAX_EPISODES + len(seen))
            deque(islice(episode, SURVEY_EPISODE_STEPS), 0)
        return seen

    def _policy(self, params: Floats) -> Policy:
        network = self._network.function(params, np.tanh)
        if self._scaling is None:
            return network
        centre, scale = self._scaling
        return lambda inputs: network((inputs - centre) * scale)

    def _play(self, env: gymnasium.Env[Any, Any], params: Floats, seeds: Iterable[int]) -> tuple[float, int]:
        """The mean return of an episode for each seed, and the steps that they took in all."""
        policy, returns, steps = self._policy(params), [], 0
        for seed in seeds:
            rewards = list(self._episode(env, policy, seed))
            # Not `sum`, whose rounding depends on the version of Python.
            returns.append(reduce(add, rewards, 0.0))
            steps += len(rewards)
        return sum(returns) / len(returns), steps

    def _episode(self, env: gymnasium.Env[Any, Any], policy: Policy, seed: int) -> Iterator[float]:
        """Play an episode, taking one step for each reward that is yielded."""
        step, observe, act = env.step, self._observe, self._act
        observation, _ = env.reset(seed=seed)
        for _ in range(self._max_steps):
            observation, reward, terminated, truncated, _info = step(act(policy(observe(observation))))
            yield float(reward)
            if terminated or truncated:
                break
