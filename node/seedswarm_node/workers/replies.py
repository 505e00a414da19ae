"""What a worker says to its node. A worker runs a stranger's code, so each reply is bounded and parsed, like a peer's.

A reply is a header and a body. The node knows from its request which kinds may come, and how long each can be.
"""

from __future__ import annotations

import json
import math
import struct
from asyncio import StreamReader
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from enum import IntEnum
from itertools import islice
from typing import Annotated, TypeVar

import numpy as np
from pydantic import ConfigDict, Field, RootModel, ValidationError

from seedswarm.core.arithmetic.space import Space
from seedswarm.core.arrays import Floats, blocks
from seedswarm.core.chain.genesis import Contents, Description
from seedswarm.core.errors import ProtocolError, UserError, printable
from seedswarm.core.history.outlines import space_from, vectors_of
from seedswarm.core.limits import (
    MAX_ERROR_BYTES,
    MAX_LEASE_ERRORS,
    MAX_METRICS,
    MAX_NAME_BYTES,
    MAX_SCALING_VALUES,
)
from seedswarm.core.rounds.round import Errors
from seedswarm.core.settings import StrictSettings
from seedswarm.core.wire.details import NO_DETAILS, Details
from seedswarm.core.wire.profile import Profile
from seedswarm.core.wire.reported import Reported
from seedswarm.objectives.compare import Survey
from seedswarm.util.memory import free_memory
from seedswarm_node.workers.messages import Build

# A mark, the kind and the body's length. The mark shows stray bytes at once, where they could pass for a length.
HEADER = struct.Struct("<4sBQ")
MARK = b"ssw\xff"
# Room for the fingerprints of some 50,000 files of code.
MAX_BUILT_BYTES = 8 << 20
# Room for the most errors or figures, were each of their bytes to take an escape in JSON.
MAX_TEXT_BYTES = 1 << 20
# Why an objective cannot be built may name many files.
MAX_CAUSE_BYTES = 2000
# A scaled space is built from four vectors, and holds this many at its peak.
_SPACE_VECTORS = 12

_Name = Annotated[str, Field(max_length=MAX_NAME_BYTES)]
_Cause = Annotated[str, Field(max_length=MAX_CAUSE_BYTES)]
_Model = TypeVar("_Model", bound="StrictSettings | _Errors")
_Value = TypeVar("_Value")


class Kind(IntEnum):
    BUILT = 1
    FAILED = 2
    YES = 3
    NO = 4
    RESULTS = 5
    STALE = 6
    REPORTED = 7


@dataclass(frozen=True)
class Built:
    """What a worker found when it built the objective."""

    survey: Survey
    space: Space | None
    movable: bool
    """Whether the objective can be put on a device."""
    memory_bytes: int = 0
    """The worker's own memory, with the objective and one copy of the start. The node measures it."""


class _Built(StrictSettings):
    description: Description
    profile: Profile
    files: Annotated[dict[str, _Cause], Field(max_length=MAX_METRICS)]
    movable: bool


class _Failed(StrictSettings):
    cause: _Cause
    errno: Annotated[int, Field(ge=0, lt=1 << 31)] | None
    """That of an OSError, after which the node may try again. None for the user's error."""


class _Reported(StrictSettings):
    model_config = ConfigDict(allow_inf_nan=True)

    figures: Annotated[dict[_Name, float], Field(max_length=MAX_METRICS)]
    values: Annotated[dict[_Name, bool | float | _Name], Field(max_length=MAX_METRICS)]
    slopes: Annotated[dict[_Name, float], Field(max_length=MAX_METRICS)]
    error: _Cause
    scaling: Annotated[list[float], Field(max_length=MAX_SCALING_VALUES)]
    details: Details = NO_DETAILS


class _Errors(RootModel[Annotated[dict[int, _Cause], Field(max_length=MAX_LEASE_ERRORS)]]):
    pass


def _framed(kind: Kind, body: bytes = b"") -> bytes:
    return HEADER.pack(MARK, kind, len(body)) + body


STALE = _framed(Kind.STALE)
"""In place of results: the rest of the request was dropped."""


def built(survey: Survey, movable: bool, space: Space | None) -> Iterator[bytes | memoryview]:
    """The reply to Build. The vectors of any space follow it, bare."""
    found = _Built(
        description=survey.description, profile=survey.profile, files=dict(survey.files), movable=movable
    )
    yield _framed(Kind.BUILT, found.model_dump_json().encode())
    yield from (np.ascontiguousarray(vector).data for vector in (vectors_of(space) if space else ()))


def failed(error: UserError | OSError) -> bytes:
    """The reply to a Build or an Attach that could not be done."""
    number, cause = None, str(error)
    if isinstance(error, OSError):
        number, cause = (
            error.errno or 0,
            ": ".join(map(str, filter(None, [error.strerror or error, error.filename]))),
        )
    return _framed(
        Kind.FAILED, json.dumps({"cause": printable(cause, MAX_CAUSE_BYTES), "errno": number}).encode()
    )


def verdict(is_so: bool) -> bytes:
    """The reply to Attach and to Follow."""
    return _framed(Kind.YES if is_so else Kind.NO)


