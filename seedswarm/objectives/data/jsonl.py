"""Reads a language model's examples from JSON Lines, or from one JSON array."""

from __future__ import annotations

import json
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TextIO

from seedswarm.core.errors import UserError, printable
from seedswarm.util.files import reading

# Every worker holds the examples as tokens.
MAX_FILE_BYTES = 1 << 28
MAX_LINE_CHARACTERS = 1 << 20


Prompt = str | list[dict[str, Any]]


@dataclass(frozen=True)
class Example:
    """One object's prompt, with its completion or with its fields for a reward.

    A conversation's prompt is its earlier messages.
    """

    place: str
    """Where it is in the file, as in "line 3"."""
    prompt: Prompt
    completion: str = ""
    record: str = ""
    """For a reward, the whole object as JSON, spelled in one way however it was saved."""
    template_keys: dict[str, Any] = field(default_factory=dict)
    """What a chat template is given besides the messages, such as the tools."""

    @property
    def question(self) -> str:
        """The prompt, or its last message."""
        return self.prompt if isinstance(self.prompt, str) else self.prompt[-1]["content"]

    def fields(self) -> dict[str, Any]:
        """A fresh copy of the object, which a reward may change as it likes."""
        return dict(json.loads(self.record))


def read(path: Path, prompts: bool = False) -> Iterator[Example]:
    """Read examples with completions, or else `prompts`, whose objects may hold any other fields."""
    with reading(path):
        if path.stat().st_size > MAX_FILE_BYTES:
            raise UserError(f"{path} is larger than the limit of {MAX_FILE_BYTES:,} bytes")
        with path.open(encoding="utf-8-sig") as file:
            for place, record in _records(path, file):
                try:
                    if not isinstance(record, dict):
                        raise ValueError('it should be one object, such as {"prompt": "..."}')
                    yield (_prompt_alone if prompts else _pair)(place, record)
                except ValueError as error:
                    raise UserError(f"{path}, {place}: {error}") from None


def _records(path: Path, file: TextIO) -> Iterator[tuple[str, object]]:
    """Each of the file's values, with its place."""
    is_array = file.read(MAX_LINE_CHARACTERS).lstrip().startswith("[")
    file.seek(0)
    if is_array:
        for number, record in enumerate(_parsed(path, file.read(), 1), 1):
            yield f"example {number:,}", record
        return
    for number, line in enumerate(iter(lambda: file.readline(MAX_LINE_CHARACTERS + 1), ""), 1):
        if len(line) > MAX_LINE_CHARACTERS:
            raise UserError(
                f"{path}, line {number:,}: it is longer than the limit of {MAX_LINE_CHARACTERS:,} characters"
            )
        if line.strip():
            yield f"line {number:,}", _parsed(path, line.rstrip(), number)


def _parsed(path: Path, text: str, line: int) -> Any:
    """The value of some JSON that begins on this line of the file."""
    try:
        return json.loads(text)
    except json.JSONDecodeError as error:
        raise UserError(
            f"{path}, line {line + error.lineno - 1:,}: not valid JSON ({error.msg}, column {error.colno}); "
            "write one whole object a line, or one array of objects"
        ) from None
    except RecursionError:
        raise UserError(f"{path}, line {line:,}: its JSON is nested too deeply") from None
    except ValueError as error:
        raise UserError(f"{path}, line {line:,}: {error}") from None


def _pair(place: str, record: dict[str, object]) -> Example:
    """Of the forms that an object has, take the one that TRL takes."""
    keys = _given(record) & {"text", "prompt", "completion", "messages"}
    if keys == {"text"}:
        return Example(place, "", _text(record, "text"))
    if keys >= {"prompt", "completion"}:
        if not (isinstance(record["prompt"], list) or isinstance(record["completion"], list)):
            return Example(place, _text(record, "prompt", empty=True), _text(record, "completion"))
        key = "completion"
        *turns, last = _turns(record, "prompt", "user") + _turns(record, key, "assistant")
    elif (key := "messages") in keys:
        *turns, last = _conversation(record, key, least=2)
    else:
        forms = '"text", "prompt" and "completion", or "messages"'
        hint = "; prompts alone need objective.reward" if keys == {"prompt"} else ""
        raise _lacking(record, forms + hint)
    if last["role"] != "assistant":
        raise ValueError(f'the last of "{key}" is the one to learn, so its role should be "assistant"')
    return Example(place, turns, _text(last, "content"), template_keys=_template_keys(record))


def _prompt_alone(place: str, record: dict[str, object]) -> Example:
    if not (keys := _given(record) & {"prompt", "messages"}):
        raise _lacking(record, '"prompt" and "messages"')
    key = "prompt" if "prompt" in keys else "messages"
    prompt: Prompt
    if key == "prompt" and not isinstance(record[key], list):
        prompt = _text(record, key)
    else:
        turns = _conversation(record, key, least=1)
        # A last answer is for the reward to compare with, and not for the model to see.
        if not (prompt := turns[:-1] if turns[-1]["role"] == "assistant" else turns):
            raise ValueError(f'"{key}" has nothing for the model to answer')
    whole = json.dumps(record, sort_keys=True)
    return Example(place, prompt, record=whole, template_keys=_template_keys(record))


def _template_keys(record: dict[str, object]) -> dict[str, Any]:
    """The object's `tools` and `chat_template_kwargs`, where they have the form that TRL gives them."""
    tools, keys = record.get("tools"), record.get("chat_template_kwargs")
    found = dict(keys) if isinstance(keys, dict) else {}
    return found | {"tools": tools} if tools and isinstance(tools, list) else found


def _given(record: dict[str, object]) -> set[str]:
    """The keys that have values. Tables that are saved as JSON give every row every column."""
    return {key for key, value in record.items() if value is not None}


def _lacking(record: dict[str, object], forms: str) -> ValueError:
    found = printable(", ".join(filter(_given(record).__contains__, record)), 100) or "no values"
    return ValueError(f"it has {found}, but needs one of {forms}")


def _turns(record: dict[str, object], key: str, role: str) -> list[dict[str, Any]]:
    """A key's messages, or its text as one message."""
    if isinstance(record[key], list):
        return _conversation(record, key, least=1)
    return [{"role": role, "content": _text(record, key)}]


def _conversation(record: dict[str, object], key: str, least: int) -> list[dict[str, Any]]:
    turns = record[key]
    if not isinstance(turns, list) or len(turns) < least or not all(isinstance(turn, dict) for turn in turns):
        objects = "two or more objects" if least > 1 else "objects"
        raise ValueError(f'"{key}" should be a list of {objects}, with "role" and "content"')
    return [_message(turn) for turn in turns]


def _message(turn: dict[str, object]) -> dict[str, Any]:
    """A message with all its fields. Only a user's must have some text."""
    message = {key: value for key, value in turn.items() if value is not None}
    if message.get("tool_calls"):
        message.setdefault("content", "")
    role = _text(message, "role")
    return message | {"content": _text(message, "content", empty=role != "user")}


def _text(record: dict[str, object], key: str, empty: bool = False) -> str:
    value = record.get(key)
    if not isinstance(value, str) or not (value or empty):
        raise ValueError(f'"{key}" should be some text, not {json.dumps(value):.40}')
    try:
        value.encode()
    except UnicodeEncodeError:
        raise ValueError(f'"{key}" holds half of a \\u surrogate pair') from None
    return value
