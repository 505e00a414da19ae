"""Reads the weights in a folder that `save_pretrained` wrote."""

from __future__ import annotations

import copy
import sys
from pathlib import Path
from typing import Any

import safetensors.torch


def read(folder: Path, model: Any, dtype: Any) -> dict[str, Any]:
    """A folder's weights, under the names that `model` has for them. Raises ValueError."""
    transformers = sys.modules.get("transformers")
    try:
        if transformers and isinstance(model, transformers.PreTrainedModel):
            return _through_transformers(folder, model, dtype)
        return as_saved(folder)
    except safetensors.SafetensorError as error:
        raise ValueError(str(error)) from None


def as_saved(path: Path) -> dict[str, Any]:
    """The tensors of a file, or of all the files in a folder."""
    files = sorted(path.glob("*.safetensors")) if path.is_dir() else [path]
    return {name: value for file in files for name, value in safetensors.torch.load_file(file).items()}


def _through_transformers(folder: Path, model: Any, dtype: Any) -> dict[str, Any]:
    """Load the folder as a model, since transformers renames and splits weights as it saves them."""
    if (folder / "adapter_config.json").exists():
        raise ValueError("it holds adapters, and this run trains a model's own weights")
    try:
        loaded, found = type(model).from_pretrained(
            folder,
            config=copy.deepcopy(model.config),
            dtype=dtype,
            use_safetensors=True,
            ignore_mismatched_sizes=True,
            output_loading_info=True,
        )
    except (OSError, RuntimeError) as error:
        raise ValueError(str(error)) from None
    if found["mismatched_keys"]:
        name, given, wanted = min(found["mismatched_keys"])
        raise ValueError(f"its {name} has the shape {list(given)}, not {list(wanted)}")
    if found["missing_keys"]:
        raise ValueError(f"it has no {min(found['missing_keys'])}")
    return dict(loaded.state_dict())
