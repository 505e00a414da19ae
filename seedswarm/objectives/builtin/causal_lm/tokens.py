"""Turns a file's examples into tokens."""

from __future__ import annotations

from dataclasses import dataclass
from datetime import date
from typing import Any

import numpy as np
from numpy.typing import NDArray

from seedswarm.objectives.data.jsonl import Example, Prompt

# Some chat templates mention today's date. Nodes must find the same tokens on any day.
_TEMPLATE_DATE = date(2025, 1, 1)


@dataclass(frozen=True)
class Tokens:
    """An example and its tokens."""

    example: Example
    ids: NDArray[np.int32]
    given: int
    """How many of `ids` are the prompt."""


def of_pair(tokenizer: Any, example: Example, length: int) -> Tokens:
    """Tokenize a prompt and its completion. Raises ValueError.

    The prompt is tokenized alone, as it will be when the model is used.
    """
    given = _prompt(tokenizer, example.prompt, length)
    ids = given + _plain(tokenizer, example.completion)
    # A model that is to answer must also learn where to stop.
    if example.prompt and tokenizer.eos_token_id is not None:
        ids.append(tokenizer.eos_token_id)
    tokens = Tokens(example, np.array(ids[:length], np.int32), max(1, len(given)))
    if len(ids) <= tokens.given:
        raise ValueError("it is too short to predict anything from; it needs two tokens")
    return tokens


def of_prompt(tokenizer: Any, example: Example, length: int) -> Tokens:
    """Tokenize a prompt that the model is to answer, as a user's message if it is a chat model. Raises ValueError."""
    prompt = example.prompt
    if isinstance(prompt, str) and tokenizer.chat_template:
        prompt = [{"role": "user", "content": prompt}]
    if not (ids := _prompt(tokenizer, prompt, length)):
        raise ValueError("its prompt has no tokens")
    return Tokens(example, np.array(ids, np.int32), len(ids))


def _prompt(tokenizer: Any, prompt: Prompt, length: int) -> list[int]:
    if isinstance(prompt, str):
        # Some models expect a first token of their own, which a chat template brings with it.
        first = tokenizer("").input_ids[:1]
        ids = (first if first == [tokenizer.bos_token_id] else []) + _plain(tokenizer, prompt)
    elif tokenizer.chat_template:
        ids = _plain(tokenizer, _chat(tokenizer, prompt))
    else:
        raise ValueError('this model has no chat template; give "prompt" as text')
    if len(ids) >= length:
        raise ValueError(f"its prompt takes all {length:,} tokens; shorten it, or raise objective.length")
    return ids


def _chat(tokenizer: Any, messages: Prompt) -> str:
    from jinja2 import TemplateError

    try:
        return tokenizer.apply_chat_template(
            messages, tokenize=False, add_generation_prompt=True, strftime_now=_TEMPLATE_DATE.strftime
        )
    except TemplateError as error:
        raise ValueError(f"the model's chat template refuses it: {error}") from None


def _plain(tokenizer: Any, text: str) -> list[int]:
    return tokenizer(text, add_special_tokens=False, verbose=False).input_ids
