"""Reinforcement learning: a deterministic policy in a Gymnasium environment."""

from __future__ import annotations

import dataclasses
import difflib
import importlib.util
import sys
import warnings
from collections.abc import Callable, Iterable, Mapping
from functools import partial
from importlib.machinery import SourceFileLoader
from typing import Annotated, Any, ClassVar

import gymnasium
import numpy as np
from gymnasium import spaces
from gymnasium.envs.registration import EnvSpec
from pydantic import ConfigDict, Field, validate_call

from seedswarm import extras
from seedswarm.arrays import Floats
from seedswarm.errors import UserError, printable
from seedswarm.limits import SAMPLE_RANGE
from seedswarm.objectives import mlp

# An environment with no time limit of its own may never end an episode.
DEFAULT_MAX_STEPS = 1000
# Settings from a coordinator must not hold a worker for ever.
MAX_STEPS = 1_000_000
MAX_EPISODES = 10_000
# A smaller array of three axes is more likely a board than a picture, and flattens well.
MIN_IMAGE_VALUES = 32 * 32

Episodes = Annotated[int, Field(ge=1, le=MAX_EPISODES)]
# No text, since it could name a file or a module.
Options = Annotated[dict[str, float | int | bool], Field(max_length=64)]


class Gym:
    """Minus the mean return of a linear policy, or of a tanh network if `hidden` lists layers.

    A linear policy has no biases, unless `bias` is true. Every policy starts with outputs of zero.
    """

    local: ClassVar[tuple[str, ...]] = ("register",)

    @validate_call(config=ConfigDict(strict=True, allow_inf_nan=False))
    def __init__(
        self,
        *,
        env: Annotated[str, Field(max_length=200)],
        hidden: mlp.Hidden | None = None,
        bias: bool | None = None,
        episodes: Episodes = 1,
        report_episodes: Episodes = 100,
        max_steps: Annotated[int, Field(ge=1, le=MAX_STEPS)] | None = None,
        options: Options | None = None,
        register: str | None = None,
    ) -> None:
        if register is not None:
            _run_file(register)
        spec = _find(env)
        self._env = _make(spec, options or {})
        inputs, self._observe = _encoder(env, self._env.observation_space)
        outputs, self._act = _decoder(env, self._env.action_space)
        self._network = mlp.Network(inputs, hidden or [], outputs, bool(hidden) if bias is None else bias)
        self._max_steps = max_steps or spec.max_episode_steps or DEFAULT_MAX_STEPS
        self._episodes = episodes
        self._report_episodes = report_episodes

    def initial(self, seed: int) -> Floats:
        return self._network.initial(seed, np.float64, hidden_gain=1, output_gain=0)

    def loss(self, params: Floats, sample: int) -> float:
        seeds = range(sample * self._episodes, (sample + 1) * self._episodes)
        return -self._mean_return(params, (seed % SAMPLE_RANGE for seed in seeds))

    def report(self, params: Floats) -> dict[str, float]:
        unseen = range(SAMPLE_RANGE, SAMPLE_RANGE + self._report_episodes)
        return {"return": self._mean_return(params, unseen)}

    def _mean_return(self, params: Floats, seeds: Iterable[int]) -> float:
        policy = self._network.function(params, np.tanh)
        returns = [self._play(policy, seed) for seed in seeds]
        return sum(returns) / len(returns)

    def _play(self, policy: Callable[[Floats], Floats], seed: int) -> float:
        step, observe, act = self._env.step, self._observe, self._act
        observation, _ = self._env.reset(seed=seed)
        total = 0.0
        for _ in range(self._max_steps):
            observation, reward, terminated, truncated, _info = step(act(policy(observe(observation))))
            total += float(reward)
            if terminated or truncated:
                break
        return total


def _describe(error: Exception) -> str:
    return printable(f"{type(error).__name__}: {error}", 300)


def _run_file(path: str) -> None:
    """Run the file as a module that stays importable, so that it can name itself in an entry point."""
    loader = SourceFileLoader("seedswarm_environments", path)
    spec = importlib.util.spec_from_file_location(loader.name, path, loader=loader)
    assert spec is not None
    module = sys.modules[loader.name] = importlib.util.module_from_spec(spec)
    try:
        with warnings.catch_warnings():
            # Building the objective twice in a process registers twice.
            warnings.filterwarnings("ignore", ".*Overriding environment")
            loader.exec_module(module)
    except Exception as error:
        raise UserError(f"register = {path!r} did not run ({_describe(error)}); check the file") from error


