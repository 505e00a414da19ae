"""Greedy decoding that can run for many candidates at once, as `generate` cannot: it branches on its tokens."""

from __future__ import annotations

import inspect
from collections.abc import Generator, Sequence
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from transformers.cache_utils import DynamicCache, DynamicLayer

from seedswarm.objectives.builtin.causal_lm.checks import alike, logits_of, trial_tokens
from seedswarm.pytorch.batching import for_every_candidate

# A shorter common opening saves less than its own pass costs.
LEAST_SHARED_TOKENS = 8
# A trial reads the prompts, then fills the cache's room, and then writes into that.
TRIAL_STEPS = 3

Prompts = Sequence[NDArray[np.int32]]
# Yields the logits of each prompt's next token, and is sent the tokens that were chosen.
_Steps = Generator[Any, Any, None]


def greedy(model: Any, prompts: Prompts, limit: int, stops: Sequence[int], cached: bool) -> Any:
    """Up to `limit` new tokens for each prompt, one row each. What follows a row's first stop means nothing.

    `cached` is what `can_cache` has said of the model.
    """
    model = model.get_base_model() if hasattr(model, "get_base_model") else model
    steps = _with_cache(model, prompts, limit) if cached else _rereading(model, prompts)
    ends, token, new = torch.tensor(stops, dtype=torch.int64, device=model.device), None, []
    while True:
        token = steps.send(token).argmax(1, keepdim=True)
        new.append(token)
        tokens = torch.cat(new, 1)
        if len(new) == limit or for_every_candidate((tokens[..., None] == ends).flatten(1).any(1)):
            return tokens


def can_cache(model: Any) -> bool:
    """Whether a model predicts the same with a cache, for which padding must come before the end of a prompt.

    Padding disturbs a recurrence, and a model that counts positions in its own way.
    """
    ids = trial_tokens(model, LEAST_SHARED_TOKENS + 5)
    unrelated, sharing = [ids, ids[-1:]], [ids, ids[: LEAST_SHARED_TOKENS + 1]]
    try:
        with torch.no_grad():
            # A recurrence alone updates its cache in place, which candidates cannot do together.
            attends = any(
                isinstance(layer, DynamicLayer) for layer in DynamicCache(config=model.config).layers
            )
            return attends and _caches_rightly(model, unrelated) and _caches_rightly(model, sharing)
    except Exception:
        # Some models have no cache, or a kind of their own.
        return False


def _caches_rightly(model: Any, prompts: Prompts) -> bool:
    cached, plain, token = _with_cache(model, prompts, TRIAL_STEPS), _rereading(model, prompts), None
    found, expected = [], []
    for _ in range(TRIAL_STEPS):
        found.append(cached.send(token))
        expected.append(plain.send(token))
        token = expected[-1].argmax(1, keepdim=True)
    rows = zip(torch.stack(found, 1), torch.stack(expected, 1), strict=True)
    return all(alike(*row, model.dtype) for row in rows)


def _rereading(model: Any, prompts: Prompts) -> _Steps:
    """Read all the text again for each token. That is slow, but right for any causal model."""
    lengths = np.array([len(prompt) for prompt in prompts])
    table = np.stack([np.pad(prompt, (0, lengths.max() - len(prompt))) for prompt in prompts])
    ids, ends = (torch.from_numpy(array).long().to(model.device) for array in (table, lengths))
    rows, from_end = torch.arange(len(ids), device=model.device), ends - ids.shape[1] - 1
    options = _taken(model, logits_to_keep=int(np.ptp(lengths)) + 1)
    while True:
        token = yield logits_of(model, ids, **options)[rows, from_end]
        ids = torch.nn.functional.pad(ids, (0, 1))
        ids = torch.where(torch.arange(ids.shape[1], device=model.device) == ends[:, None], token, ids)
        ends = ends + 1


def _with_cache(model: Any, prompts: Prompts, limit: int) -> _Steps:
    """Read each token once, and an opening that all prompts share, such as a chat template's, once for all."""
    # Later releases of transformers have the first name.
    cache_key = "cache" if _taken(model, cache=None) else "past_key_values"

    def forward(ids: Any, mask: Any, cache: Any) -> tuple[Any, Any]:
        positions = (mask.cumsum(1) - 1).clamp(min=0)[:, -ids.shape[1] :]
        options = _taken(model, position_ids=positions, logits_to_keep=1) | {cache_key: cache}
        output = model(input_ids=ids, attention_mask=mask, use_cache=True, **options)
        return output.logits[:, -1], output[cache_key]

    # Padding within a prompt would disturb a window, and a trial is too short to show that.
    windowed = "local" in getattr(model.config, "attention_layers", ())
    layers = DynamicCache(config=model.config).layers
    plain = all(type(layer) is DynamicLayer for layer in layers) and not windowed
    shared = _common_opening(prompts) if plain and _taken(model, position_ids=None) else 0
    ids, mask = (torch.from_numpy(array).to(model.device) for array in _padded(prompts, shared))
    cache = None
    if shared:
        cache = forward(ids[:1, :shared], mask[:1, :shared], None)[1]
        cache.batch_repeat_interleave(len(prompts))
    logits, cache = forward(ids[:, shared:], mask, cache)
    if plain:
        cache.layers = [_Preallocated(layer, mask.shape[1] + limit - 1) for layer in cache.layers]
    while True:
        token = yield logits
        mask = torch.nn.functional.pad(mask, (0, 1), value=1)
        logits, cache = forward(token, mask, cache)


def _taken(model: Any, **options: Any) -> dict[str, Any]:
    """Those of the options that the model takes."""
    takes = inspect.signature(model.forward).parameters
    return {key: value for key, value in options.items() if key in takes}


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


def _common_opening(prompts: Prompts) -> int:
    shortest = min(map(len, prompts))
    openings = np.stack([prompt[: shortest - 1] for prompt in prompts])
    length = int((openings == openings[0]).all(axis=0).cumprod().sum())
    return length if length >= LEAST_SHARED_TOKENS and len(prompts) > 1 else 0


def _padded(prompts: Prompts, shared: int) -> NDArray[np.int64]:
    """The tokens and their mask. Padding follows the shared opening, so that all prompts end together."""
    table = np.zeros((2, len(prompts), max(map(len, prompts))), np.int64)
    for row, prompt in enumerate(prompts):
        places = np.r_[:shared, shared - len(prompt) : 0]
        table[0, row, places], table[1, row, places] = prompt, 1
    return table
