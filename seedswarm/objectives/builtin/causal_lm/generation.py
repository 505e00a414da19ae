"""Greedy decoding that can run for many candidates at once, as `generate` cannot: it branches on its tokens."""

from __future__ import annotations

import inspect
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from transformers.cache_utils import DynamicCache, DynamicLayer

from seedswarm.pytorch.batching import for_every_candidate

# A shorter common opening saves less than its own pass costs.
LEAST_SHARED_TOKENS = 8
# What releases of transformers call it. A model with neither, or no attention, reads all its text for each token.
_CACHE_KEYS = ("cache", "past_key_values")


def greedy(model: Any, prompts: Sequence[NDArray[np.int32]], limit: int, stops: Sequence[int]) -> Any:
    """Up to `limit` new tokens for each prompt, one row each. What follows a row's first stop means nothing.

    An opening that all prompts share, such as a chat template's, goes through the model once.
    """
    model = model.get_base_model() if hasattr(model, "get_base_model") else model
    takes = inspect.signature(model.forward).parameters
    layers = DynamicCache(config=model.config).layers
    attends = any(isinstance(layer, DynamicLayer) for layer in layers)
    cache_key = next(filter(takes.__contains__, _CACHE_KEYS), "") if attends else ""
    # Padding within a prompt would disturb a window or a recurrence.
    windowed = "local" in getattr(model.config, "attention_layers", ())
    plain = all(type(layer) is DynamicLayer for layer in layers) and not windowed
    shared = _common_opening(prompts) if plain and cache_key and "position_ids" in takes else 0

    def forward(ids: Any, mask: Any, cache: Any) -> tuple[Any, Any]:
        positions = (mask.cumsum(1) - 1).clamp(min=0)[:, -ids.shape[1] :]
        wanted = {
            "position_ids": positions,
            "logits_to_keep": 1,
            cache_key: cache,
            "use_cache": bool(cache_key),
        }
        options = {key: value for key, value in wanted.items() if key in takes}
        output = model(input_ids=ids, attention_mask=mask, **options)
        return output.logits[:, -1].argmax(1, keepdim=True), output.get(cache_key)

    ids, mask = (torch.from_numpy(array).to(model.device) for array in _padded(prompts, shared))
    ends, cache, new = torch.tensor(stops, dtype=torch.int64, device=model.device), None, []
    if shared:
        cache = forward(ids[:1, :shared], mask[:1, :shared], None)[1]
        cache.batch_repeat_interleave(len(prompts))
        ids = ids[:, shared:]
    while True:
        token, cache = forward(ids, mask, cache)
        new.append(token)
        tokens = torch.cat(new, 1)
        if len(new) == limit or for_every_candidate((tokens[..., None] == ends).flatten(1).any(1)):
            return tokens
        if plain and cache is not None and len(new) == 1:
            cache.layers = [_Preallocated(layer, mask.shape[1] + limit - 1) for layer in cache.layers]
        ids = torch.cat([ids, token], 1) if cache is None else token
        mask = torch.nn.functional.pad(mask, (0, 1), value=1)


class _Preallocated(DynamicLayer):  # type: ignore[misc]
    """A layer's keys and values, with room for all that will follow. The usual one copies them for each token."""

    def __init__(self, layer: Any, length: int) -> None:
        self.__dict__ = dict(vars(layer))
        self._length, self._room = length, list[Any]()

    def update(self, keys: Any, values: Any, *args: Any, **options: Any) -> tuple[Any, Any]:
        used, new = self.get_seq_length(), (keys, values)
        if not self._room:
            # Made from the new entries, since only those are sure to differ between candidates.
            self._room = [each.new_empty((*each.shape[:2], self._length, each.shape[3])) for each in new]
            self._room[0][:, :, :used], self._room[1][:, :, :used] = self.keys, self.values
        for room, entries in zip(self._room, new, strict=True):
            room[:, :, used : used + 1] = entries
        self.keys: Any = self._room[0][:, :, : used + 1]
        self.values: Any = self._room[1][:, :, : used + 1]
        return self.keys, self.values


def _common_opening(prompts: Sequence[NDArray[np.int32]]) -> int:
    shortest = min(map(len, prompts))
    openings = np.stack([prompt[: shortest - 1] for prompt in prompts])
    length = int((openings == openings[0]).all(axis=0).cumprod().sum())
    return length if length >= LEAST_SHARED_TOKENS and len(prompts) > 1 else 0


def _padded(prompts: Sequence[NDArray[np.int32]], shared: int) -> NDArray[np.int64]:
    """The tokens and their mask. Padding follows the shared opening, so that all prompts end together."""
    table = np.zeros((2, len(prompts), max(map(len, prompts))), np.int64)
    for row, prompt in enumerate(prompts):
        places = np.r_[:shared, shared - len(prompt) : 0]
        table[0, row, places], table[1, row, places] = prompt, 1
    return table
