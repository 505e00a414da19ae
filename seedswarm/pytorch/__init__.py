"""A PyTorch model as an objective. docs/reference/pytorch.md describes it."""

from seedswarm.util import extras

extras.require("seedswarm.pytorch", "torch", "torch")

from seedswarm.pytorch.objective import TorchObjective  # noqa: E402

__all__ = ["TorchObjective"]
