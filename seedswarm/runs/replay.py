"""Rebuilds parameters from steps."""

from __future__ import annotations

from collections.abc import Callable, Iterable

from seedswarm.chain.genesis import Genesis
from seedswarm.chain.records import Checkpoint
from seedswarm.parameters.moves import Rule
from seedswarm.parameters.space import Space
from seedswarm.parameters.state import Parameters
from seedswarm.search import strategies


class Replay:
    """Rebuilds a run's parameters from its steps or totals. Malformed ones raise ValueError."""

    def __init__(
        self, genesis: Genesis, space: Space, hold: Callable[[Space, Rule, int], Parameters] = Parameters
    ) -> None:
        self._genesis, self.decoder = genesis, strategies.create_decoder(genesis)
        self.parameters = hold(space, self.decoder.rule, genesis.contents.seed)

    def restart(self, checkpoint: Checkpoint | None) -> None:
        """Go back to the start, and from there to a checkpoint."""
        self.decoder = strategies.create_decoder(self._genesis)
        self.parameters.reset()
        if checkpoint:
            self.jump(checkpoint.generation, checkpoint.totals)

    @property
    def generation(self) -> int:
        return self.decoder.generation

    def apply(self, steps: Iterable[bytes]) -> None:
        if moves := [move for move in map(self.decoder.advance, steps) if move]:
            self.parameters.apply(*moves)

    def jump(self, generation: int, totals: bytes) -> None:
        """Go from the start straight to `generation`."""
        if self.generation:
            raise ValueError("totals can only begin a replay")
        self.parameters.apply(*self.decoder.restore(generation, totals))
