"""Builds a language model's objective, and reads a PyTorch model's `start`, as release 0.3.0 did."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from seedswarm.core.arrays import Floats
from seedswarm.objectives.data.jsonl import Example

# Every stage of a language model has had this digest since release 0.4.0.
STOP_TOKENS = "stop tokens"


def as_in_030(factory: Any, keys: dict[str, Any]) -> Any:
    """The objective with the parameters, the tokens and the digests of release 0.3.0, which refused no model."""
    today: Any = type(factory.__new__(factory, **keys))

    class CausalLM(today):  # type: ignore[misc]
        def digests(self) -> dict[str, str]:
            return {part: digest for part, digest in super().digests().items() if part != STOP_TOKENS}

        def _fault_of(self, model: Any, missing: list[str]) -> None:
            return None

        def _end_of_turn(self) -> None:
            return None

        def _check_roles(self, example: Example) -> None:
            pass

        def _tokenized(self, example: Example, length: int, path: str) -> Any:
            """The chat template was given only each message's role and content."""
            prompt = example.prompt
            if not isinstance(prompt, str):
                prompt = [{"role": turn["role"], "content": turn["content"]} for turn in prompt]
            return super()._tokenized(replace(example, prompt=prompt, template_keys={}), length, path)

        def _expert_stacks(self, model: Any) -> dict[str, Any]:
            return {}

        def _adaptable(self, model: Any, linear: dict[str, Any]) -> dict[str, Any]:
            return linear

        def _write_pretrained(self, model: Any, folder: Path) -> None:
            """Adapters are not merged, since some may be on layers that the model never calls."""
            model.save_pretrained(folder)

    return CausalLM(**keys)


def with_stored_start(objective: Any) -> Any:
    """Let a PyTorch objective take a `start` that is now refused. The stage's digest still checks the result.

    Release 0.3.0 took the tensors that had the model's own names, and passed over all others.
    """
    if not hasattr(objective, "_from_state"):
        return objective
    today = objective.imported

    def imported(path: Path) -> Floats:
        from seedswarm.pytorch import folders  # It needs PyTorch.

        with suppress(ValueError):
            return today(path)
        return objective._from_state(folders.as_saved(path))

    objective.imported = imported
    return objective
