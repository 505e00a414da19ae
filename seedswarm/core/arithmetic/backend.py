"""Chooses the arithmetic's back end: numba's kernels wherever they can be imported, and otherwise NumPy.

Both give the same bits. The kernels are found by name, so that the core does not depend on them.
"""

from __future__ import annotations

import importlib
import logging
from collections.abc import Sequence
from functools import cache
from types import ModuleType

from seedswarm.core.arithmetic import adaptation
from seedswarm.core.arithmetic.noise import NOISES, Noise
from seedswarm.core.arithmetic.noise.directions import Directions, Tensor


@cache
def _kernels(name: str) -> ModuleType | None:
    try:
        importlib.import_module("numba")
    except ImportError as error:
        logging.getLogger("seedswarm").debug("steps use NumPy, since numba cannot be imported: %s", error)
        return None
    return importlib.import_module(f"seedswarm.kernels.{name}")


def load() -> None:
    """Import the back end now. A node and its worker do so side by side, where later one would wait for the other."""
    _kernels("directions")


def directions_of(noise: Noise, seed: int, count: int, tensors: Sequence[Tensor] = ()) -> Directions:
    plain, kernels = NOISES[noise], _kernels("directions")
    return (kernels.COMPILED.get(plain, plain) if kernels else plain)(seed, count, tensors)


def matrix_adaptation() -> ModuleType:
    """The module whose `transform`, `spreads`, `sample` and `adapt` to use."""
    return _kernels("adaptation") or adaptation
