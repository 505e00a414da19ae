"""The chain's beginning: a run's settings, and digests of its objective. docs/format.md defines the bytes."""

from __future__ import annotations

import hashlib
import json
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Annotated, Literal

from pydantic import Field, JsonValue, ValidationError

from seedswarm.errors import UserError, explain, printable
from seedswarm.limits import (
    MAX_COORDINATE,
    MAX_COORDINATES,
    MAX_GENESIS_BYTES,
    MAX_PARAMETERS,
    MAX_STEP_BYTES,
    MAX_STEP_SIZE,
    MIN_STEP_SIZE,
)
from seedswarm.util.settings import StrictSettings

if TYPE_CHECKING:
    from seedswarm.util.arrays import Floats

GENESIS_FORMAT = 1

Word = Annotated[str, Field(pattern=r"^[A-Za-z_][A-Za-z0-9_ ]{0,63}$")]
Name = Annotated[str, Field(min_length=1, max_length=100)]
Seed = Annotated[int, Field(ge=0, lt=1 << 63)]


_SOME = Field(min_length=1, max_length=MAX_COORDINATES)
_Below = Annotated[list[Annotated[float, Field(ge=-MAX_COORDINATE, le=0)]], _SOME]
_Above = Annotated[list[Annotated[float, Field(ge=0, le=MAX_COORDINATE)]], _SOME]
_Sizes = Annotated[list[Annotated[float, Field(ge=MIN_STEP_SIZE, le=MAX_STEP_SIZE)]], _SOME]


class Geometry(StrictSettings):
    """What a search may know of a small problem, in units of the position. A list of one holds for all parameters."""

    low: _Below = [-MAX_COORDINATE]
    high: _Above = [MAX_COORDINATE]
    sizes: _Sizes = [1.0]
    """What a large change is."""
    grains: _Above = [0.0]
    """The distance between whole numbers, where a parameter is one."""
    noisy: bool = False
    """Whether the objective says that its loss depends on the sample."""

    def arrays(self, count: int) -> tuple[Floats, ...]:
        """The four lists, with `count` values each."""
        import numpy as np  # Commands that only read a genesis do without it.

        return tuple(
            np.resize(np.array(each), count) for each in (self.low, self.high, self.sizes, self.grains)
        )


class Description(StrictSettings):
    """What a node finds when it builds the objective. Every node of a run must find the same."""

    count: int = Field(ge=1, le=MAX_PARAMETERS)
    dtype: Literal["float32", "float64"]
    offers: list[Literal["losses", "gradient", "compare"]] = Field(default=[], max_length=2)
    local: list[Word] = Field(default=[], max_length=32)
    """The keys whose values each node gives for itself."""
    digests: dict[Word, Annotated[str, Field(pattern=r"^[0-9a-f]{8,128}$")]] = Field(max_length=40)
    geometry: Geometry | None = Field(default=None, exclude_if=lambda geometry: geometry is None)
    """Release 0.1.0 refuses this key, so only the genesis of a strategy that needs it holds it."""

    @property
    def compares(self) -> bool:
        """Whether the objective has no loss, and can only compare two candidates."""
        return "compare" in self.offers

    def without_geometry(self) -> Description:
        return self.model_copy(update={"geometry": None})


class Proposal(StrictSettings):
    """What a node needs to build the objective."""

    name: Name
    seed: Seed
    use: Annotated[str, Field(min_length=1, max_length=200)]
    keys: dict[str, JsonValue]

    @property
    def title(self) -> str:
        return printable(self.name, 100)


class Contents(Proposal):
    """The fields of a genesis: the proposal, what building it must give, and the strategy."""

    format: Literal[1]
    description: Description
    strategy: dict[str, JsonValue]
    """`use` and every setting, defaults included, so that later defaults never change a run."""
    inherited_step_bytes: int = Field(default=0, ge=0, le=MAX_STEP_BYTES)
    """In a fork, the longest step that it took over: its own settings may make only shorter ones."""


@dataclass(frozen=True)
class Genesis:
    """A genesis, as bytes and parsed. The bytes are what is hashed and stored, and are never encoded again."""

    data: bytes
    contents: Contents

    @classmethod
    def create(cls, proposal: Proposal, description: Description, strategy: dict[str, JsonValue]) -> Genesis:
        fields = proposal.model_dump() | {
            "format": GENESIS_FORMAT,
            "keys": {key: value for key, value in proposal.keys.items() if key not in description.local},
            "description": description.model_dump(),
            "strategy": strategy,
        }
        return cls._encode(fields)

    def inheriting(self, step_bytes: int) -> Genesis:
        return self._encode(json.loads(self.data) | {"inherited_step_bytes": step_bytes})

    @classmethod
    def _encode(cls, fields: dict[str, object]) -> Genesis:
        return cls.parse(json.dumps(fields, sort_keys=True, separators=(",", ":")).encode())

    @classmethod
    def parse(cls, data: bytes) -> Genesis:
        if len(data) > MAX_GENESIS_BYTES:
            raise UserError(
                f"the run's settings take {len(data):,} bytes; the limit is {MAX_GENESIS_BYTES:,}"
            )
        try:
            return cls(data, Contents.model_validate_json(data))
        except ValidationError as error:
            cause = printable(str(explain(error)), 200)
            raise UserError(f"the run's genesis is damaged, or needs a newer seedswarm: {cause}") from None

    @cached_property
    def head(self) -> bytes:
        return hashlib.sha256(self.data).digest()
