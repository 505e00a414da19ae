"""Finds and makes a Gymnasium environment, from an id that may be a stranger's."""

from __future__ import annotations

import dataclasses
import difflib
import importlib
import inspect
import warnings
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import gymnasium
from gymnasium.envs.registration import EnvSpec

from seedswarm.core.errors import UserError, describe, printable
from seedswarm.objectives.code import Code
from seedswarm.objectives.importing.finders import name_for
from seedswarm.objectives.importing.namespace import Namespace
from seedswarm.util import extras

_LIBRARIES = {"mujoco": "mujoco", "box2d": "Box2D", "phys2d": "jax", "tabular": "jax"}


def register(path: str) -> None:
    """Run a file that registers environments. Their entry points may name it, or a module beside it."""
    code, before = Code.read(Path(path)), dict(gymnasium.registry)
    try:
        with warnings.catch_warnings():
            # Building the objective twice in a process registers twice.
            warnings.filterwarnings("ignore", ".*Overriding environment")
            code.run()
    except Exception as error:
        raise UserError(
            f"register = {path!r} did not run ({printable(describe(error), 300)}); check the file"
        ) from error
    namespace = code.namespace()
    for env, spec in gymnasium.registry.items():
        if spec is not before.get(env) and isinstance(spec.entry_point, str):
            module, _, name = spec.entry_point.partition(":")
            if module.partition(".")[0] in code.modules:
                spec.entry_point = _entry_point(namespace, module, name)


def _entry_point(namespace: Namespace, module: str, name: str) -> Callable[..., Any]:
    """What makes an environment from a user's module. Gymnasium itself might import another of that name."""
    return lambda **options: getattr(importlib.import_module(name_for(namespace, module)), name)(**options)


def find(env: str) -> EnvSpec:
    hint = "name a .py file that registers it in the key `register`"
    if ":" in env:
        raise UserError(f"env = {env!r}: an id may not name a module to import; give the plain id and {hint}")
    if env not in gymnasium.registry:
        close = difflib.get_close_matches(env, sorted(gymnasium.registry), n=3)
        advice = f"try {' or '.join(close)}" if close else "check the id"
        raise UserError(f"env = {env!r} is not a registered environment; {advice}, or {hint}")
    return gymnasium.registry[env]


def make(spec: EnvSpec, options: Mapping[str, Any], **drawing: str) -> gymnasium.Env[Any, Any]:
    """Make the environment without the wrappers that check and count, which cost time at each step."""
    bare = dataclasses.replace(spec, max_episode_steps=None, order_enforce=False, disable_env_checker=True)
    try:
        return gymnasium.make(bare, **{**options, **drawing})
    except Exception as error:
        missing = isinstance(error, ImportError | gymnasium.error.DependencyNotInstalled)
        if missing and library_of(spec.id) == "mujoco":
            raise extras.missing(f"env = {spec.id!r}", "mujoco") from error
        raise UserError(
            f"env = {spec.id!r} could not be made ({printable(describe(error), 300)}); "
            f"check {'its options' if options else 'its id and the packages it needs'}"
        ) from error


def without_survival_bonus(env: gymnasium.Env[Any, Any]) -> dict[str, float]:
    """The options under which a walker is paid only for moving. There are none for any other environment.

    Paid for staying upright too, a policy learns to stand still: Mania, Guy and Recht, 2018, section 4.2.
    """
    takes = inspect.signature(type(env.unwrapped)).parameters
    return {"healthy_reward": 0} if {"healthy_reward", "forward_reward_weight"} <= takes.keys() else {}


def library_of(env: str) -> str:
    """What one of Gymnasium's own environments needs besides NumPy, if anything."""
    spec = gymnasium.registry.get(env)
    family = str(spec and spec.entry_point).removeprefix("gymnasium.envs.").partition(".")[0]
    return _LIBRARIES.get(family, "")
