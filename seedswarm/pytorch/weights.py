"""A module's trainable parameters, laid out in one flat vector."""

from __future__ import annotations

import hashlib
from typing import Any

import torch

from seedswarm.errors import UserError
from seedswarm.util.arrays import Floats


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
        self._trained = [value for _, value in named]
        self._sizes = [value.numel() for value in self._trained]
        if not sum(self._sizes):
            raise UserError("the model has nothing to train: none of its parameters requires a gradient")
        wide = any(value.dtype == torch.float64 for value in self._trained)
        self._real = torch.float64 if wide else torch.float32

    def gather(self) -> Floats:
        return self._joined([value.detach() for value in self._trained])

    def bind(self, device: str) -> None:
        """Allocate `flat` on a device, and make the trainable parameters views of it.

        This gives up the trainable values, so that there is never a spare copy. `load` sets them.
        """
        self.flat = torch.empty(sum(self._sizes), dtype=self._real, device=device)
        self._views = list(zip(self._trained, self._split(self.flat), strict=True))
        for value, view in self._views:
            if value.dtype == self._real:
                value.data = view

    def move(self, device: str) -> None:
        self.model.to(device)
        self.bind(device)
        self.moved = True

    def load(self, params: Any) -> Any:
        given = torch.as_tensor(params)
        if given.shape != self.flat.shape:
            raise UserError(f"the model has {len(self.flat):,} parameters, not {tuple(given.shape)}")
        if given.data_ptr() != self.flat.data_ptr():
            self.flat.copy_(given)
        for value, view in self._views:
            if value.data_ptr() != view.data_ptr():
                value.data.copy_(view)
        return self.model

    def gradient(self, loss: Any) -> Floats:
        return self._joined(torch.autograd.grad(loss, self._trained, materialize_grads=True))

    def frozen_digest(self) -> str:
        """Digest all of the `state_dict` that is not trained, and the layout of what is."""
        state, trained = hashlib.sha256(), set(map(id, self._trained))
        for name, value in sorted(self.model.state_dict(keep_vars=True).items()):
            if not isinstance(value, torch.Tensor):
                continue
            state.update(f"{name} {value.dtype} {tuple(value.shape)} {id(value) in trained}\n".encode())
            if id(value) not in trained:
                state.update(value.detach().cpu().reshape(-1).contiguous().view(torch.uint8).numpy())
        return state.hexdigest()

    def _joined(self, parts: Any) -> Floats:
        flat = torch.empty(sum(self._sizes), dtype=self._real)
        for view, part in zip(self._split(flat), parts, strict=True):
            view.copy_(part)
        return flat.numpy()

    def _split(self, flat: Any) -> list[Any]:
        return [
            part.view(value.shape) for part, value in zip(flat.split(self._sizes), self._trained, strict=True)
        ]
