"""Keeps a model's mode and buffers, such as BatchNorm's statistics, a function of its parameters alone.

Only parameters are in the chain. Whatever a loss leaves in the model would differ from one worker to the next, and
be missing from an export.
"""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from typing import Any

# Buffers that the loss changes are estimated from this many samples. A report has the time of ten evaluations.
ESTIMATING_SAMPLES = 8


class Buffers:
    """A copy of a model's buffers as it was built, and the means to put them back."""

    def __init__(self, model: Any) -> None:
        self._model, self._modules = model, list(model.modules())
        self._built = {name: value.detach().clone() for name, value in model.named_buffers()}
        self._marks = self._marked()
        self._changed_by_loss: bool | None = None if self._built else False

    def after_loss(self) -> None:
        """Undo what a call of the loss did."""
        self._changed_by_loss = bool(self.restore() or self._changed_by_loss)

    def restore(self) -> bool:
        """Go back to evaluation mode and the first buffers. Returns whether any buffer had changed."""
        if changed := self._changed():
            for name, value in self._built.items():
                self._model.get_buffer(name).detach().copy_(value)
            self._marks = self._marked()
        if any(module.training for module in self._modules):
            self._model.eval()
        return changed

    def changed_by(self, loss: Callable[[int], object]) -> bool:
        """Whether the loss changes any buffer. It is called if that is not known yet."""
        if self._changed_by_loss is None:
            # An export may be made where the loss cannot run. If it matters, `estimate` meets the error again.
            with suppress(Exception):
                loss(0)
            self.after_loss()
        return bool(self._changed_by_loss)

    def estimate(self, loss: Callable[[int], object]) -> None:
        """Give the buffers what the loss makes of them on some fixed samples, and end in evaluation mode."""
        if not self.changed_by(loss):
            return
        norms = {each: each.momentum for each in self._modules if getattr(each, "track_running_stats", False)}
        try:
            for sample in range(ESTIMATING_SAMPLES):
                for norm in norms:
                    # The plain mean of all batches. Only BatchNorm counts them for itself.
                    norm.momentum = None if "BatchNorm" in type(norm).__name__ else 1 / (sample + 1)
                loss(sample)
        finally:
            for norm, momentum in norms.items():
                norm.momentum = momentum
            self._model.eval()

    def _changed(self) -> bool:
        return self._marked() != self._marks or any(
            module.training and getattr(module, "track_running_stats", False) for module in self._modules
        )

    def _marked(self) -> list[tuple[int, int]]:
        """Each buffer's identity and the count of writes to it, which is quicker to compare than its content."""
        return [(id(value), value._version) for value in self._model.buffers()] if self._built else []
