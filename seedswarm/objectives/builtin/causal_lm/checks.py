"""Refuses a model whose losses would be silently wrong, by trying it on a few tokens."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

# So few that any model has the positions, and that a pass costs little more than reading the weights.
TRIAL_TOKENS = 8
# In a causal model, later tokens have no share at all in a prediction's gradient. A new, tiny encoder's have 0.001.
MOST_FORESIGHT = 1e-5


def fault_of(model: Any) -> str | None:
    """Why the model cannot be tuned, if it cannot."""
    ids = torch.from_numpy(trial_tokens(model, 2 * TRIAL_TOKENS)).long().view(2, -1)
    half = TRIAL_TOKENS // 2
    with torch.no_grad():
        before = _sizes(model)
        together = logits_of(model, ids)
        if not together.isfinite().all():
            return f"its predictions are not finite in {str(model.dtype).removeprefix('torch.')}"
        if changed := [name for name, size in _sizes(model).items() if size != before[name]]:
            return f"it changes its own weights as it runs, such as {changed[0]}"
        alone = logits_of(model, ids[1:, :half])
    if _foresight(model, ids[:1]) > MOST_FORESIGHT:
        return (
            "it sees the tokens that it must predict, as an encoder such as BERT does; choose a causal model"
        )
    if not alike(alone, together[1:, :half], model.dtype):
        return "its predictions for a text change with the padding or the other texts of a batch"
    return None


def trial_tokens(model: Any, count: int) -> NDArray[np.int32]:
    """Assorted tokens from the middle of the vocabulary, since special ones are at its ends."""
    words = model.config.get_text_config(decoder=True).vocab_size
    return (words // 4 + np.arange(count) * 7919 % (words // 2)).astype(np.int32)


def logits_of(model: Any, ids: Any, **options: Any) -> Any:
    """The logits of one pass without a cache. Any padding must come last, where a causal model cannot see it."""
    mask = torch.ones(ids.shape, dtype=torch.int64, device=ids.device)
    return model(input_ids=ids, attention_mask=mask, use_cache=False, **options).logits


def alike(logits: Any, expected: Any, dtype: Any) -> bool:
    """Whether logits agree in half the digits of a type, at the median position.

    Rounding alone may send some tokens to other experts.
    """
    errors = (logits.float() - expected.float()).norm(dim=-1) / expected.float().norm(dim=-1)
    return bool(errors.median() <= math.sqrt(torch.finfo(dtype).eps))


def _sizes(model: Any) -> dict[str, bytes]:
    """A figure for each parameter that shows a change of it, without a copy of the model."""
    return {
        name: torch.stack(value.aminmax()).double().numpy().tobytes()
        for name, value in model.named_parameters()
        if value.numel()
    }


def _foresight(model: Any, ids: Any) -> float:
    """The share of the later tokens in the gradient of the earlier predictions.

    Unlike a difference of two passes, that is not lost in the rounding of half precision.
    """
    embedded: list[Any] = []

    def watch(layer: Any, given: Any, result: Any) -> Any:
        embedded.append(result.detach().requires_grad_())
        return embedded[-1].clone()

    half = ids.shape[1] // 2
    with torch.enable_grad(), model.get_input_embeddings().register_forward_hook(watch):
        predictions = logits_of(model, ids)[0, :half].float()
        loss = torch.nn.functional.cross_entropy(predictions, ids[0, 1 : half + 1])
        gradient = torch.autograd.grad(loss, embedded[0])[0].float().reshape(ids.shape[1], -1)
    return float(gradient[half:].norm() / gradient.norm())