def _find(env: str) -> EnvSpec:
    hint = "name a .py file that registers it in the key `register`"
    if ":" in env:
        raise UserError(f"env = {env!r}: an id may not name a module to import; give the plain id and {hint}")
    if env not in gymnasium.registry:
        close = difflib.get_close_matches(env, sorted(gymnasium.registry), n=3)
        advice = f"try {' or '.join(close)}" if close else "check the id"
        raise UserError(f"env = {env!r} is not a registered environment; {advice}, or {hint}")
    return gymnasium.registry[env]


def _make(spec: EnvSpec, options: Mapping[str, Any]) -> gymnasium.Env[Any, Any]:
    """Make the environment without the wrappers that check and count, which cost time at each step."""
    bare = dataclasses.replace(spec, max_episode_steps=None, order_enforce=False, disable_env_checker=True)
    try:
        return gymnasium.make(bare, **options)
    except Exception as error:
        missing = isinstance(error, ImportError | gymnasium.error.DependencyNotInstalled)
        if missing and str(spec.entry_point).startswith("gymnasium.envs.mujoco"):
            raise extras.missing(f"env = {spec.id!r}", "mujoco") from error
        raise UserError(
            f"env = {spec.id!r} could not be made ({_describe(error)}); "
            f"check {'its options' if options else 'its id and the packages it needs'}"
        ) from error


def _has_image(space: spaces.Space[Any]) -> bool:
    if isinstance(space, spaces.Dict):
        return any(map(_has_image, space.spaces.values()))
    if isinstance(space, spaces.Tuple):
        return any(map(_has_image, space.spaces))
    if isinstance(space, spaces.Box):
        grey = len(space.shape) == 2 and space.dtype == np.uint8 and bool(np.any(space.high == 255))
        return grey or (len(space.shape) > 2 and spaces.flatdim(space) >= MIN_IMAGE_VALUES)
    return False


def _encoder(env: str, space: spaces.Space[Any]) -> tuple[int, Callable[[Any], Any]]:
    """The policy's number of inputs, and the function that turns an observation into them."""
    if _has_image(space) or not space.is_np_flattenable:
        kind = "images" if _has_image(space) else "values of varying size"
        raise UserError(
            f"env = {env!r} observes {kind}, and the policy takes a vector; "
            "choose another environment, or write an objective of your own"
        )
    is_vector = isinstance(space, spaces.Box) and len(space.shape) == 1
    return spaces.flatdim(space), np.asarray if is_vector else partial(spaces.flatten, space)


def _decoder(env: str, space: spaces.Space[Any]) -> tuple[int, Callable[[Floats], Any]]:
    """The policy's number of outputs, and the function that turns them into an action."""
    if isinstance(space, spaces.Discrete):
        start = int(space.start)
        return int(space.n), lambda scores: start + int(scores.argmax())
    if isinstance(space, spaces.MultiDiscrete):
        return int(space.nvec.sum()), _multi_discrete(space)
    if isinstance(space, spaces.MultiBinary):
        return spaces.flatdim(space), lambda scores: (scores > 0).astype(np.int8).reshape(space.shape)
    if isinstance(space, spaces.Box):
        return spaces.flatdim(space), _box(space)
    raise UserError(
        f"env = {env!r} takes {type(space).__name__} actions, and the policy gives Discrete, MultiDiscrete, "
        "MultiBinary or Box; wrap the environment in a file named by `register`"
    )


def _multi_discrete(space: spaces.MultiDiscrete[Any]) -> Callable[[Floats], Any]:
    ends = np.cumsum(space.nvec)
    parts = [slice(end - count, end) for end, count in zip(ends, space.nvec.flat, strict=True)]

    def choose(scores: Floats) -> Any:
        choices = np.array([scores[part].argmax() for part in parts], space.dtype)
        return space.start + choices.reshape(space.shape)

    return choose


def _box(space: spaces.Box[Any]) -> Callable[[Floats], Any]:
    low, high = space.low.astype(np.float64).ravel(), space.high.astype(np.float64).ravel()
    shape, dtype = space.shape, space.dtype
    whole = not np.issubdtype(dtype, np.floating)

    def clip(outputs: Floats) -> Any:
        # Faster than np.clip on a few numbers.
        action = np.minimum(np.maximum(outputs, low), high)
        return (action.round() if whole else action).astype(dtype).reshape(shape)

    return clip
