"""Makes a model's parameters stand for a `rank-one` candidate's, without changing or copying them.

While they do, PyTorch hands every operation on one of them to this file, however the model reaches it. A linear layer
or an embedding adds the candidate's outer product to its result. Anything else gets the candidate's own tensor.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import torch
from torch.nn import functional
from torch.utils._pytree import tree_map_only

# These read only a tensor's shape, type or device.
_INSPECTING = {"size", "dim", "numel", "__len__", "is_floating_point", "new_tensor", "new_zeros", "new_ones"}
_CONVERTING = {"to", "type_as"}


@dataclass
class _Candidate:
    """One tensor of a candidate: the parent's, plus the outer product of two vectors."""

    parent: Any
    left: Any
    right: Any

    @cached_property
    def written(self) -> Any:
        return (self.parent + (self.left[:, None] * self.right).view(self.parent.shape)).to(self.parent.dtype)


class _Parameter(torch.nn.Parameter):  # type: ignore[misc]
    candidate: _Candidate

    @classmethod
    def __torch_function__(cls, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs, name = kwargs or {}, getattr(function, "__name__", "")
        if (layer := _LAYERS.get(function)) and (result := layer(*args, **kwargs)) is not None:
            return result
        if name in _INSPECTING or (name in _CONVERTING and not isinstance(args[0], cls)):
            return _call(function, args, kwargs, lambda each: each.candidate.parent)
        if name == "__get__" and not torch.is_tensor(result := function(args[0].candidate.parent)):
            return result
        return _call(function, args, kwargs, _written)


@contextmanager
def perturbed(parameters: Sequence[Any], parents: Sequence[Any], factors: Sequence[Any]) -> Iterator[None]:
    """Within the block, each parameter is its parent plus the outer product of its pair of `factors`."""
    try:
        for parameter, parent, pair in zip(parameters, parents, factors, strict=True):
            parameter.candidate, parameter.__class__ = _Candidate(parent, *pair), _Parameter
        yield
    finally:
        for parameter in parameters:
            parameter.__class__ = torch.nn.Parameter
            vars(parameter).pop("candidate", None)


def _call(function: Any, args: Any, kwargs: Any, replace: Callable[[Any], Any]) -> Any:
    args, kwargs = tree_map_only(_Parameter, replace, (args, kwargs))
    return function(*args, **kwargs)


def _written(value: Any) -> Any:
    return value.candidate.written if isinstance(value, _Parameter) else value


def _matrix(value: Any) -> _Candidate | None:
    return value.candidate if isinstance(value, _Parameter) and value.candidate.parent.ndim == 2 else None


def _as(value: Any, dtype: Any) -> Any:
    """Convert a tensor. Within a pass, even a call that changes nothing takes time."""
    return value if value.dtype == dtype else value.to(dtype)


def _plus(result: Any, amounts: Any, along: Any) -> Any:
    """Add an outer product. That is done at the factors' precision, so half precision does not lose a short probe."""
    return _as(torch.addcmul(result, amounts, along), result.dtype)


def _affine(x: Any, matrix: Any, bias: Any, inputs: Any, outputs: Any) -> Any:
    x = _written(x)
    rows = x.reshape(-1, x.shape[-1])
    # A vector times a matrix is several times quicker than the same product written the other way round.
    amounts = torch.mm(inputs[None], _as(rows, inputs.dtype).T).T
    result = _plus(torch.mm(rows, matrix), amounts, outputs).view(*x.shape[:-1], matrix.shape[1])
    return result if bias is None else result + _as(_written(bias), result.dtype)


def _linear(input: Any, weight: Any, bias: Any = None) -> Any:
    own = _matrix(weight)
    return own and _affine(input, own.parent.T, bias, own.right, own.left)


def _addmm(input: Any, mat1: Any, mat2: Any, **scaling: Any) -> Any:
    """The operation of GPT-2's Conv1D, whose rows are its inputs."""
    own = None if scaling else _matrix(mat2)
    return own and _affine(mat1, own.parent, input, own.left, own.right)


def _embedding(input: Any, weight: Any, max_norm: float | None = None, **for_gradients: Any) -> Any:
    own = None if max_norm else _matrix(weight)
    return own and _plus(own.parent[input], own.left[input][..., None], own.right)


_LAYERS: dict[Any, Callable[..., Any]] = {
    functional.linear: _linear,
    torch.addmm: _addmm,
    functional.embedding: _embedding,
}
