"""The `.seeds` file: a genesis, and the steps or totals that lead from its start. See docs/reference/format.md."""

from __future__ import annotations

import hashlib
import struct
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import numpy as np
from pydantic import ValidationError

from seedswarm.core.arithmetic.space import Space
from seedswarm.core.arithmetic.space import digest as digest_of
from seedswarm.core.arrays import Floats
from seedswarm.core.chain import amendments
from seedswarm.core.chain.amendments import Amendment, Outlines, Step
from seedswarm.core.chain.genesis import Genesis
from seedswarm.core.decoders.stages import StageDecoder, decoder_of
from seedswarm.core.errors import UserError, printable
from seedswarm.core.history.replay import Replay
from seedswarm.core.limits import MAX_MODEL_BYTES
from seedswarm.storage.candidate_path import CandidatePath
from seedswarm.upgrade.formats import upgraded_seeds
from seedswarm.util.files import reading, writing

MAGIC = b"\x89SEEDS\r\n"
VERSION = 4
_LENGTH = struct.Struct("<I")
_HEADER = struct.Struct("<8sHII32s32s")
_CHECKSUM_BYTES = 32
_NO_DIGEST = bytes(32)


@dataclass(frozen=True)
class SeedsFile:
    """The contents of a `.seeds` file. `body` holds the last stage's steps, or their packed totals."""

    genesis: Genesis
    generation: int
    head: bytes
    body: bytes
    digest: str | None = None
    """The parameters' digest, if it was known."""
    candidate_path: CandidatePath = field(default_factory=CandidatePath)
    earlier: tuple[tuple[bytes, Amendment], ...] = ()
    """The body of each earlier stage, and the amendment that ended it."""
    outlines: Outlines = field(default_factory=Outlines)
    """The last stage's start and bounds, if the objective has had others since."""

    @classmethod
    def of_steps(
        cls, genesis: Genesis, steps: Iterable[Step], head: bytes, start: tuple[int, bytes] | None = None
    ) -> SeedsFile:
        """Build a file's contents from a run's steps.

        `start` is the generation and the totals from which the steps go on, if not from the genesis.
        """
        stages, body, earlier = StageDecoder(genesis), bytearray(), []
        has_steps = stages.packed_totals() is None
        if start:
            stages.restore(*start)
        for step in steps:
            if isinstance(step, Amendment):
                earlier.append((stages.packed_totals() or bytes(body), step))
                body, has_steps = bytearray(), decoder_of(step).packed_totals() is None
            elif has_steps:
                body += step
            stages.advance(step)
        last = stages.packed_totals() or bytes(body)
        return cls(genesis, stages.generation, head, last, earlier=tuple(earlier))

    @property
    def amendment(self) -> Amendment | None:
        return self.earlier[-1][1] if self.earlier else None

    @property
    def stage(self) -> Genesis:
        """The genesis of the last stage."""
        return amendments.stage_of(self.genesis, self.amendment)

    def to_bytes(self) -> bytes:
        digest = bytes.fromhex(self.digest) if self.digest else _NO_DIGEST
        parts = [self.outlines.model_dump_json().encode()]
        for body, amendment in self.earlier:
            parts += body, amendment.data
        stages = _LENGTH.pack(len(self.earlier)) + b"".join(_LENGTH.pack(len(part)) + part for part in parts)
        header = _HEADER.pack(MAGIC, VERSION, len(self.genesis.data), self.generation, self.head, digest)
        content = header + self.genesis.data + stages + self.candidate_path.pack() + self.body
        return content + hashlib.sha256(content).digest()

    @classmethod
    def from_bytes(cls, data: bytes) -> SeedsFile:
        if not data.startswith(MAGIC):
            raise UserError("it is not a .seeds model, or was altered by being treated as text")
        if (version := int.from_bytes(data[8:10], "little")) > VERSION:
            raise UserError(
                f"it has format {version}, and this seedswarm reads up to {VERSION}; upgrade seedswarm"
            )
        content, checksum = data[:-_CHECKSUM_BYTES], data[-_CHECKSUM_BYTES:]
        if len(content) < _HEADER.size or hashlib.sha256(content).digest() != checksum:
            raise UserError(
                "it is damaged or cut short: the checksum does not match; copy or export it again"
            )
        _, _, length, generation, head, digest = _HEADER.unpack_from(content)
        if not version or _HEADER.size + length > len(content):
            raise UserError(
                f"it is malformed: its header gives format {version} and {length:,} bytes of genesis"
            )
        genesis = Genesis.parse(content[_HEADER.size : _HEADER.size + length])
        body = upgraded_seeds(version, content[_HEADER.size + length :])
        try:
            outlines, earlier, body = _unpack_stages(body)
            candidate_path, body = CandidatePath.unpack(body)
        except ValueError as error:
            raise UserError(f"it is malformed: {error}") from None
        known = None if digest == _NO_DIGEST else digest.hex()
        model = cls(genesis, generation, head, body, known, candidate_path, earlier, outlines)
        model._check()
        return model

    def save(self, path: Path) -> None:
        with writing(path) as file:
            file.write(self.to_bytes())

    @classmethod
    def read(cls, path: Path) -> SeedsFile:
        with reading(path):
            try:
                if path.stat().st_size > MAX_MODEL_BYTES:
                    raise UserError(f"it is larger than a model's limit of {MAX_MODEL_BYTES:,} bytes")
                return cls.from_bytes(path.read_bytes())
            except UserError as error:
                raise UserError(f"cannot use {path}: {error}") from None

    def _parts(self) -> Iterator[Step | _Totals]:
        """Every stage's steps or totals, and the amendments between them."""
        genesis, first = self.genesis, 0
        for body, amendment in (*self.earlier, (self.body, None)):
            decoder, rest = StageDecoder(genesis), memoryview(body)
            if decoder.packed_totals() is not None:
                if (end := amendment.generation - 1 if amendment else self.generation) < first:
                    raise ValueError("its stages are out of order")
                yield _Totals(end, body)
                rest = rest[:0]
            while rest:
                length = decoder.step_bytes(rest)
                yield bytes(rest[:length])
                rest = rest[length:]
            if amendment:
                yield amendment
                genesis, first = amendment.genesis, amendment.generation

    def _check(self) -> None:
        try:
            stages = StageDecoder(self.genesis)
        except UserError as error:
            cause = printable(str(error), 200)
            raise UserError(f"its settings are damaged, or need a newer seedswarm: {cause}") from None
        try:
            for part in self._parts():
                if isinstance(part, _Totals):
                    stages.restore(*part)
                else:
                    stages.advance(part)
            if len(self.candidate_path.coordinates) not in (0, stages.decoder.coordinates):
                raise ValueError(f"its candidate path has {len(self.candidate_path.coordinates)} coordinates")
            if stages.generation != self.generation:
                raise ValueError(f"it holds {stages.generation} steps, not {self.generation}")
        except ValueError as error:
            raise UserError(f"it is malformed: {error}") from None

    def parameters(self, space: Space) -> Floats:
        """Replay from the start, and check the result against the digest. `space` is that of the last stage.

        If the run renews the scaling of its objective's inputs, that follows the parameters.
        """
        try:
            replay, steps = Replay(self.genesis, space, last=self.amendment), list[Step]()
            for part in self._parts():
                if isinstance(part, _Totals) or len(steps) == 256:
                    replay.apply(steps)
                    steps.clear()
                if isinstance(part, _Totals):
                    replay.jump(*part)
                else:
                    steps.append(part)
            replay.apply(steps)
        except ValueError as error:
            raise UserError(f"the model cannot be replayed: {error}") from None
        values = self.candidate_path.position(replay.parameters, self.stage.contents.seed)
        space.to_parameters(values)
        if len(scaling := replay.parameters.scaling):
            values = np.concatenate([values, scaling])
        if self.digest not in (None, found := digest_of(values)):
            raise UserError(f"the replay gives parameters with digest {found}, but the run had {self.digest}")
        return values


class _Totals(NamedTuple):
    generation: int
    packed: bytes


def _unpack_stages(data: bytes) -> tuple[Outlines, tuple[tuple[bytes, Amendment], ...], bytes]:
    """The outlines and the earlier stages with which `data` begins, and the rest. Raises ValueError."""
    parts, at = [], _LENGTH.size
    try:
        for _ in range(1 + 2 * _LENGTH.unpack_from(data)[0]):
            start = at + _LENGTH.size
            at = start + _LENGTH.unpack_from(data, at)[0]
            parts.append(data[start:at])
        outlines = Outlines.model_validate_json(parts[0])
    except (struct.error, ValidationError):
        raise ValueError("its list of stages is cut short, or damaged") from None
    return outlines, tuple(zip(parts[1::2], map(amendments.parse, parts[2::2]), strict=True)), data[at:]
