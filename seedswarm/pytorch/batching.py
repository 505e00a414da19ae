"""Runs a function of a model for many `rank-one` candidates in one pass, as many at a time as memory allows."""

from __future__ import annotations

import warnings
import weakref
from collections.abc import Callable
from typing import Any

import torch
from torch.utils._pytree import tree_leaves

from seedswarm.core.arithmetic.noise.rank_one import Factors
from seedswarm.pytorch.dispatch import DispatchMode
from seedswarm.pytorch.perturbed import perturbed
from seedswarm.pytorch.weights import Weights
from seedswarm.util.memory import free_memory

# A pass takes at most this much memory, and this share of what is free: other workers want theirs.
PASS_BYTES, FREE_SHARE = 1 << 30, 0.25


class Batcher:
    """Maps a function over candidates with `torch.vmap`, so the function is written for one."""

    def __init__(self, weights: Weights) -> None:
        self._weights = weights
        self._bytes: float | None = None
        """What one candidate's pass holds at its peak, for each unit of its size."""
        # Compiled code would not see that its parameters stand for a candidate's.
        compiled = any(isinstance(module, torch.jit.ScriptModule) for module in weights.model.modules())
        self.works = not compiled and all(type(value) is torch.nn.Parameter for value in weights.trained)

    def results(self, params: Any, factors: Factors, function: Callable[[], Any], size: int) -> list[Any]:
        """The tensor that `function` returns for each candidate. Its memory is taken to follow `size`."""
        results: list[Any] = []
        with self._weights.borrowing(params) as parents, torch.no_grad(), warnings.catch_warnings():
            warnings.filterwarnings("ignore", "There is a performance drop")
            if self._bytes is None:
                with _PeakMemory() as memory:
                    results += self._pass(parents, factors[:1], function)
                self._bytes = memory.peak / size
            count = max(1, int(_room(parents[0].device) / (self._bytes * size + 1)))
            for first in range(len(results), len(factors), count):
                results += self._pass(parents, factors[first : first + count], function)
        return results

    def _pass(self, parents: list[Any], factors: Factors, function: Callable[[], Any]) -> list[Any]:
        def one(pairs: list[Any]) -> Any:
            with perturbed(self._weights.trained, parents, pairs):
                return function()

        pairs = [
            [torch.from_numpy(side).to(parent.device) for side in factors.of(tensor)]
            for tensor, parent in enumerate(parents)
        ]
        return list(torch.vmap(one, randomness="same")(pairs).cpu())


class _All(torch.autograd.Function):  # type: ignore[misc]
    @staticmethod
    def forward(flags: Any) -> Any:
        return flags.all()

    @staticmethod
    def setup_context(context: Any, inputs: Any, output: Any) -> None:
        pass

    @staticmethod
    def vmap(info: Any, axes: Any, flags: Any) -> tuple[Any, None]:
        return flags.all(), None


def for_every_candidate(flags: Any) -> bool:
    """Whether all flags are set, for all candidates of the pass. A pass can branch on nothing less."""
    return bool(_All.apply(flags))


def _room(device: Any) -> float:
    if device.type == "cuda":
        kept = torch.cuda.memory_reserved(device) - torch.cuda.memory_allocated(device)
        return float(torch.cuda.mem_get_info(device)[0] + kept) * FREE_SHARE
    return min(PASS_BYTES, free_memory() * FREE_SHARE)


class _PeakMemory(DispatchMode):
    """Measures the most that the tensors which are made within its block hold at one time."""

    def __init__(self) -> None:
        super().__init__()
        self.peak = 0
        self._alive: weakref.WeakSet[Any] = weakref.WeakSet()

    def __torch_dispatch__(self, operation: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = operation(*args, **(kwargs or {}))
        if made := _storages(result) - _storages((args, kwargs)):
            self._alive |= made
            self.peak = max(self.peak, sum(storage.nbytes() for storage in self._alive))
        return result


def _storages(values: Any) -> set[Any]:
    return {value.untyped_storage() for value in tree_leaves(values) if torch.is_tensor(value)}
