"""A module's trainable parameters, laid out in one flat vector."""

from __future__ import annotations

import hashlib
import warnings
from collections.abc import Container, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch

from seedswarm.core.arrays import Floats
from seedswarm.core.errors import UserError
from seedswarm.util.memory import release_memory

# The memory of a tensor of so many values is worth handing back to the system.
_LARGE = 1 << 18


class Weights:
    """Ties a model's trainable parameters to one flat vector.

    A trainable parameter is a view of `flat`, or in half precision a rounded copy of one.
    """

    def __init__(self, model: Any) -> None:
        if not isinstance(model, torch.nn.Module):
            raise UserError(
                f"the function that builds the model returned {type(model).__name__}, not an nn.Module"
            )
        self.model, self.moved = model.eval(), False
        # By name, so that the order of a library's constructor does not matter. A tied weight comes once.
        named = sorted((name, value) for name, value in model.named_parameters() if value.requires_grad)
        for name, value in named:
            if isinstance(value, torch.nn.UninitializedParameter):
                raise UserError(
                    f"the parameter {name} is lazy; call the model once in the function that builds it"
                )
            if not value.is_floating_point():
                raise UserError(
                    f"the parameter {name} is {value.dtype}; freeze it, since only real ones are trained"
                )
        # An empty tensor has no place in a layout.
        self.trained = [value for _, value in named if value.numel()]
        self._sizes = [value.numel() for value in self.trained]
        if not sum(self._sizes):
            raise UserError("the model has nothing to train: none of its parameters requires a gradient")
        wide = any(value.dtype == torch.float64 for value in self.trained)
        self._real = torch.float64 if wide else torch.float32

    def take(self) -> Floats:
        """Return the trainable values, and make those parameters views of `flat`, which `load` sets.

        Each tensor is given up as soon as it is copied, so that there is never a spare copy of the model.
        """
        values = torch.empty(sum(self._sizes), dtype=self._real)
        self._bind("cpu", self._split(values))
        return np.asarray(values.numpy())

    def _bind(self, device: str, keep: list[Any] | None = None) -> None:
        self.flat = torch.empty(sum(self._sizes), dtype=self._real, device=device)
        self._views = list(zip(self.trained, self._split(self.flat), strict=True))
        for place, (value, view) in enumerate(self._views):
            if keep:
                keep[place].copy_(value.detach())
            if value.dtype == self._real:
                value.data = view
            if value.numel() >= _LARGE:
                release_memory()

    def move(self, device: str) -> None:
        self.model.to(device)
        self._bind(device)
        self.moved = True

    def load(self, params: Any) -> Any:
        """Copy parameters into the model, and return it."""
        given = self._tensor(params)
        if given.data_ptr() != self.flat.data_ptr():
            self.flat.copy_(given)
        for value, view in self._views:
            if value.data_ptr() != view.data_ptr():
                value.data.copy_(view)
        return self.model

    @contextmanager
    def borrowing(self, params: Any) -> Iterator[list[Any]]:
        """Within the block the model reads `params` where they are, so must not write to them. Gives its tensors."""
        own = [value.data for value in self.trained]
        parts = self._split(self._tensor(params).to(self.flat.device, self._real))
        try:
            for value, part in zip(self.trained, parts, strict=True):
                value.data = part if value.dtype == part.dtype else value.data.copy_(part)
            yield [value.data for value in self.trained]
        finally:
            for value, data in zip(self.trained, own, strict=True):
                value.data = data

    def gradient(self, loss: Any) -> Floats:
        return self._joined(torch.autograd.grad(loss, self.trained, materialize_grads=True))

    def from_state(self, state: dict[str, Any]) -> Floats:
        """The trainable values in a `state_dict`. Raises ValueError."""
        trained, found = set(map(id, self.trained)), {}
        for name, value in self.model.state_dict(keep_vars=True).items():
            if name in state:
                given = found[id(value)] = state[name]
                if given.shape != value.shape:
                    raise ValueError(f"its {name} has the shape {list(given.shape)}, not {list(value.shape)}")
        for name, value in self.model.named_parameters():
            if id(value) in trained and id(value) not in found:
                raise ValueError(f"it has no {name}")
        return self._joined([found[id(value)] for value in self.trained])

    def check_frozen(self, state: dict[str, Any], skipped: Container[str]) -> None:
        """Raise ValueError unless all else in a `state_dict` is this model's."""
        trained = set(map(id, self.trained))
        for name, value in self.model.state_dict(keep_vars=True).items():
            frozen = name in state and name not in skipped and id(value) not in trained
            if frozen and not torch.equal(state[name].to(value.dtype), value.cpu()):
                raise ValueError(f"its {name} differs from the model's, and is not trained")

    def frozen_digest(self) -> str:
        """Digest all of the `state_dict` that is not trained, and the layout of what is."""
        state = hashlib.sha256()
        trained = {id(value) for value in self.model.parameters() if value.requires_grad}
        for name, value in sorted(self.model.state_dict(keep_vars=True).items()):
            if not isinstance(value, torch.Tensor):
                continue
            state.update(f"{name} {value.dtype} {tuple(value.shape)} {id(value) in trained}\n".encode())
            if id(value) not in trained:
                state.update(value.detach().cpu().reshape(-1).contiguous().view(torch.uint8).numpy())
        return state.hexdigest()

    def _tensor(self, params: Any) -> Any:
        # A worker maps the node's parameters read-only.
        with warnings.catch_warnings(action="ignore"):
            given = torch.as_tensor(params)
        if given.shape != self.flat.shape:
            raise UserError(f"the model has {len(self.flat):,} parameters, not {tuple(given.shape)}")
        return given

    def _joined(self, parts: Any) -> Floats:
        flat = torch.empty(sum(self._sizes), dtype=self._real)
        for view, part in zip(self._split(flat), parts, strict=True):
            view.copy_(part)
        return flat.numpy()

    def _split(self, flat: Any) -> list[Any]:
        parts = flat.split(self._sizes)
        return [part.view(value.shape) for part, value in zip(parts, self.trained, strict=True)]
