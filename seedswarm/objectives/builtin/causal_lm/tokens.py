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
# Many templates write any role as it comes, so do not name these.
_USUAL_ROLES = ("system", "developer", "user", "assistant", "tool")


@dataclass(frozen=True)
class Tokens:
    """An example and its tokens."""

    example: Example
    ids: NDArray[np.int32]
    given: int
    """How many of `ids` are the prompt."""


def end_of_turn(tokenizer: Any) -> int | None:
    """The token with which the chat template closes an answer, if it has one."""
    if not tokenizer.chat_template:
        return None
    answer = "An answer"
    turns = [{"role": "user", "content": "A question"}, {"role": "assistant", "content": answer}]
    try:
        closing = _chat(tokenizer, turns, {}, to_answer=False).partition(answer)[2]
    except ValueError:
        return None
    marks = {id for text, id in tokenizer.get_added_vocab().items() if text.strip()} - {
        tokenizer.unk_token_id
    }
    return next((id for id in _plain(tokenizer, closing) if id in marks), None)


def check_roles(tokenizer: Any, prompt: Prompt) -> None:
    """Raise ValueError for a role that the chat template would drop, or write as the model has never seen it."""
    template = str(tokenizer.chat_template).replace('"', "'")
    for turn in [] if isinstance(prompt, str) else prompt:
        if (role := turn["role"]) not in _USUAL_ROLES and f"'{role}'" not in template:
            raise ValueError(
                f"the model knows no role {role!r:.40}; the usual ones are {', '.join(_USUAL_ROLES)}"
            )


def of_pair(tokenizer: Any, example: Example, length: int, turn_end: int | None) -> Tokens:
    """Tokenize a prompt and its completion. Raises ValueError.

    The prompt is tokenized alone, as it will be when the model is used.
    """
    given = _prompt(tokenizer, example.prompt, example.template_keys, length)
    ids = given + _plain(tokenizer, example.completion)
    # A model that is to answer must also learn where to stop.
    end = tokenizer.eos_token_id if isinstance(example.prompt, str) or turn_end is None else turn_end
    if example.prompt and end is not None:
        ids.append(end)
    tokens = Tokens(example, np.array(ids[:length], np.int32), max(1, len(given)))
    if len(ids) <= tokens.given:
        raise ValueError("it is too short to predict anything from; it needs two tokens")
    return tokens


def of_prompt(tokenizer: Any, example: Example, length: int) -> Tokens:
    """Tokenize a prompt that the model is to answer, as a user's message if it is a chat model. Raises ValueError."""
    prompt = example.prompt
    if isinstance(prompt, str) and tokenizer.chat_template:
        prompt = [{"role": "user", "content": prompt}]
    if not (ids := _prompt(tokenizer, prompt, example.template_keys, length)):
        raise ValueError("its prompt has no tokens")
    return Tokens(example, np.array(ids, np.int32), len(ids))


def _prompt(tokenizer: Any, prompt: Prompt, template_keys: dict[str, Any], length: int) -> list[int]:
    if isinstance(prompt, str):
        # Some models expect a first token of their own, which a chat template brings with it.
        first = tokenizer("").input_ids[:1]
        ids = (first if first == [tokenizer.bos_token_id] else []) + _plain(tokenizer, prompt)
    elif tokenizer.chat_template:
        ids = _plain(tokenizer, _chat(tokenizer, prompt, template_keys, to_answer=True))
    else:
        raise ValueError('this model has no chat template; give "prompt" as text')
    if len(ids) >= length:
        raise ValueError(f"its prompt takes all {length:,} tokens; shorten it, or raise objective.length")
    return ids


def _chat(tokenizer: Any, messages: Prompt, keys: dict[str, Any], to_answer: bool) -> str:
    from jinja2 import TemplateError

    try:
        return tokenizer.apply_chat_template(
            messages,
            tokenize=False,
            add_generation_prompt=to_answer,
            strftime_now=_TEMPLATE_DATE.strftime,
            **keys,
        )
    except (TemplateError, TypeError) as error:
        raise ValueError(f"the model's chat template refuses it: {error}") from None


def _plain(tokenizer: Any, text: str) -> list[int]:
    return tokenizer(text, add_special_tokens=False, verbose=False).input_ids
