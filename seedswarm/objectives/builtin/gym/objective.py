"""Reinforcement learning: a deterministic policy in a Gymnasium environment."""

from __future__ import annotations

import json
import random
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import partial, reduce
from itertools import islice
from operator import add
from pathlib import Path
from typing import Annotated, Any, BinaryIO, ClassVar

import gymnasium
import numpy as np
from pydantic import Field

from seedswarm.core.arithmetic.noise.philox import normal
from seedswarm.core.arithmetic.space import digest
from seedswarm.core.arrays import Floats
from seedswarm.core.errors import UserError
from seedswarm.core.limits import MAX_SCALING_VALUES, SAMPLE_RANGE
from seedswarm.core.settings import checked
from seedswarm.objectives import mlp
from seedswarm.objectives.builtin.gym import environments, spaces
from seedswarm.objectives.builtin.gym.statistics import MIN_DEVIATION, InputStatistics, inverse
from seedswarm.objectives.compare import ACTIONS
from seedswarm.objectives.scaling import ScalesInputs
from seedswarm.util import extras

# An environment with no time limit of its own may never end an episode.
DEFAULT_MAX_STEPS = 1000
# Settings from a coordinator must not hold a worker for ever.
MAX_STEPS = 1_000_000
MAX_EPISODES = 10_000
# The inputs' first scaling comes from this many steps of random play.
SURVEY_STEPS = 2000
# They count as so many renewals. A renewal changes what the weights do, and one that swamped them cost HalfCheetah
# a third of its return.
SURVEY_WEIGHT = 4
# Random play begins again after so many steps, so that it sees many of the environment's starts.
SURVEY_EPISODE_STEPS = 100
# The episodes of the policy that each renewal adds to the scaling.
RENEWAL_EPISODES = 2
# The scaling changes only once the return has risen by this share since it last did. A policy that is being polished
# may depend on the exact size of its inputs: without this, a solved MountainCarContinuous is often lost again.
IMPROVEMENT = 0.05
# The scaling of a policy whose file gives it no weight has this one, which no renewal moves.
SETTLED_WEIGHT = 2.0**60
# The most inputs whose scaling a genesis has room for.
MAX_SCALED_INPUTS = (MAX_SCALING_VALUES - 2) // 2
# A weight is large when, times the usual size of its input, it comes to this.
WEIGHT_SIZE = 0.5
# Steps of random play that show the usual size of each input.
GLANCE_STEPS = 200
# Steps of random play that show whether episodes repeat.
SEED_CHECK_STEPS = 20

Policy = Callable[[Floats], Floats]
Episodes = Annotated[int, Field(ge=1, le=MAX_EPISODES)]
# No text, since it could name a file or a module.
Options = Annotated[dict[str, float | int | bool], Field(max_length=64)]


