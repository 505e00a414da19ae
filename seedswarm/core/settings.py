"""Models that check settings, a user's or a stranger's."""

from __future__ import annotations

from collections.abc import Callable
from functools import wraps
from typing import Any, ParamSpec, Self, TypeVar

from pydantic import BaseModel, ConfigDict, ValidationError, validate_call

from seedswarm.core.errors import explain

_T = TypeVar("_T")
_P = ParamSpec("_P")


class StrictSettings(BaseModel):
    """Settings that refuse unknown keys, wrong types, NaN and infinity."""

    model_config = ConfigDict(extra="forbid", strict=True, frozen=True, allow_inf_nan=False, defer_build=True)

    @classmethod
    def read(cls, values: object, table: str = "") -> Self:
        try:
            return _with_whole_numbers(cls.model_validate, values)
        except ValidationError as error:
            raise explain(error, table, cls.model_fields) from None


def checked(function: Callable[_P, _T]) -> Callable[_P, _T]:
    """Make a function check its keywords against its annotations, as `StrictSettings` does."""
    strict: Callable[..., _T] = validate_call(config=ConfigDict(strict=True, allow_inf_nan=False))(function)

    @wraps(function)
    def call(*args: _P.args, **keys: _P.kwargs) -> _T:
        return _with_whole_numbers(lambda keys: strict(*args, **keys), keys)

    return call


def _with_whole_numbers(check: Callable[[Any], _T], values: Any) -> _T:
    """Check a table, and take a float such as 1e6 for the integer that it equals, where only an integer will do."""
    try:
        return check(values)
    except ValidationError as error:
        keys = {fault["loc"][0] for fault in error.errors() if fault["loc"] and type(fault["input"]) is float}
        if not keys:
            raise
    return check({key: _whole(value) if key in keys else value for key, value in values.items()})


def _whole(value: object) -> object:
    if isinstance(value, list):
        return list(map(_whole, value))
    # A larger float may not be the number that was written.
    return int(value) if isinstance(value, float) and value.is_integer() and abs(value) < 1 << 53 else value
