"""The record with which a run begins a new stage. docs/reference/format.md defines the bytes."""

from __future__ import annotations

import json
from collections.abc import Iterable
from dataclasses import dataclass
from functools import lru_cache
from typing import Annotated, Literal

from pydantic import Field, ValidationError

from seedswarm.core.chain.genesis import Digest, Genesis
from seedswarm.core.chain.records import Record
from seedswarm.core.errors import UserError, explain, printable
from seedswarm.core.limits import MAX_AMENDMENT_BYTES, MAX_COORDINATES, MAX_GENERATIONS
from seedswarm.core.settings import StrictSettings

MAX_CHANGES_BYTES = 1000

_Vector = Annotated[list[float], Field(min_length=1, max_length=MAX_COORDINATES)]


class Bounds(StrictSettings):
    """A space's bounds and scale. None is no bound, and a list of one holds for all parameters."""

    lower: list[float | None]
    upper: list[float | None]
    scale: list[float]


class Outlines(StrictSettings):
    """Starts and bounds by their digests, for stages whose objective can no longer be built."""

    starts: dict[Digest, _Vector] = {}
    bounds: dict[Digest, Bounds] = {}

    def __bool__(self) -> bool:
        return bool(self.starts or self.bounds)

    def __or__(self, other: Outlines) -> Outlines:
        return Outlines(starts=self.starts | other.starts, bounds=self.bounds | other.bounds)

    def only(self, *digests: str | None) -> Outlines:
        return Outlines(
            starts={digest: start for digest, start in self.starts.items() if digest in digests},
            bounds={digest: bounds for digest, bounds in self.bounds.items() if digest in digests},
        )


class AmendmentContents(StrictSettings):
    """The fields of an amendment."""

    format: Literal[1] = 1
    generation: int = Field(ge=1, le=MAX_GENERATIONS)
    """That of its own record."""
    genesis: str
    changes: str = Field(max_length=MAX_CHANGES_BYTES)
    """What the owner changed, for people to read."""
    earlier: Outlines = Outlines()
    """All that the stages before it need, beyond its own objective."""
    parameters: _Vector | None = None
    """Where it begins, if the numbers mean something else than they did."""


@dataclass(frozen=True)
class Amendment:
    """An amendment, as bytes and parsed. Its genesis holds the new stage's settings and digests."""

    data: bytes
    contents: AmendmentContents
    genesis: Genesis

    @classmethod
    def create(cls, contents: AmendmentContents) -> Amendment:
        return parse(json.dumps(contents.model_dump(), sort_keys=True, separators=(",", ":")).encode())

    @property
    def generation(self) -> int:
        return self.contents.generation

    @property
    def record(self) -> Record:
        return Record.amending(self.data)


Step = bytes | Amendment


@lru_cache(maxsize=64)
def parse(data: bytes) -> Amendment:
    """Raises ValueError."""
    if len(data) > MAX_AMENDMENT_BYTES:
        raise ValueError(f"an amendment takes {len(data):,} bytes; the limit is {MAX_AMENDMENT_BYTES:,}")
    try:
        contents = AmendmentContents.model_validate_json(data)
        return Amendment(data, contents, Genesis.parse(contents.genesis.encode()))
    except (ValidationError, UserError) as error:
        cause = printable(str(explain(error) if isinstance(error, ValidationError) else error), 200)
        raise ValueError(f"an amendment is damaged, or needs a newer seedswarm: {cause}") from None


def step_of(record: Record) -> Step:
    return parse(record.step) if record.amends else record.step


def stage_of(genesis: Genesis, amendment: Amendment | None) -> Genesis:
    """The genesis of the stage that an amendment began, or without one the run's own."""
    return amendment.genesis if amendment else genesis


def comparable_from(genesis: Genesis, amendments: Iterable[Amendment]) -> int:
    """The generation since which the objective has been the same, so that its losses can be compared."""
    first = 0
    for amendment in amendments:
        if not genesis.same_objective(amendment.genesis):
            first = amendment.generation
        genesis = amendment.genesis
    return first
