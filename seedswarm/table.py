"""The base of all that is read from a user's or a stranger's table of settings."""

from __future__ import annotations

from typing import Self

from pydantic import BaseModel, ConfigDict, ValidationError

from seedswarm.errors import explain


class Table(BaseModel):
    """Settings that refuse unknown keys, wrong types, NaN and infinity."""

    model_config = ConfigDict(extra="forbid", strict=True, frozen=True, allow_inf_nan=False, defer_build=True)

    @classmethod
    def read(cls, values: object, table: str = "") -> Self:
        try:
            return cls.model_validate(values)
        except ValidationError as error:
            raise explain(error, table) from None
