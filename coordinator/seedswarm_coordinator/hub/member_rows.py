"""Reads members back from their rows. Damage must not hide a ban or a strike, so a damaged row is a ban."""

from __future__ import annotations

import json
from collections.abc import Iterable
from enum import Enum
from hashlib import sha256
from types import UnionType
from typing import Any, get_args, get_origin, get_type_hints

from seedswarm_coordinator.trust.members import Member, Standing

_TYPES = get_type_hints(Member)


def read_members(rows: Iterable[tuple[bytes, object, bytes]]) -> dict[Member, bool]:
    """Parse rows into members, each with whether it was online.

    A row has the key, that flag, and the member's fields as JSON.
    """
    found: dict[str, tuple[Member, bool]] = {}
    for raw_key, online, text in rows:
        key = raw_key.decode(errors="replace")
        try:
            member = _parse(text)
        except (ValueError, TypeError):
            member = None
        if member and member.key == key:
            found[key] = member, bool(online)
            continue
        # Where the two keys differ, either may be the true one.
        for suspect in (key, member.key if member else key):
            found.setdefault(suspect, (_banned(suspect), False))
    return dict(found.values())


def _parse(text: bytes) -> Member:
    fields = json.loads(text)
    # A damaged name would otherwise leave its field at the default.
    if not isinstance(fields, dict) or fields.keys() - _TYPES.keys():
        raise ValueError("a field is not known")
    return Member(**{name: _typed(value, _TYPES[name]) for name, value in fields.items()})


def _typed(value: Any, kind: Any) -> Any:
    """Return the value as `kind`, or raise ValueError. pydantic could, but would double the time of `status`."""
    origin, parts = get_origin(kind), get_args(kind)
    if origin is UnionType:
        return None if value is None and type(None) in parts else _typed(value, parts[0])
    if origin is list and type(value) is list:
        return [_typed(item, parts[0]) for item in value]
    if origin is dict and type(value) is dict:
        return {name: _typed(item, parts[1]) for name, item in value.items()}
    if origin is None and issubclass(kind, Enum):
        return kind(value)
    if type(value) is kind or (kind is float and type(value) is int):
        return value
    raise ValueError(f"{value!r} is no {kind}")


def _banned(key: str) -> Member:
    name = f"damaged-{sha256(key.encode()).hexdigest()[:8]}"
    reason = (
        f"its row in chain.db was damaged; the owner can admit it again with `seedswarm unban DIR {name}`"
    )
    return Member(key, name, "", Standing.BANNED, reason=reason)
