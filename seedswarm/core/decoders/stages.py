"""Follows a chain from stage to stage, with a fresh decoder for each."""

from __future__ import annotations

from typing import Any

from seedswarm.core.arithmetic.moves import Move
from seedswarm.core.chain.amendments import Amendment, Step
from seedswarm.core.chain.genesis import Genesis
from seedswarm.core.decoders import create_decoder
from seedswarm.core.decoders.decoder import Decoder
from seedswarm.core.errors import UserError


class StageDecoder:
    """Decodes steps and amendments in order. A malformed one raises ValueError, and changes nothing."""

    def __init__(self, genesis: Genesis) -> None:
        self.genesis = genesis
        """That of the current stage."""
        self.decoder: Decoder[Any] = create_decoder(genesis)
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
            return self.decoder.advance(step)
        old, new = self.genesis.contents.description, step.genesis.contents.description
        given = len(step.contents.parameters) if step.contents.parameters else new.count
        is_alike = new.count == given == old.count and new.dtype == old.dtype
        if step.generation != self.generation + 1 or not is_alike:
            raise ValueError("an amendment is for another generation, or for other parameters")
        self.decoder, self.genesis, self.amendment = decoder_of(step), step.genesis, step
        return None


def decoder_of(amendment: Amendment) -> Decoder[Any]:
    try:
        return create_decoder(amendment.genesis)
    except UserError as error:
        raise ValueError(f"an amendment's settings are damaged, or need a newer seedswarm: {error}") from None
