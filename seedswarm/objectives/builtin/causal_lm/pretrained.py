"""Loads a Hugging Face model, its settings and its tokenizer."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import torch
import transformers

from seedswarm.core.errors import UserError, printable
from seedswarm.objectives.local import Named


@dataclass(frozen=True)
class Pretrained:
    """A model's name on the Hub, or its folder."""

    source: Named

    def config(self) -> Any:
        return self._load(transformers.AutoConfig)

    def tokenizer(self) -> Any:
        return self._load(transformers.AutoTokenizer)

    def model(self, dtype: str) -> tuple[Any, list[str]]:
        """The model, and the names of the weights that its files lack, which transformers has drawn at random."""
        model, found = self._load(
            transformers.AutoModelForCausalLM,
            # Other formats of weights are pickles, which can run code.
            use_safetensors=True,
            dtype=getattr(torch, dtype),
            output_loading_info=True,
        )
        return model, sorted(found["missing_keys"])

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
