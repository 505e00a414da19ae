"""Follows a chain from stage to stage, with a fresh decoder for each."""

from __future__ import annotations

from typing import Any

from seedswarm.core.arithmetic.moves import Move
from seedswarm.core.chain.amendments import Amendment, Step
from seedswarm.core.chain.genesis import Genesis
from seedswarm.core.decoders import create_decoder
from seedswarm.core.decoders.decoder import Decoder
from seedswarm.core.decoders.scaling import RenewedScaling
from seedswarm.core.errors import UserError


class StageDecoder:
    """Decodes steps and amendments in order. A malformed one raises ValueError, and changes nothing."""

    def __init__(self, genesis: Genesis) -> None:
        self.genesis = genesis
        """That of the current stage."""
        self.decoder: Decoder[Any] = create_decoder(genesis)
        self.scaling = RenewedScaling(genesis.contents.description)
        self.amendment: Amendment | None = None

    @property
    def first(self) -> int:
        """The generation at which the current stage began. Its decoder counts from there."""
        return self.amendment.generation if self.amendment else 0

    @property
    def generation(self) -> int:
        return self.first + self.decoder.generation

    def advance(self, step: Step) -> Move | None:
        if isinstance(step, bytes):
            values, own = self.scaling.split(step)
            move = self.decoder.advance(own)
            self.scaling.advance(values)
            return move
        old, new = self.genesis.contents.description, step.genesis.contents.description
        given = len(step.contents.parameters) if step.contents.parameters else new.count
        is_alike = new.count == given == old.count and new.dtype == old.dtype
        if step.generation != self.generation + 1 or not is_alike:
            raise ValueError("an amendment is for another generation, or for other parameters")
        self.decoder, self.genesis, self.amendment = decoder_of(step), step.genesis, step
        self.scaling = RenewedScaling(new)
        return None

    def step_bytes(self, data: memoryview) -> int:
        """The length of the step with which `data` begins."""
        prefix = self.scaling.prefix_bytes(data)
        return prefix + self.decoder.step_bytes(data[prefix:])

    def packed_totals(self) -> bytes | None:
        """What stands for all of the stage's steps so far, or None if its strategy keeps no totals."""
        totals, scaling = self.decoder.packed_totals(), self.scaling
        if totals is None:
            return None
        # The genesis's values need not be float32s.
        is_first = scaling.age == self.decoder.generation
        return scaling.prefix(None if is_first else scaling.values) + totals

    def restore(self, generation: int, packed_totals: bytes) -> list[Move]:
        """Jump from the beginning of the stage to one of the run's generations, and return the moves to there."""
        values, totals = self.scaling.split(packed_totals)
        moves = self.decoder.restore(generation - self.first, totals)
        self.scaling.age = self.decoder.generation
        if values is not None:
            self.scaling.advance(values)
        return moves


def decoder_of(amendment: Amendment) -> Decoder[Any]:
    try:
        return create_decoder(amendment.genesis)
    except UserError as error:
        raise ValueError(f"an amendment's settings are damaged, or need a newer seedswarm: {error}") from None
