"""The chain's beginning: a run's settings, and digests of its objective. docs/reference/format.md defines the bytes."""

from __future__ import annotations

import hashlib
import json
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Annotated, Literal, Self

from pydantic import Field, JsonValue, ValidationError, model_validator

from seedswarm.core.errors import UserError, explain, printable
from seedswarm.core.limits import (
    MAX_COORDINATE,
    MAX_COORDINATES,
    MAX_GENESIS_BYTES,
    MAX_PARAMETERS,
    MAX_RESIDUALS,
    MAX_SCALING_VALUES,
    MAX_STEP_SIZE,
    MAX_TENSOR_SCALE,
    MAX_TENSORS,
    MIN_STEP_SIZE,
)
from seedswarm.core.settings import StrictSettings
from seedswarm.upgrade.formats import upgraded_genesis

if TYPE_CHECKING:
    from seedswarm.core.arrays import Floats

GENESIS_FORMAT = 2
_BEFORE = {"digests_before", "residuals_before", "scaling_before"}

Word = Annotated[str, Field(pattern=r"^[A-Za-z_][A-Za-z0-9_ ]{0,63}$")]
Name = Annotated[str, Field(min_length=1, max_length=100)]
Digest = Annotated[str, Field(pattern=r"^[0-9a-f]{8,128}$")]
Seed = Annotated[int, Field(ge=0, lt=1 << 63)]
# A coordinator may name no other local key, whose file a node would then read as a start.
StartKey = Literal["start", "start_file"]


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
    unordered: list[Annotated[int, Field(ge=0, lt=MAX_COORDINATES)]] = Field([], max_length=MAX_COORDINATES)
    """The parameters that are choices: whole numbers, of which none is nearer to another than the rest are."""
    noisy: bool = False
    """Whether the objective says that its loss depends on the sample."""

    def arrays(self, count: int) -> tuple[Floats, ...]:
        """The four lists, with `count` values each."""
        import numpy as np  # Commands that only read a genesis do without it.

        return tuple(
            np.resize(np.array(each), count) for each in (self.low, self.high, self.sizes, self.grains)
        )


_Counts = Annotated[list[Annotated[int, Field(ge=1, le=MAX_PARAMETERS)]], Field(max_length=MAX_TENSORS)]


class Layout(StrictSettings):
    """How the parameters divide into tensors, for `rank-one` noise. Each list has an entry for each tensor."""

    rows: _Counts
    columns: _Counts
    scales: list[Annotated[float, Field(ge=1 / MAX_TENSOR_SCALE, le=MAX_TENSOR_SCALE)]]
    batched: bool = False
    """Whether the objective evaluates a unit's candidates together, without their being written."""

    def tensors(self) -> tuple[tuple[int, int, float], ...]:
        return tuple(zip(self.rows, self.columns, self.scales, strict=True))


class Scaling(StrictSettings):
    """The numbers with which an objective scales its inputs. No search moves them, but the parameters rest on them."""

    values: list[float] = Field(min_length=1, max_length=MAX_SCALING_VALUES)
    inputs: Digest
    """A digest of what the values stand for, such as a table's columns in their order."""
    renewed: bool = False
    """Whether an anchor measures them again as the run goes, so that steps carry new ones."""


