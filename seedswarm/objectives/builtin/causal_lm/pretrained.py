"""Loads a Hugging Face model, and chooses which of its weights are trained, or adds adapters to them."""

from __future__ import annotations

import math
from dataclasses import dataclass
from fnmatch import fnmatchcase
from typing import Any

import torch
import transformers
from transformers.pytorch_utils import Conv1D

from seedswarm.core.errors import UserError, printable
from seedswarm.objectives.local import Named
from seedswarm.util import extras


@dataclass(frozen=True)
class Pretrained:
    """A model's name on the Hub, or its folder."""

    source: Named

    def config(self) -> Any:
        return self._load(transformers.AutoConfig)

    def tokenizer(self) -> Any:
        return self._load(transformers.AutoTokenizer)

    def model(self, dtype: str) -> Any:
        # Other formats of weights are pickles, which can run code.
        return self._load(
            transformers.AutoModelForCausalLM, use_safetensors=True, dtype=getattr(torch, dtype)
        )

    def _load(self, kind: Any, **options: object) -> Any:
        transformers.logging.disable_progress_bar()
        folder, name = self.source.path(), self.source.text
        if folder.is_dir():
            place, what = str(folder), f"the folder {folder}"
        else:
            place, what = name, f"{name}, which is no folder, from the Hugging Face Hub"
        try:
            return kind.from_pretrained(place, trust_remote_code=False, **options)
        except (OSError, ValueError) as error:
            # The library's message would advise an option that is not on offer.
            if "trust_remote_code" in str(error):
                raise UserError(
                    f"objective.model: {name} needs code of its own, which is never run"
                ) from None
            raise UserError(f"objective.model: cannot load {what}: {printable(str(error), 250)}") from None


def linear_layers(model: Any) -> dict[str, Any]:
    """The linear layers by name, apart from the one that gives the logits."""
    return {
        name: module
        for name, module in model.named_modules()
        if isinstance(module, torch.nn.Linear | Conv1D) and module is not model.get_output_embeddings()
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


def with_adapters(model: Any, rank: int) -> Any:
    """The model with a LoRA adapter on each linear layer that is not frozen, and all else frozen."""
    extras.require("objective.lora", "lm", "peft")
    import peft

    layers = {name: layer for name, layer in linear_layers(model).items() if layer.weight.requires_grad}
    if not layers:
        raise UserError(
            "objective.lora adapts linear layers, and objective.train matches none of their weights"
        )
    config = peft.LoraConfig(
        task_type="CAUSAL_LM",
        r=rank,
        lora_alpha=rank,
        target_modules=list(layers),
        fan_in_fan_out=any(isinstance(layer, Conv1D) for layer in layers.values()),
    )
    return peft.get_peft_model(model, config)


def adapter_scales(model: Any) -> dict[Any, float]:
    """A scale for each adapter's B, which starts at zero: the one at which B·A is as large as the adapted weight."""
    scales = {}
    for layer in model.modules():
        if hasattr(layer, "lora_B"):
            down, up = layer.lora_A["default"].weight, layer.lora_B["default"].weight
            # A starts uniform within ±1/√inputs.
            scales[up] = _rms(layer.base_layer.weight) * math.sqrt(3 * down.shape[1] / len(down))
    return scales


def _rms(weights: Any) -> float:
    return float(weights.detach().float().square().mean().sqrt())
