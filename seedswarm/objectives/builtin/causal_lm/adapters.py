"""Adds PEFT's LoRA adapters to a model, and writes and reads them."""

from __future__ import annotations

import copy
import json
import math
import warnings
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import safetensors.torch
import torch
from transformers.pytorch_utils import Conv1D

from seedswarm.core.errors import UserError
from seedswarm.objectives.builtin.causal_lm.checks import TRIAL_TOKENS, logits_of, trial_tokens

# Where an export keeps the adapters. Beside the weights, transformers would add them a second time.
SUBFOLDER = "adapter"


def added(model: Any, rank: int, layers: dict[str, Any], stacks: list[str]) -> Any:
    """The model with an adapter on each of these linear layers and stacks of experts, and all else frozen."""
    import peft

    if not (layers or stacks):
        raise UserError(
            "objective.lora adapts linear layers, and objective.train matches none of their weights that can "
            "take an adapter"
        )
    return peft.get_peft_model(model, _config(rank, layers, stacks))


def adaptable(model: Any, layers: dict[str, Any]) -> dict[str, Any]:
    """Those of a model's linear layers that PEFT accepts, and on which an adapter would have an effect."""
    unfit = _unfit(model, layers)
    one_of_each = {_kind(name): {name: layer} for name, layer in layers.items()}
    accepted = {kind for kind, one in one_of_each.items() if _accepts(model, one)}
    return {name: each for name, each in layers.items() if _kind(name) in accepted and name not in unfit}


def scales(model: Any) -> dict[Any, float]:
    """A scale for each adapter's B, which starts at zero: the one at which B·A is as large as the adapted weight."""
    found = {}
    for layer in model.modules():
        if hasattr(layer, "lora_B"):
            down, up = layer.lora_A["default"].weight, layer.lora_B["default"].weight
            adapted = layer.get_param() if hasattr(layer, "get_param") else layer.base_layer.weight
            # A starts uniform within ±1/√inputs.
            found[up] = _rms(adapted) * math.sqrt(3 * down.shape[1] / layer.r["default"])
    return found


def save(model: Any, folder: Path) -> None:
    """Write the model with its adapters merged in, and the adapters themselves in a subfolder.

    Given adapters alone, transformers generates with the base model's settings, and stops on its tokens.
    """
    model.save_pretrained(folder / SUBFOLDER, save_embedding_layers=False)
    # Half precision would round small changes away.
    copy.deepcopy(model).float().merge_and_unload().save_pretrained(folder)


def read(folder: Path) -> dict[str, Any]:
    """The adapters in an export, or in a folder that PEFT wrote. Raises ValueError."""
    folder = folder / SUBFOLDER if (folder / SUBFOLDER).is_dir() else folder
    if not (file := folder / "adapter_model.safetensors").is_file():
        raise ValueError(
            f"it has no {file.name}; to add adapters to a whole model, name it in objective.model"
        )
    config = json.loads((folder / "adapter_config.json").read_bytes())
    if config.get("lora_alpha") != config.get("r") or config.get("use_rslora") or config.get("alpha_pattern"):
        raise ValueError(
            "its adapters are scaled, and this run's have lora_alpha = r; merge them into the model, and name that "
            "in objective.model"
        )
    return dict(safetensors.torch.load_file(file))


def saved_name(name: str) -> str:
    """The name under which PEFT saves an adapter's weight."""
    return name.replace(".default.", ".")


def _config(rank: int, layers: dict[str, Any], stacks: list[str]) -> Any:
    import peft

    return peft.LoraConfig(
        task_type="CAUSAL_LM",
        r=rank,
        lora_alpha=rank,
        target_modules=list(layers),
        target_parameters=stacks or None,
        fan_in_fan_out=any(isinstance(layer, Conv1D) for layer in layers.values()),
    )


def _kind(name: str) -> str:
    return name.rpartition(".")[2]


def _accepts(model: Any, layers: dict[str, Any]) -> bool:
    """Whether PEFT adapts these layers, which is tried on a copy of the model that has no weights."""
    import peft

    with torch.device("meta"), warnings.catch_warnings(action="ignore"):
        empty = type(model)(copy.deepcopy(model.config))
        try:
            peft.inject_adapter_in_model(_config(1, layers, []), empty)
        except ValueError:
            return False
    return True


def _unfit(model: Any, layers: dict[str, Any]) -> set[str]:
    """The layers that do more than one product, and those whose weights the model uses without calling them."""
    is_product: dict[Any, bool] = {}

    def watch(layer: Any, given: Any, result: Any) -> None:
        outputs = layer.nf if isinstance(layer, Conv1D) else layer.out_features
        is_product[layer] = torch.is_tensor(result) and result.shape[-1] == outputs

    with torch.no_grad(), ExitStack() as hooks, _Operands() as operands:
        for layer in layers.values():
            hooks.enter_context(layer.register_forward_hook(watch))
        logits_of(model, torch.from_numpy(trial_tokens(model, TRIAL_TOKENS)).long()[None])
    # A layer that is not used at all may be an expert that these tokens did not choose.
    used = {name: layer for name, layer in layers.items() if id(layer.weight) in operands.ids}
    return {name for name, layer in used.items() if not is_product.get(layer)}


class _Operands(torch.overrides.TorchFunctionMode):  # type: ignore[misc]
    """Notes the identity of all that PyTorch's functions are given within its block."""

    def __init__(self) -> None:
        super().__init__()
        self.ids: set[int] = set()

    def __torch_function__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        self.ids.update(map(id, (*args, *(kwargs or {}).values())))
        return function(*args, **(kwargs or {}))


def _rms(weights: Any) -> float:
    return float(weights.detach().float().square().mean().sqrt())
