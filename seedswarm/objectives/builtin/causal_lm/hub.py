"""Downloads a named model for workers that have no network."""

from __future__ import annotations

from pathlib import Path

from seedswarm.core.errors import UserError, printable
from seedswarm.objectives.traits import Downloads
from seedswarm.util import extras

# The weights, the settings and each kind of tokenizer. A repository may hold the model in several other forms too.
_WANTED = ["model*.safetensors", "*.json", "*.txt", "*.model", "*.tiktoken", "*.jinja"]


def download(name: str) -> Downloads:
    """Fetch a model into the Hub's usual cache. Of that cache, only this model is then to be read."""
    extras.require("the objective causal_lm", "lm", "huggingface_hub")
    from huggingface_hub import snapshot_download, utils

    utils.disable_progress_bars()
    try:
        snapshot = Path(snapshot_download(name, allow_patterns=_WANTED, ignore_patterns="*/*"))
    except Exception as error:
        # The library raises its own errors, and those of whichever HTTP client it uses.
        cause = printable(str(error), 250)
        raise UserError(
            f"objective.model: cannot load {name}, which is no folder, from the Hugging Face Hub: {cause}"
        ) from None
    model = snapshot.parents[1]
    return Downloads([model, *snapshot.iterdir()], {"HF_HUB_CACHE": str(model.parent), "HF_HUB_OFFLINE": "1"})
