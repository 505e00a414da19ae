"""Says in words what an edit of the run file has changed."""

from __future__ import annotations

import json
from collections.abc import Container, Iterable, Iterator, Mapping
from contextlib import suppress
from itertools import takewhile

from seedswarm.core.chain.genesis import Contents, Description
from seedswarm.core.errors import UserError
from seedswarm.runs.runfile import RunFile
from seedswarm.util.toml import parse_toml

# Words that are shown of a long value.
_SHOWN_WORDS = 12
# They begin this many words before the first that differs.
_LEADING_WORDS = 2
_PATH = object()


def between(
    before: RunFile, now: RunFile, was: Description, description: Description | None = None
) -> list[str]:
    """Describe each key that changed. The objective `was` one, and may now have another `description`.

    `[stop]` and `description` do not count, nor a default that is spelled out, nor a local path, whose content is
    compared instead.
    """
    description = description or was
    old, new = _written(before, was.local), _written(now, description.local)
    meant, means = _meaning(before, description) | old, _meaning(now, description) | new
    return [
        _change(key, meant.get(key), means.get(key)) for key in new | old if meant.get(key) != means.get(key)
    ]


def between_stages(before: Contents, now: Contents, strategy_keys: Container[str] | None = None) -> list[str]:
    """Describe each setting that differs, where the earlier run file is gone. Of the strategy's, only these keys."""
    old, new = _signed(before), _signed(now)
    changed = [key for key in new | old if old.get(key) != new.get(key)]
    if "strategy.use" in changed:
        strategy_keys = ("use",)
    return [
        _change(key, old.get(key), new.get(key))
        for key in changed
        if strategy_keys is None or not key.startswith("strategy.") or key.partition(".")[2] in strategy_keys
    ]


def _signed(stage: Contents) -> dict[str, object]:
    tables = {"objective": {"use": stage.use, **stage.keys}, "strategy": stage.strategy}
    return dict(_flattened({"seed": stage.seed, "start": stage.start and _PATH, **tables}, ""))


def _change(key: str, old: object, new: object) -> str:
    was, now = _words(old), _words(new)
    same = sum(takewhile(bool, map(str.__eq__, was, now)))
    first = max(0, same - _LEADING_WORDS) if max(len(was), len(now)) > _SHOWN_WORDS else 0
    return f"{key} was {_excerpt(was, first)} and is now {_excerpt(now, first)}"


def _written(run: RunFile, local: Iterable[str]) -> dict[str, object]:
    top = parse_toml(run.text)
    top.pop("description", None)
    top |= {"stop": {}, "name": run.proposal.name, "objective": top["objective"] | {"use": run.proposal.use}}
    paths = {"start", *(f"objective.{key}" for key in local if key != run.proposal.start)}
    return {key: _PATH if key in paths else value for key, value in _flattened(top, "")}


def _meaning(run: RunFile, description: Description) -> dict[str, object]:
    """The values of keys that are left out."""
    tables = {"seed": run.proposal.seed, "trust": run.trust.model_dump()}
    with suppress(UserError):
        tables["strategy"] = run.strategy.resolved(description).model_dump()
    return dict(_flattened(tables, ""))


def _flattened(table: Mapping[str, object], prefix: str) -> Iterator[tuple[str, object]]:
    for key, value in table.items():
        if isinstance(value, dict):
            yield from _flattened(value, f"{prefix}{key}.")
        else:
            yield prefix + key, value


def _words(value: object) -> list[str]:
    if value is None or value is _PATH:
        return ["a path" if value else "not set"]
    return json.dumps(value, ensure_ascii=False).split(" ")


def _excerpt(words: list[str], first: int) -> str:
    end = first + _SHOWN_WORDS
    return " ".join(["..."] * bool(first) + words[first:end] + ["..."] * (end < len(words)))
