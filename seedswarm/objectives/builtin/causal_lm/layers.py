"""Chooses which of a model's weights are trained."""

from __future__ import annotations

from fnmatch import fnmatchcase
from typing import Any

import torch
from transformers.pytorch_utils import Conv1D

from seedswarm.core.errors import UserError


def linear_layers(model: Any) -> dict[str, Any]:
    """The linear layers by name, apart from the one that gives the logits."""
    return {
        name: module
        for name, module in model.named_modules()
        if isinstance(module, torch.nn.Linear | Conv1D) and module is not model.get_output_embeddings()
    }


def expert_stacks(model: Any) -> dict[str, Any]:
    """By name, each parameter in which a mixture keeps one matrix for each of its experts."""
    return {
        f"{prefix}.{name}": value
        for prefix, module in model.named_modules()
        for name, value in module.named_parameters(recurse=False)
        if value.ndim == 3 and min(value.shape) > 1 and not isinstance(module, torch.nn.Conv1d)
    }


def train_only(model: Any, patterns: list[str]) -> None:
    """Freeze every parameter whose name matches none of the patterns."""
    model.requires_grad_(False)
    named = dict(model.named_parameters(remove_duplicate=False))
    for pattern in patterns:
        if not (matches := [value for name, value in named.items() if fnmatchcase(name, pattern)]):
            example = list(named)[len(named) // 2]
            raise UserError(
                f"objective.train: {pattern!r} matches no parameter; their names are like {example}"
            )
        for value in matches:
            value.requires_grad_(True)