def results(values: Floats, errors: Errors) -> bytes:
    """The reply for one piece of an Evaluate: its values, and then any errors."""
    texts = {row: printable(text, MAX_ERROR_BYTES) for row, text in islice(errors.items(), MAX_LEASE_ERRORS)}
    explanation = json.dumps(texts).encode() if texts else b""
    return _framed(Kind.RESULTS, values.astype(np.float64, copy=False).tobytes() + explanation)


def reported(report: Reported) -> bytes:
    tables = {name: _shortened(getattr(report, name)) for name in ("figures", "values", "slopes")}
    error = printable(report.error, MAX_CAUSE_BYTES)
    body = json.dumps(
        tables | {"error": error, "scaling": report.scaling, "details": report.details.model_dump()}
    )
    return _framed(Kind.REPORTED, body.encode())


def _shortened(table: Mapping[str, _Value]) -> dict[str, _Value | str]:
    return {
        printable(name, MAX_NAME_BYTES): printable(value, MAX_NAME_BYTES) if isinstance(value, str) else value
        for name, value in islice(table.items(), MAX_METRICS)
    }


class Reader:
    """Reads a worker's replies. Raises ProtocolError for anything else, and IncompleteReadError if the pipe ends."""

    def __init__(self, pipe: StreamReader) -> None:
        self._pipe = pipe

    async def built(self, request: Build) -> Built:
        """Raises the worker's own UserError or OSError too."""
        found = _parsed(_Built, await self._set_up({Kind.BUILT: MAX_BUILT_BYTES}))
        survey = Survey(found.description, found.profile, found.files, request.local.owner)
        space = await self._space(found.description, request) if request.start_file else None
        return Built(survey, space, found.movable)

    async def attached(self) -> None:
        """Raises the worker's own UserError or OSError too."""
        await self._set_up({Kind.YES: 0})

    async def verdict(self) -> bool:
        return (await self._next({Kind.YES: 0, Kind.NO: 0}))[0] is Kind.YES

    async def results(self, shape: tuple[int, ...]) -> tuple[Floats, Errors] | None:
        """One piece's values, which have a shape, and their errors. None says that the rest were dropped."""
        size = 8 * math.prod(shape)
        kind, body = await self._next({Kind.RESULTS: size + MAX_TEXT_BYTES, Kind.STALE: 0})
        if kind is Kind.STALE:
            return None
        errors = _parsed(_Errors, body[size:]).root if len(body) > size else {}
        if len(body) < size or not all(0 <= row < shape[0] for row in errors):
            raise ProtocolError("results that do not fit their unit")
        values = np.frombuffer(body, count=size // 8).reshape(shape)
        return values, {row: printable(text, MAX_ERROR_BYTES) for row, text in errors.items()}

    async def reported(self) -> Reported:
        found = _parsed(_Reported, (await self._next({Kind.REPORTED: MAX_TEXT_BYTES}))[1])
        error = printable(found.error, MAX_CAUSE_BYTES)
        return Reported(found.figures, found.values, found.slopes, error, found.scaling, found.details)

    async def _next(self, longest: Mapping[Kind, int]) -> tuple[Kind, bytes]:
        mark, number, length = HEADER.unpack(await self._pipe.readexactly(HEADER.size))
        if mark != MARK or number not in longest:
            raise ProtocolError("something other than the reply that was due")
        if length > longest[number]:
            raise ProtocolError(f"a reply of {length:,} bytes, where {longest[number]:,} is the most")
        return Kind(number), await self._pipe.readexactly(length)

    async def _set_up(self, longest: Mapping[Kind, int]) -> bytes:
        kind, body = await self._next({**longest, Kind.FAILED: MAX_TEXT_BYTES})
        if kind is not Kind.FAILED:
            return body
        failure = _parsed(_Failed, body)
        cause = printable(failure.cause, MAX_CAUSE_BYTES)
        raise UserError(cause) if failure.errno is None else OSError(failure.errno, cause)

    async def _space(self, description: Description, request: Build) -> Space:
        """Read the start and the bounds. They must have the digests that were claimed, which the node checks later."""
        count, dtype, is_scaled = (
            description.count,
            np.dtype(description.dtype),
            "bounds" in description.digests,
        )
        if isinstance(request.proposal, Contents) and count != request.proposal.description.count:
            raise ProtocolError("another number of parameters than the run has")
        if count * dtype.itemsize * (_SPACE_VECTORS if is_scaled else 1) > free_memory():
            raise UserError(f"the objective's {count:,} parameters do not fit in this machine's free memory")
        vectors = [np.empty(count, dtype) for _ in range(4 if is_scaled else 1)]
        for vector in vectors:
            for part in (vector[block] for block in blocks(count)):
                part[:] = np.frombuffer(await self._pipe.readexactly(part.nbytes), dtype)
        try:
            return space_from(vectors, description)
        except ValueError as error:
            raise ProtocolError(str(error)) from None


def _parsed(model: type[_Model], body: bytes) -> _Model:
    try:
        return model.model_validate_json(body)  # type: ignore[return-value]
    except ValidationError:
        raise ProtocolError("a malformed reply") from None
