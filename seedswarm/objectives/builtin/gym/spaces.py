"""Converts between a Gymnasium environment's spaces and a policy's vectors."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from gymnasium import spaces
from numpy.typing import NDArray

from seedswarm.core.arrays import Floats
from seedswarm.core.errors import UserError
from seedswarm.objectives.mlp import Units

# A smaller array of three axes is more likely a board than a picture, and flattens well.
MIN_IMAGE_VALUES = 32 * 32
# A bound on an action that is this large, such as the largest float32, stands for none.
NO_BOUND = 1e9


def _has_image(space: spaces.Space[Any]) -> bool:
    if isinstance(space, spaces.Dict):
        return any(map(_has_image, space.spaces.values()))
    if isinstance(space, spaces.Tuple):
        return any(map(_has_image, space.spaces))
    if isinstance(space, spaces.Box):
        grey = len(space.shape) == 2 and space.dtype == np.uint8 and bool(np.any(space.high == 255))
        return grey or (len(space.shape) > 2 and spaces.flatdim(space) >= MIN_IMAGE_VALUES)
    return False


def encoder(env: str, space: spaces.Space[Any]) -> tuple[int, Callable[[Any], Any]]:
    """The policy's number of inputs, and the function that turns an observation into them."""
    if _has_image(space) or not space.is_np_flattenable:
        kind = "images" if _has_image(space) else "values of varying size"
        raise UserError(
            f"env = {env!r} observes {kind}, and the policy takes a vector; "
            "choose another environment, or write an objective of your own"
        )
    is_vector = isinstance(space, spaces.Box) and len(space.shape) == 1
    return spaces.flatdim(space), np.asarray if is_vector else partial(spaces.flatten, space)


def quantities(space: spaces.Space[Any]) -> NDArray[np.bool_]:
    """For each of the policy's inputs, whether it is a quantity. The others are flags, of 0 or 1."""
    if isinstance(space, spaces.Dict | spaces.Tuple):
        parts = space.spaces.values() if isinstance(space, spaces.Dict) else space.spaces
        return np.concatenate([quantities(part) for part in parts])
    return np.full(spaces.flatdim(space), isinstance(space, spaces.Box))


def action_units(space: spaces.Space[Any], outputs: int) -> Units:
    """What the policy's outputs stand for: 0 is the centre of an action's range, and −1 and 1 are its bounds.

    An action that lacks a bound is centred on zero, or as near to that as it may be.
    """
    if not isinstance(space, spaces.Box):
        return Units(np.zeros(outputs), np.ones(outputs))
    low, high = space.low.astype(np.float64).ravel(), space.high.astype(np.float64).ravel()
    centre, reach = np.clip(0.0, low, high), np.ones(outputs)
    bounded = (np.maximum(-low, high) < NO_BOUND) & (low < high)
    centre[bounded], reach[bounded] = (low[bounded] + high[bounded]) / 2, (high[bounded] - low[bounded]) / 2
    return Units(centre, reach)


def decoder(env: str, space: spaces.Space[Any]) -> tuple[int, Callable[[Floats], Any]]:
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
