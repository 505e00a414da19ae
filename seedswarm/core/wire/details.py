"""What an anchor adds to a report, so that the run's page can show the answer without building the objective."""

from __future__ import annotations

import math
from typing import Self

from pydantic import Field, ValidationError, model_validator

from seedswarm.core.errors import ProtocolError, printable
from seedswarm.core.limits import MAX_METRICS, MAX_NAME_BYTES, MAX_RESIDUALS, MAX_SHOWN_RESIDUALS
from seedswarm.core.settings import StrictSettings
from seedswarm.core.wire import seedswarm_pb2 as pb


class Axis(StrictSettings):
    """How one named value follows from one parameter: it is `offset + factor * parameter`, or the `exp` of that."""

    name: str = Field(max_length=MAX_NAME_BYTES)
    offset: float = 0.0
    factor: float = 1.0
    log: bool = False
    integer: bool = False
    """Whether the value is then rounded."""

    def value(self, parameter: float) -> float:
        value = self.offset + self.factor * parameter
        if self.log:
            try:
                value = math.exp(value)
            except OverflowError:
                return math.inf
        return round(value) if self.integer and math.isfinite(value) else value


class Residuals(StrictSettings):
    """The residuals of one evaluation, or some of them."""

    loss: float
    """The sum of the squares of all."""
    values: list[float] = Field(min_length=1, max_length=MAX_SHOWN_RESIDUALS)
    indices: list[int] = Field(default=[], max_length=MAX_SHOWN_RESIDUALS)
    """The place of each value among all, unless none is left out."""

    @model_validator(mode="after")
    def _check(self) -> Self:
        is_paired = len(self.indices) in (0, len(self.values))
        if not (is_paired and all(0 <= index < MAX_RESIDUALS for index in self.indices)):
            raise ValueError("the indices do not suit the residuals")
        return self


class Details(StrictSettings):
    start: list[float] = Field(default=[], max_length=MAX_METRICS)
    """With this and the profile's bounds, the chain gives every point."""
    axes: list[Axis] = Field(default=[], max_length=MAX_METRICS)
    """One for each parameter, unless the run's settings name them."""
    residuals: Residuals | None = None

    def encode(self) -> pb.Details | None:
        if self == NO_DETAILS:
            return None
        return pb.Details(
            start=self.start,
            axes=[pb.Axis(**dict(_axis(axis))) for axis in self.axes],
            residuals=pb.Residuals(**dict(self.residuals)) if self.residuals else None,
        )

    @classmethod
    def decode(cls, message: pb.Details) -> Details:
        given, residuals = message.residuals, None
        try:
            if message.HasField("residuals"):
                residuals = Residuals(loss=given.loss, values=list(given.values), indices=list(given.indices))
            return cls(start=list(message.start), axes=list(map(_axis, message.axes)), residuals=residuals)
        except ValidationError:
            raise ProtocolError("the details of a report are malformed") from None


NO_DETAILS = Details()


def _axis(axis: Axis | pb.Axis) -> Axis:
    """A copy whose name is fit to send and to show."""
    name = printable(axis.name, MAX_NAME_BYTES)
    return Axis(name=name, offset=axis.offset, factor=axis.factor, log=axis.log, integer=axis.integer)
