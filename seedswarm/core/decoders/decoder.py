"""The half of a strategy that turns steps into updates. It runs on every node, and is frozen once released."""

from __future__ import annotations

from abc import ABC, abstractmethod
from typing import ClassVar, Generic, TypeVar

from seedswarm.core.arithmetic.moves import Move, Rule
from seedswarm.core.arrays import Floats
from seedswarm.core.chain.genesis import Description
from seedswarm.core.decoders.settings import Settings
from seedswarm.core.rounds.round import Round

S = TypeVar("S", bound=Settings)


class Decoder(ABC, Generic[S]):
    """Turns a run's steps into moves, in order. The results must have the same bits on every machine and release."""

    rule: Rule
    max_step_bytes: int
    """The room that a page of history leaves for each step."""
    overlong: ClassVar[int] = 1
    """A step may be this many times as long as that. Pages stay as they were released, and may then be longer too."""
    coordinates = 0
    """How many a `Placement` has."""
    reads: ClassVar[tuple[str, ...]]
    """The settings on which its moves depend. Any other may change in mid-run without a node knowing."""
    offers_checkpoints: ClassVar[bool] = False
    """Whether a node that is far behind is sent `totals` in place of the history."""

    def __init__(self, settings: S, description: Description, seed: int) -> None:
        self.settings, self.description, self.seed = settings, description, seed
        self.generation = 0

    @property
    def longest_step(self) -> int:
        return self.overlong * self.max_step_bytes

    def essentials(self) -> tuple[object, ...]:
        """What two decoders must share to make the same moves of the same steps."""
        return type(self), *(getattr(self.settings, key) for key in self.reads)

    @abstractmethod
    def step_bytes(self, data: memoryview) -> int:
        """The length of the step with which `data` begins."""

    @abstractmethod
    def _decode(self, step: bytes) -> Move | None:
        """Decode the next step, or raise ValueError before changing anything."""

    def advance(self, step: bytes) -> Move | None:
        """Decode the next step and return its move, if it moves. Raises ValueError for a malformed one."""
        if not 0 < len(step) <= self.longest_step or len(step) != self.step_bytes(memoryview(step)):
            raise ValueError(f"the step of generation {self.generation + 1} has the wrong length")
        move = self._decode(step)
        self.generation += 1
        return move

    def locate(self, round: Round, unit: int) -> Floats | None:
        """The coordinates of a unit's candidates, a row each. None if they lie along directions from the parent."""
        return None

    def packed_totals(self) -> bytes | None:
        """The totals that stand for all the steps so far, or None if the strategy keeps none."""
        return None

    def restore(self, generation: int, packed_totals: bytes) -> list[Move]:
        """Jump to `generation` from its totals, and return the moves from the start. Raises ValueError."""
        raise ValueError(f"a `{self.settings.use}` run cannot begin from totals")
