"""Finds and makes a Gymnasium environment, from an id that may be a stranger's."""

from __future__ import annotations

import dataclasses
import difflib
import importlib.util
import sys
import warnings
from collections.abc import Mapping
from importlib.machinery import SourceFileLoader
from typing import Any

import gymnasium
from gymnasium.envs.registration import EnvSpec

from seedswarm.core.errors import UserError, describe, printable
from seedswarm.util import extras

_LIBRARIES = {"mujoco": "mujoco", "box2d": "Box2D", "phys2d": "jax", "tabular": "jax"}


def register(path: str) -> None:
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
        raise UserError(
            f"register = {path!r} did not run ({printable(describe(error), 300)}); check the file"
        ) from error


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


def library_of(env: str) -> str:
    """What one of Gymnasium's own environments needs besides NumPy, if anything."""
    spec = gymnasium.registry.get(env)
    family = str(spec and spec.entry_point).removeprefix("gymnasium.envs.").partition(".")[0]
    return _LIBRARIES.get(family, "")
