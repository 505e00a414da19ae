"""Rebuilds parameters from steps, through all of a run's stages."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from seedswarm.core.arithmetic.moves import Move, Rule
from seedswarm.core.arithmetic.parameters import Parameters
from seedswarm.core.arithmetic.space import Space
from seedswarm.core.chain.amendments import Amendment, Step
from seedswarm.core.chain.genesis import Genesis
from seedswarm.core.chain.records import Checkpoint
from seedswarm.core.decoders import create_decoder
from seedswarm.core.decoders.decoder import Decoder
from seedswarm.core.decoders.stages import StageDecoder
from seedswarm.core.history.outlines import space_of


class Replay:
    """Rebuilds a run's parameters from its steps or totals. Malformed ones raise ValueError.

    `last` begins the stage that the replay ends in, unless that is the first. `space` and `hold` are for that stage.
    """

    def __init__(
        self,
        genesis: Genesis,
        space: Space,
        hold: Callable[[Space, Rule, int], Parameters] = Parameters,
        last: Amendment | None = None,
    ) -> None:
        self._genesis, self._last, self.stages = genesis, last, StageDecoder(genesis)
        final = last.genesis if last else genesis
        self.final = hold(space, create_decoder(final).rule, final.contents.seed)
        """The parameters of the last stage."""
        self.parameters = self._for_stage()
        self._pass_scaling()

    def restart(self, checkpoint: Checkpoint | None) -> None:
        """Go back to the start, and from there to a checkpoint."""
        self.stages = StageDecoder(self._genesis)
        self.parameters = self._for_stage()
        self.parameters.reset()
        self._pass_scaling()
        if checkpoint:
            self.jump(checkpoint.generation, checkpoint.totals)

    @property
    def generation(self) -> int:
        return self.stages.generation

    @property
    def decoder(self) -> Decoder[Any]:
        return self.stages.decoder

    def apply(self, steps: Iterable[Step]) -> None:
        moves: list[Move] = []
        for step in steps:
            if move := self.stages.advance(step):
                moves.append(move)
            elif isinstance(step, Amendment):
                self._move(moves)
                self._begin(step)
        self._move(moves)
        self._pass_scaling()

    def skip(self, steps: Iterable[Step]) -> None:
        """Decode steps without moving. The caller then writes the `arrays`."""
        for step in steps:
            self.stages.advance(step)
        if self.stages.amendment:
            self.parameters = self._for_stage()
            self.parameters.reset(self.parameters.position)
        self._pass_scaling()

    def arrays(self) -> dict[str, NDArray[Any]]:
        return self.parameters.arrays(later_stage=bool(self.stages.amendment))

    def jump(self, generation: int, totals: bytes) -> None:
        """Go from the beginning of a stage straight to `generation`."""
        if self.decoder.generation:
            raise ValueError("totals can only begin a stage")
        self.parameters.apply(*self.stages.restore(generation, totals))
        self._pass_scaling()

    def _pass_scaling(self) -> None:
        self.parameters.scaling = self.stages.scaling.values

    def _move(self, moves: list[Move]) -> None:
        if moves:
            self.parameters.apply(*moves)
            moves.clear()

    def _begin(self, amendment: Amendment) -> None:
        ended, self.parameters = self.parameters, self._for_stage()
        space, given = self.parameters.space, amendment.contents.parameters
        if given is None and (space is ended.space or space.digests() == ended.space.digests()):
            self.parameters.reset(ended.position)
        else:
            self.parameters.reset(
                space.position_of(np.array(given, space.dtype) if given else ended.current())
            )

    def _for_stage(self) -> Parameters:
        stages, last = self.stages, self._last
        if stages.amendment == last:
            return self.final
        if last is None or stages.first >= last.generation:
            raise ValueError(f"the amendment at generation {stages.first} is not the one that was announced")
        space = space_of(
            stages.genesis, self.final.space, last.genesis.contents.description, last.contents.earlier
        )
        return Parameters(space, self.decoder.rule, stages.genesis.contents.seed)