class Description(StrictSettings):
    """What a node finds when it builds the objective. Every node of a run must find the same."""

    count: int = Field(ge=1, le=MAX_PARAMETERS)
    dtype: Literal["float32", "float64"]
    offers: list[Literal["losses", "gradient", "compare"]] = Field(default=[], max_length=2)
    local: list[Word] = Field(default=[], max_length=32)
    """The keys whose values each node gives for itself."""
    digests: dict[Word, Digest] = Field(max_length=40)
    residuals: int = Field(default=0, ge=0, le=MAX_RESIDUALS)
    """How many the objective gives, if its loss is the sum of their squares."""
    geometry: Geometry | None = None
    layout: Layout | None = None
    """These two may be long, so a genesis holds one only if its strategy reads it."""
    scaling: Scaling | None = None
    """That with which the stage begins. A genesis leaves out one that each node can work out from the data."""

    @model_validator(mode="after")
    def _check_layout(self) -> Self:
        if self.layout and sum(rows * columns for rows, columns, _ in self.layout.tensors()) != self.count:
            raise ValueError("the tensors do not hold all of the parameters")
        return self

    @property
    def batched(self) -> bool:
        """Whether a unit's candidates are evaluated together, so that a smaller unit may be no quicker."""
        return "losses" in self.offers or bool(self.layout and self.layout.batched)

    @property
    def compares(self) -> bool:
        """Whether the objective has no loss, and can only compare two candidates."""
        return "compare" in self.offers


class Proposal(StrictSettings):
    """What a node needs to build the objective."""

    name: Name
    seed: Seed
    use: Annotated[str, Field(min_length=1, max_length=200)]
    keys: dict[str, JsonValue]
    start: StartKey | None = None
    """The local key that names a file of first parameters, if the run has one."""
    amended: bool = False
    """Whether it is for a later stage, which begins where the one before ended."""
    digests_before: dict[Word, Digest] = {}
    """Those of the stage before, by which files are known not to have changed. No genesis holds them."""
    residuals_before: int | None = Field(default=None, ge=0, le=MAX_RESIDUALS)
    """How many that stage had, unless other keys may have changed that. No genesis holds this either."""
    scaling_before: Scaling | None = None
    """That of the stage before, which this one keeps if it has the same inputs. Nor does a genesis hold this."""

    @property
    def title(self) -> str:
        return printable(self.name, 100)

    @property
    def given_scaling(self) -> Scaling | None:
        """The scaling that takes the place of the objective's own, if any."""
        return self.scaling_before


class Contents(Proposal):
    """The fields of a genesis: the proposal, what building it must give, and the strategy."""

    format: Literal[2]
    description: Description
    strategy: dict[str, JsonValue]
    """`use` and every setting, defaults included, so that later defaults never change a run."""

    @property
    def given_scaling(self) -> Scaling | None:
        return self.description.scaling


@dataclass(frozen=True)
class Genesis:
    """A genesis, as bytes and parsed. The bytes are what is hashed and stored, and are never encoded again."""

    data: bytes
    contents: Contents
    least_step_bytes: int = 0
    """The room that its pages leave for a step, if that may be more than its settings need."""

    @classmethod
    def create(cls, proposal: Proposal, description: Description, strategy: dict[str, JsonValue]) -> Genesis:
        fields = proposal.model_dump(include=set(Proposal.model_fields) - _BEFORE) | {
            "format": GENESIS_FORMAT,
            "keys": {key: value for key, value in proposal.keys.items() if key not in description.local},
            "description": description.model_dump(),
            "strategy": strategy,
        }
        return cls.parse(json.dumps(fields, sort_keys=True, separators=(",", ":")).encode())

    @classmethod
    def parse(cls, data: bytes) -> Genesis:
        if len(data) > MAX_GENESIS_BYTES:
            raise UserError(
                f"the run's settings take {len(data):,} bytes; the limit is {MAX_GENESIS_BYTES:,}"
            )
        try:
            current, step_bytes = upgraded_genesis(data)
            return cls(data, Contents.model_validate_json(current), step_bytes)
        except ValidationError as error:
            cause = printable(str(explain(error)), 200)
            raise UserError(f"the run's genesis is damaged, or needs a newer seedswarm: {cause}") from None

    @cached_property
    def head(self) -> bytes:
        return hashlib.sha256(self.data).digest()

    def same_objective(self, other: Genesis) -> bool:
        """Whether the losses of two stages can be compared."""
        one, two = self.contents, other.contents
        return (one.use, one.keys, one.description.digests) == (two.use, two.keys, two.description.digests)
