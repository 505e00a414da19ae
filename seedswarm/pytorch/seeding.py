"""Makes a model's own initialisation portable, by answering its random draws from the project's noise.

PyTorch's samplers give other bits on another processor or version. Each layer keeps its own scheme and scale.
"""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch

from seedswarm.core.arithmetic.noise import philox
from seedswarm.core.arrays import blocks
from seedswarm.pytorch.dispatch import DispatchMode

# `seedswarm.normal` has index 0. Each block of a draw takes the next one after it.
_FIRST_INDEX = 1
_FILLS = {"uniform_": "uniform", "normal_": "normal"}
_FACTORIES = {"rand": "uniform", "rand_like": "uniform", "randn": "normal", "randn_like": "normal"}
# Truncated and orthogonal initialisations use these. Rounding from float64 hides a library's last bits.
_WIDENED = ("erfinv_", "linalg_qr")


@contextmanager
def portable(seed: int) -> Iterator[None]:
    """Within the block, take PyTorch's uniform and normal draws from the project's noise.

    Other draws, such as integers, come from PyTorch's generator with this seed.
    """
    with torch.random.fork_rng(devices=[]), _Draws(seed):
        torch.manual_seed(seed)
        yield


class _Draws(DispatchMode):
    def __init__(self, seed: int) -> None:
        super().__init__()
        self._seed, self._draws = seed, 0

    def __torch_dispatch__(self, operation: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        name, kwargs = operation.overloadpacket.__name__, kwargs or {}
        if name in _FILLS:
            return self._fill(args[0], _FILLS[name], *args[1:])
        if name in _FACTORIES:
            return self._fill(operation(*args, **kwargs), _FACTORIES[name])
        if name == "normal":
            deviation = args[1] if len(args) > 1 else kwargs.get("std", 1.0)
            return self._fill(operation(*args, **kwargs), "normal").mul_(deviation).add_(args[0])
        if name in _WIDENED:
            wide = operation(args[0].double(), *args[1:], **kwargs)
            if name.endswith("_"):
                return args[0].copy_(wide)
            return tuple(part.to(args[0].dtype) for part in wide)
        return operation(*args, **kwargs)

    def _fill(self, tensor: Any, kind: str, first: float = 0.0, second: float = 1.0) -> Any:
        """Fill a tensor with portable draws. `first` and `second` are the two ends, or the mean and deviation."""
        if tensor.is_meta:
            return tensor
        values, draw = torch.empty(tensor.numel(), dtype=tensor.dtype), self._draws
        self._draws += 1
        for index, block in enumerate(blocks(len(values)), _FIRST_INDEX):
            codes = philox.codes(self._seed, philox.INITIAL, draw, index, 0, block.stop - block.start)
            if kind == "uniform":
                drawn = first + (second - first) * ((codes + 0.5) / (1 << 16))
            else:
                drawn = first + second * (philox.gaussian_table()[codes >> 4] * philox.GAUSSIAN_UNIT)
            # Half precision is reached through float32, so that no library chooses how to round twice.
            drawn = drawn if tensor.dtype == torch.float64 else drawn.astype(np.float32)
            values[block] = torch.from_numpy(drawn)
        return tensor.copy_(values.view(tensor.shape))
