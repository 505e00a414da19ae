"""The cross-entropy of examples' completions."""

from __future__ import annotations

from typing import Any

import numpy as np
import torch

from seedswarm.objectives.builtin.causal_lm.checks import logits_of
from seedswarm.objectives.builtin.causal_lm.tokens import Tokens

# A pass holds logits for every word of the vocabulary at each of this many tokens, or of one example.
PASS_TOKENS = 512


def cross_entropy(model: Any, examples: list[Tokens], batch: int) -> Any:
    """The mean cross-entropy of the completions' tokens.

    No pass is larger than a batch, so a report takes no more memory than training.
    """
    rows = max(1, min(batch, PASS_TOKENS // max(len(tokens.ids) for tokens in examples)))
    total = sum(_summed(model, examples[at : at + rows]) for at in range(0, len(examples), rows))
    return total / sum(len(tokens.ids) - tokens.given for tokens in examples)


def _summed(model: Any, examples: list[Tokens]) -> Any:
    """The summed cross-entropy of the completions' tokens, in one pass."""
    ids = np.zeros((len(examples), max(len(tokens.ids) for tokens in examples)), np.int64)
    scored = np.zeros(ids.shape, bool)
    for row, tokens in enumerate(examples):
        ids[row, : len(tokens.ids)], scored[row, tokens.given : len(tokens.ids)] = tokens.ids, True
    inputs, wanted = (torch.from_numpy(array).to(model.device) for array in (ids, scored[:, 1:]))
    logits = logits_of(model, inputs[:, :-1])[wanted]
    each = torch.nn.functional.cross_entropy(logits.float(), inputs[:, 1:][wanted], reduction="none")
    # Summing in float64 keeps the small difference within a mirrored pair. Apple's GPUs have none.
    return each.cpu().double().sum()
