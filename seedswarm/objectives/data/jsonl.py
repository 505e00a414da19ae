"""Reads a language model's examples from a JSON Lines file."""

from __future__ import annotations

import json
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import count
from pathlib import Path

from seedswarm.errors import UserError, printable
from seedswarm.util.files import reading

# Every worker holds the examples as tokens.
MAX_FILE_BYTES = 1 << 28
MAX_LINE_CHARACTERS = 1 << 20
_FORMS = '"text", "prompt" and "completion", or "messages"'


@dataclass(frozen=True)
class Example:
    """One line's prompt and completion.

    The model is scored on `completion` alone. A conversation's prompt is its earlier messages.
    """

    line: int
    prompt: str | list[dict[str, str]]
    completion: str


def read(path: Path) -> Iterator[Example]:
    with reading(path):
        if path.stat().st_size > MAX_FILE_BYTES:
            raise UserError(f"{path} is larger than the limit of {MAX_FILE_BYTES:,} bytes")
        with path.open(encoding="utf-8-sig") as file:
            for number in count(1):
                if not (line := file.readline(MAX_LINE_CHARACTERS + 1)):
                    return
                try:
                    if line.strip():
                        yield Example(number, *_parse(line))
                except ValueError as error:
                    raise UserError(f"{path}, line {number:,}: {error}") from None


def _parse(line: str) -> tuple[str | list[dict[str, str]], str]:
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
        raise ValueError(f"it should be one object, with {_FORMS}")
    # Tables that are saved as JSON give every row every column.
    keys = {key for key in ("text", "prompt", "completion", "messages") if record.get(key) is not None}
    if keys == {"text"}:
        return "", _text(record, "text")
    if keys == {"prompt", "completion"}:
        return _text(record, "prompt", empty=True), _text(record, "completion")
    if keys == {"messages"}:
        return _conversation(record["messages"])
    found = (
        printable(", ".join(key for key, value in record.items() if value is not None), 100) or "no values"
    )
    raise ValueError(f"it has {found}, but needs one of {_FORMS}")


def _conversation(messages: object) -> tuple[list[dict[str, str]], str]:
    if not isinstance(messages, list) or len(messages) < 2 or not all(isinstance(m, dict) for m in messages):
        raise ValueError('"messages" should be a list of two or more objects, with "role" and "content"')
    turns = [{key: _text(message, key) for key in ("role", "content")} for message in messages]
    if turns[-1]["role"] != "assistant":
        raise ValueError('the last of "messages" is the one to learn, so its role should be "assistant"')
    return turns[:-1], turns[-1]["content"]


def _text(record: dict[str, object], key: str, empty: bool = False) -> str:
    value = record.get(key)
    if not isinstance(value, str) or not (value or empty):
        raise ValueError(f'"{key}" should be some text, not {json.dumps(value):.40}')
    try:
        value.encode()
    except UnicodeEncodeError:
        raise ValueError(f'"{key}" holds half of a \\u surrogate pair') from None
    return value