class Gym(ScalesInputs):
    """Minimises minus the mean return of a linear policy, or of a tanh network if `hidden` lists layers.

    Every policy starts with outputs of zero, which are the centre of a range of actions.
    """

    local: ClassVar[tuple[str, ...]] = ("register",)
    noisy: ClassVar[bool] = True
    exports: ClassVar[tuple[str, ...]] = (".gif", ".json")
    renews_scaling = True

    @checked
    def __init__(
        self,
        *,
        env: Annotated[str, Field(max_length=200)],
        hidden: mlp.Hidden | None = None,
        bias: bool | None = None,
        normalize: bool | None = None,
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
        if training_options is None and "healthy_reward" not in (options or {}):
            training_options = environments.without_survival_bonus(self._env)
        if training_options:
            self._training_env = environments.make(spec, (options or {}) | training_options)
        self.steps = 0
        """The steps that losses and renewals have taken in the environment."""
        inputs, self._observe = spaces.encoder(env, self._env.observation_space)
        outputs, self._act = spaces.decoder(env, self._env.action_space)
        self._actions = spaces.action_units(self._env.action_space, outputs)
        self._quantities = spaces.quantities(self._env.observation_space)
        if normalize and inputs > MAX_SCALED_INPUTS:
            raise UserError(
                f"normalize = true takes up to {MAX_SCALED_INPUTS:,} inputs, and {env} has {inputs:,}; leave it out"
            )
        self._normalizes = normalize is not False and any(self._quantities) and inputs <= MAX_SCALED_INPUTS
        # Centred inputs have no constant part, which a linear policy could use in place of a bias.
        has_biases = bool(hidden or self._normalizes) if bias is None else bias
        self._network = mlp.Network(inputs, hidden or [], outputs, has_biases)
        self._max_steps = max_steps or spec.max_episode_steps or DEFAULT_MAX_STEPS
        self._episodes = episodes
        self._report_episodes = report_episodes
        self._statistics = None if self._normalizes else InputStatistics.unmeasured(inputs)
        """None until they are given, or needed."""

    def digests(self) -> dict[str, str]:
        # Rounded, since bounds may come from a calculation whose last bits differ between machines.
        return {ACTIONS: digest(np.array(self._actions, np.float32))}

    def scaled_inputs(self) -> object:
        return self._normalizes and self._quantities.tolist()

    def scaling(self) -> Floats:
        return self._input_statistics().pack() if self._normalizes else np.zeros(0)

    def rescale(self, values: Floats) -> None:
        self._statistics = InputStatistics.unpack(values, self._network.widths[0])

    def renewed_scaling(self, params: Floats, sample: int) -> Floats:
        """The scaling, with the inputs that the policy meets in some more episodes, if it has improved."""
        seen: list[Floats] = []
        mean = self._train(_recording(self._policy(params), seen), sample, RENEWAL_EPISODES)
        statistics = self._input_statistics()
        if mean - statistics.last_return <= IMPROVEMENT * abs(statistics.last_return):
            return statistics.pack()
        return replace(statistics.including(np.array(seen), self._quantities), last_return=mean).pack()

    def ignores_seed(self) -> bool:
        """Whether two episodes with one seed and the same actions differ."""
        first, second = (np.array(self._random_play(SEED_CHECK_STEPS)) for _ in range(2))
        return first.shape != second.shape or not np.allclose(first, second, equal_nan=True)

    def shapes(self) -> list[tuple[int, ...]]:
        return self._network.shapes()

    def initial(self, seed: int) -> Floats:
        return self._network.initial(seed, np.float64, hidden_gain=1, output_gain=0)

    def typical_sizes(self) -> Floats | None:
        """For a linear policy, what a large change of each weight is."""
        if len(self._network.widths) > 2:
            return None
        sizes = np.full(self._network.size, WEIGHT_SIZE)
        if not self._scales():
            inputs = np.sqrt(np.mean(np.square(self._random_play(GLANCE_STEPS)), axis=0))
            weights = self._network.layers(sizes)[0][0]
            weights /= np.where((inputs > MIN_DEVIATION) & (inputs < 1 / MIN_DEVIATION), inputs, 1)
        return sizes

    def loss(self, params: Floats, sample: int) -> float:
        return -self._train(self._policy(params), sample, self._episodes)

    def report(self, params: Floats) -> dict[str, float]:
        unseen = range(SAMPLE_RANGE, SAMPLE_RANGE + self._report_episodes)
        mean, _ = self._play(self._env, self._policy(params), unseen)
        return {"return": mean}

    def export(self, params: Floats, file: BinaryIO, suffix: str) -> None:
        if suffix == ".gif":
            self._write_gif(params, file)
            return
        inputs = self._input_statistics()
        network = self._network.described(params, "tanh", inputs.centre, inputs.scale, self._actions)
        file.write(
            json.dumps(network | ({"scaling_weight": inputs.weight} if self._normalizes else {})).encode()
        )

    def imported(self, path: Path) -> Floats:
        """Read an exported policy. Its scaling follows its parameters."""
        params, centre, scale = self._network.read(path, units=self._actions)
        if not self._scales() and (centre.any() or (scale != 1).any()):
            raise ValueError("it scales its inputs, and this run does not; set normalize = true")
        if not self._normalizes:
            return params
        weight = float(json.loads(path.read_bytes()).get("scaling_weight", SETTLED_WEIGHT))
        if not (weight > 0 and (scale >= 0).all()):
            raise ValueError("its `scaling_weight` should be above zero, and no `scale` below")
        return np.concatenate([params, InputStatistics(weight, centre, inverse(scale)).pack()])

    def _write_gif(self, params: Floats, file: BinaryIO) -> None:
        """Write a GIF of the report's first episode."""
        extras.require("a GIF", "gif", "PIL")
        from seedswarm.objectives.builtin.gym import gif

        if "rgb_array" not in self._env.metadata.get("render_modes", ()):
            raise UserError("this environment cannot draw itself: its render_modes lack rgb_array")
        with self._make(render_mode="rgb_array") as env:
            rewards = self._episode(env, self._policy(params), SAMPLE_RANGE)
            gif.record(env, rewards, file)

    def _scales(self) -> bool:
        return self._statistics is None or self._statistics.weight > 0

    def _input_statistics(self) -> InputStatistics:
        if self._statistics is None:
            seen = np.array(self._random_play(SURVEY_STEPS))
            if not np.isfinite(seen).all():
                raise UserError(
                    "the environment gave NaN or infinity as an observation, so its inputs cannot be scaled"
                )
            measured = InputStatistics.unmeasured(seen.shape[1]).including(seen, self._quantities)
            self._statistics = replace(measured, weight=SURVEY_WEIGHT)
        return self._statistics

    def _random_play(self, steps: int) -> list[Floats]:
        """The inputs that some steps of random actions meet."""
        seen: list[Floats] = []
        policy = _recording(lambda _: normal(0, self._network.widths[-1], len(seen)), seen)
        while len(seen) < steps:
            episode = self._episode(self._env, policy, SAMPLE_RANGE + MAX_EPISODES + len(seen))
            deque(islice(episode, min(steps, SURVEY_EPISODE_STEPS)), 0)
        return seen

    def _policy(self, params: Floats) -> Policy:
        network = self._network.function(params, np.tanh)
        if not self._scales():
            return network
        statistics = self._input_statistics()
        centre, scale = statistics.centre, statistics.scale
        return lambda inputs: network((inputs - centre) * scale)

    def _train(self, policy: Policy, sample: int, episodes: int) -> float:
        """The mean return of a sample's episodes in the training environment, whose steps are counted."""
        seeds = range(sample * episodes, (sample + 1) * episodes)
        mean, steps = self._play(self._training_env, policy, (seed % SAMPLE_RANGE for seed in seeds))
        self.steps += steps
        return mean

    def _play(self, env: gymnasium.Env[Any, Any], policy: Policy, seeds: Iterable[int]) -> tuple[float, int]:
        """The mean return of an episode for each seed, and the steps that they took in all."""
        returns, steps = [], 0
        for seed in seeds:
            rewards = list(self._episode(env, policy, seed))
            # Not `sum`, whose rounding depends on the version of Python.
            returns.append(reduce(add, rewards, 0.0))
            steps += len(rewards)
        return sum(returns) / len(returns), steps

    def _episode(self, env: gymnasium.Env[Any, Any], policy: Policy, seed: int) -> Iterator[float]:
        """Play an episode, taking one step for each reward that is yielded."""
        step, observe, act = env.step, self._observe, self._act
        centre, reach = self._actions
        # Many environments draw from these, and not from the generator that `reset` seeds.
        random.seed(seed)
        np.random.seed(seed)
        observation, _ = env.reset(seed=seed)
        for _ in range(self._max_steps):
            action = act(centre + reach * policy(observe(observation)))
            observation, reward, terminated, truncated, _info = step(action)
            yield float(reward)
            if terminated or truncated:
                break


def _recording(policy: Policy, seen: list[Floats]) -> Policy:
    """The same policy, which also adds its inputs to a list."""

    def record(inputs: Floats) -> Floats:
        seen.append(np.array(inputs, np.float64))
        return policy(inputs)

    return record
