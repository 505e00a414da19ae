"""The base of the modes that watch PyTorch's operations."""

from __future__ import annotations

from torch.utils._python_dispatch import TorchDispatchMode


class DispatchMode(TorchDispatchMode):  # type: ignore[misc]
    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        """Say no, or the first operation would import PyTorch's compiler, which is slow and large."""
        return False
