"""The `.seeds` file: a genesis, and the steps or totals that lead from its start. See docs/format.md."""

from __future__ import annotations

import hashlib
import struct
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING

from seedswarm.chain.genesis import Genesis
from seedswarm.errors import UserError, printable
from seedswarm.limits import MAX_MODEL_BYTES
from seedswarm.parameters.space import digest as digest_of
from seedswarm.runs.detour import Detour
from seedswarm.search import strategies
from seedswarm.util.files import reading, writing

if TYPE_CHECKING:
    from seedswarm.parameters.space import Space
    from seedswarm.util.arrays import Floats

MAGIC = b"\x89SEEDS\r\n"
VERSION = 2
_HEADER = struct.Struct("<8sHII32s32s")
_CHECKSUM_BYTES = 32
_NO_DIGEST = bytes(32)


@dataclass(frozen=True)
class SeedsFile:
    """The contents of a `.seeds` file. `body` holds the steps, or the packed totals that stand for them."""

    genesis: Genesis
    generation: int
    head: bytes
    body: bytes
    digest: str | None = None
    """The parameters' digest, if it was known."""
    detour: Detour = field(default_factory=Detour)
    """With one the file has format 2. Without, it has format 1, which every release reads."""

    @classmethod
    def of_steps(
        cls, genesis: Genesis, steps: Iterable[bytes], head: bytes, start: tuple[int, bytes] | None = None
    ) -> SeedsFile:
        """Build a file's contents from a run's steps.

        `start` is the generation and the totals from which the steps go on, if not from the genesis.
        """
        decoder, body = strategies.create_decoder(genesis), bytearray()
        has_steps = decoder.packed_totals() is None
        if start:
            decoder.restore(*start)
        for step in steps:
            decoder.advance(step)
            body += step * has_steps
        return cls(genesis, decoder.generation, head, decoder.packed_totals() or bytes(body))

    def to_bytes(self) -> bytes:
        digest = bytes.fromhex(self.digest) if self.digest else _NO_DIGEST
        version, detour = (2, self.detour.pack()) if self.detour else (1, b"")
        header = _HEADER.pack(MAGIC, version, len(self.genesis.data), self.generation, self.head, digest)
        content = header + self.genesis.data + detour + self.body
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
        body = content[_HEADER.size + length :]
        try:
            detour, body = Detour.unpack(body) if version > 1 else (Detour(), body)
        except ValueError as error:
            raise UserError(f"it is malformed: {error}") from None
        model = cls(genesis, generation, head, body, None if digest == _NO_DIGEST else digest.hex(), detour)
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

    @property
    def has_steps(self) -> bool:
        return strategies.create_decoder(self.genesis).packed_totals() is None

    def steps(self) -> Iterator[bytes]:
        decoder, rest = strategies.create_decoder(self.genesis), memoryview(self.body)
        while rest:
            length = decoder.step_bytes(rest)
            yield bytes(rest[:length])
            rest = rest[length:]

    def _check(self) -> None:
        try:
            decoder = strategies.create_decoder(self.genesis)
        except UserError as error:
            cause = printable(str(error), 200)
            raise UserError(f"its settings are damaged, or need a newer seedswarm: {cause}") from None
        try:
            if self.has_steps:
                for step in self.steps():
                    decoder.advance(step)
            else:
                decoder.restore(self.generation, self.body)
            if len(self.detour.coordinates) not in (0, decoder.coordinates):
                raise ValueError(f"its detour has {len(self.detour.coordinates)} coordinates")
            if decoder.generation != self.generation:
                raise ValueError(f"it holds {decoder.generation} steps, not {self.generation}")
        except ValueError as error:
            raise UserError(f"it is malformed: {error}") from None

    def parameters(self, space: Space) -> Floats:
        """Replay from the start in `space`, and check the result against the digest."""
        from seedswarm.runs.replay import Replay  # numba: reading and writing a model do without it.

        replay = Replay(self.genesis, space)
        if self.has_steps:
            steps = self.steps()
            while batch := list(islice(steps, 256)):
                replay.apply(batch)
        else:
            replay.jump(self.generation, self.body)
        values = self.detour.position(replay.parameters, self.genesis.contents.seed)
        space.to_parameters(values)
        if self.digest not in (None, found := digest_of(values)):
            raise UserError(f"the replay gives parameters with digest {found}, but the run had {self.digest}")
        return values
