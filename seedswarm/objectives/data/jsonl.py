"""Reads a language model's examples from a JSON Lines file."""

from __future__ import annotations

import json
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from seedswarm.core.errors import UserError, printable
from seedswarm.util.files import reading

# Every worker holds the examples as tokens.
MAX_FILE_BYTES = 1 << 28
MAX_LINE_CHARACTERS = 1 << 20


Prompt = str | list[dict[str, str]]


@dataclass(frozen=True)
class Example:
    """One line's prompt, with its completion or with its fields for a reward.

    A conversation's prompt is its earlier messages.
    """

    line: int
    prompt: Prompt
    completion: str = ""
    record: str = ""
    """For a reward, the whole line as JSON, spelled in one way however it was saved."""

    @property
    def question(self) -> str:
        """The prompt, or its last message."""
        return self.prompt if isinstance(self.prompt, str) else self.prompt[-1]["content"]

    def fields(self) -> dict[str, Any]:
        """A fresh copy of the line's object, which a reward may change as it likes."""
        return dict(json.loads(self.record))


def read(path: Path, prompts: bool = False) -> Iterator[Example]:
    """Read examples with completions, or else `prompts`, whose lines may hold any other fields."""
    with reading(path):
        if path.stat().st_size > MAX_FILE_BYTES:
            raise UserError(f"{path} is larger than the limit of {MAX_FILE_BYTES:,} bytes")
        with path.open(encoding="utf-8-sig") as file:
            for number, line in enumerate(iter(lambda: file.readline(MAX_LINE_CHARACTERS + 1), ""), 1):
                try:
                    if line.strip():
                        yield (_prompt_alone if prompts else _pair)(number, _parse(line))
                except ValueError as error:
                    raise UserError(f"{path}, line {number:,}: {error}") from None


def _parse(line: str) -> dict[str, object]:
    if len(line) > MAX_LINE_CHARACTERS:
        raise ValueError(f"it is longer than the limit of {MAX_LINE_CHARACTERS:,} characters")
    try:
        record = json.loads(line)
    except json.JSONDecodeError as error:
        raise ValueError(
            f"not valid JSON ({error.msg}, column {error.colno}); write one whole object a line"
        ) from None
    except RecursionError:
        raise ValueError("its JSON is nested too deeply") from None
    if not isinstance(record, dict):
        raise ValueError('it should be one object, such as {"prompt": "..."}')
    return record


def _pair(line: int, record: dict[str, object]) -> Example:
    keys = _given(record) & {"text", "prompt", "completion", "messages"}
    if keys == {"text"}:
        return Example(line, "", _text(record, "text"))
    if keys == {"prompt", "completion"}:
        return Example(line, _text(record, "prompt", empty=True), _text(record, "completion"))
    if keys != {"messages"}:
        forms = '"text", "prompt" and "completion", or "messages"'
        hint = "; prompts alone need objective.reward" if keys == {"prompt"} else ""
        raise _lacking(record, forms + hint)
    *turns, last = _conversation(record, "messages", least=2)
    if last["role"] != "assistant":
        raise ValueError('the last of "messages" is the one to learn, so its role should be "assistant"')
    return Example(line, turns, last["content"])


def _prompt_alone(line: int, record: dict[str, object]) -> Example:
    whole, keys = json.dumps(record, sort_keys=True), _given(record) & {"prompt", "messages"}
    if len(keys) != 1:
        raise _lacking(record, '"prompt" and "messages"')
    if (key := keys.pop()) == "prompt" and not isinstance(record[key], list):
        return Example(line, _text(record, key), record=whole)
    turns = _conversation(record, key, least=1)
    # A last answer is for the reward to compare with, and not for the model to see.
    if not (asked := turns[:-1] if turns[-1]["role"] == "assistant" else turns):
        raise ValueError(f'"{key}" has nothing for the model to answer')
    return Example(line, asked, record=whole)


def _given(record: dict[str, object]) -> set[str]:
    """The keys that have values. Tables that are saved as JSON give every row every column."""
    return {key for key, value in record.items() if value is not None}


def _lacking(record: dict[str, object], forms: str) -> ValueError:
    found = printable(", ".join(filter(_given(record).__contains__, record)), 100) or "no values"
    return ValueError(f"it has {found}, but needs one of {forms}")


def _conversation(record: dict[str, object], key: str, least: int) -> list[dict[str, str]]:
    turns = record[key]
    if not isinstance(turns, list) or len(turns) < least or not all(isinstance(turn, dict) for turn in turns):
        objects = "two or more objects" if least > 1 else "objects"
        raise ValueError(f'"{key}" should be a list of {objects}, with "role" and "content"')
    return [{part: _text(turn, part) for part in ("role", "content")} for turn in turns]


def _text(record: dict[str, object], key: str, empty: bool = False) -> str:
    value = record.get(key)
    if not isinstance(value, str) or not (value or empty):
        raise ValueError(f'"{key}" should be some text, not {json.dumps(value):.40}')
    try:
        value.encode()
    except UnicodeEncodeError:
        raise ValueError(f'"{key}" holds half of a \\u surrogate pair') from None
    return value
