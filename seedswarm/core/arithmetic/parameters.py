"""The parameters of one node: apply a move, write candidates, give a digest."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from typing import Any

import numpy as np
from numpy.typing import NDArray

from seedswarm.core.arithmetic.backend import directions_of
from seedswarm.core.arithmetic.moves import Move, Placement, Rule, Span, Walk
from seedswarm.core.arithmetic.noise.directions import Writer
from seedswarm.core.arithmetic.noise.rank_one import Factors, RankOne
from seedswarm.core.arithmetic.space import Space, digest
from seedswarm.core.arrays import Floats, Integers, aligned
from seedswarm.core.limits import TINY

_ROWS = {"sgd": 1, "momentum": 2, "adam": 3}
# Moves that are applied in one pass. Their tables take at most 16 MB.
_BATCH_MOVES = 32
# A placement's weights are rounded to integers of this many bits, whose sums with any directions fit in 64.
_WEIGHT_BITS = 36


def state_shape(rule: Rule, count: int) -> tuple[int, int]:
    """The shape of the optimiser's state. Row 0 is the position. Any moments follow, or a placement's origin."""
    return (_ROWS[rule.optimizer] if isinstance(rule, Walk) else 1 + isinstance(rule, Placement)), count


class Candidates:
    """Writes candidates around a position that it reads but never moves. Each worker has one."""

    scaling: Floats = np.zeros(0)
    """The scaling of the objective's inputs that goes with the position, if the run renews one."""

    def __init__(self, space: Space, rule: Rule, seed: int, state: Floats) -> None:
        self.space, self.seed, self._rule, self._state = space, seed, rule, state
        self.position, self.noise, self.tensors = state[0], rule.noise, rule.tensors
        self.directions = directions_of(rule.noise, seed, space.count, rule.tensors)

    def current(self) -> Floats:
        """A copy of the parameters themselves."""
        values = np.empty_like(self.position)
        self.read(values)
        return values

    def read(self, out: Floats) -> None:
        """Write the parameters themselves into `out`."""
        out[:] = self.position
        self.space.to_parameters(out)

    def write(self, out: Floats, basis: int, indices: Integers, lengths: Floats) -> None:
        self.writer(basis)(out, indices, np.asarray(lengths, self.space.dtype))

    def writer(self, basis: int) -> Writer:
        write = self.directions.writer(self.position, basis)

        def write_scaled(out: Floats, indices: Integers, lengths: Floats) -> None:
            write(out, indices, lengths)
            self.space.to_parameters(out)

        return write_scaled if self.space.scaled else write

    @property
    def factored(self) -> bool:
        """Whether each candidate is the position plus an outer product on each tensor."""
        return isinstance(self.directions, RankOne) and not self.space.scaled

    def factors(self, basis: int, indices: Integers, lengths: Floats) -> Factors:
        assert isinstance(self.directions, RankOne)
        return Factors(self.directions, basis, indices, lengths.astype(self.space.dtype))

    def placer(self, coordinates: Floats) -> Writer:
        """A writer whose indices are rows of `coordinates`, under a placement."""

        def write(out: Floats, indices: Integers, lengths: Floats) -> None:
            self.place(out, coordinates[indices])
            self.space.to_parameters(out)

        return write

    def place(self, out: Floats, coordinates: Floats) -> None:
        """Write the position that each row of `coordinates` names into a row of `out`."""
        if self._rule.noise_type.is_axis:
            out[:] = self._state[1] + coordinates
            out[np.abs(out) < TINY] = 0
            return
        for position, weights in zip(out, coordinates, strict=True):
            grain = math.ldexp(1, math.frexp(float(np.abs(weights).max()))[1] - _WEIGHT_BITS)
            sums = np.zeros(self.space.count, np.int64)
            self.directions.add(sums, 0, 0, np.rint(weights / grain).astype(np.int64))
            gain = grain * self._rule.noise_type.unit / math.sqrt(len(weights))
            self.directions.place(position, self._state[1], sums, gain)

    def project(self, gradient: Floats, basis: int, first: int, width: int) -> Floats:
        return self.directions.project(self.space.to_slopes(gradient), basis, first, width)


class Parameters(Candidates):
    """Owns the position, and applies moves to it. `state` may be memory that workers share."""

    def __init__(self, space: Space, rule: Rule, seed: int, state: Floats | None = None) -> None:
        if state is None:
            state = aligned(state_shape(rule, space.count), space.dtype)
        super().__init__(space, rule, seed, state)
        self._sums = np.zeros(space.count if isinstance(rule, Span) else 0, np.int64)
        self._origin: Floats | None = None
        self.reset()

    def reset(self, origin: Floats | None = None) -> None:
        """Go back to before the first move. A later stage gives its own origin, which is brought within bounds."""
        if origin is None:
            self.space.begin(self.position)
        else:
            self.position[:] = origin
            self.space.confine(self.position)
        self._state[1:], self._sums[:] = 0, 0
        if isinstance(self._rule, Placement):
            self._state[1] = self.position
        elif isinstance(self._rule, Span):
            self._origin = self.space.origin() if origin is None else self.position.copy()

    def apply(self, *moves: Move) -> None:
        if isinstance(self._rule, Span):
            self._add(self._rule, moves)
        elif isinstance(self._rule, Placement):
            for move in moves[-1:]:
                assert move.target is not None
                self.place(self._state[:1], move.target[None])
        else:
            # Bounds act between steps.
            batch = 1 if self.space.scaled else _BATCH_MOVES
            for first in range(0, len(moves), batch):
                self._descend(self._rule, moves[first : first + batch])

    def digest(self) -> str:
        return digest(self.current() if self.space.scaled else self.position, self.scaling)

    def arrays(self, later_stage: bool = False) -> dict[str, NDArray[Any]]:
        """The arrays that moves change. Copy these for a snapshot, and write into them to restore one."""
        arrays: dict[str, NDArray[Any]] = {"state": self._state, "sums": self._sums}
        return arrays | {"origin": self._origin} if later_stage and self._origin is not None else arrays

    def _descend(self, rule: Walk, moves: tuple[Move, ...]) -> None:
        gains = [self.directions.unit_gain(move.coefficients) for move in moves]
        self.directions.descend(self._state, moves, gains, step_rates(rule, moves, self.space))
        self.space.confine(self.position)

    def _add(self, rule: Span, moves: tuple[Move, ...]) -> None:
        for move in moves:
            self.directions.add(self._sums, move.basis, move.first, move.coefficients)
        gain = rule.resolution * rule.noise_type.unit
        assert self._origin is not None
        self.directions.place(self.position, self._origin, self._sums, gain)


class Host(ABC):
    """An objective whose model has memory of its own, on the CPU or on a device."""

    @abstractmethod
    def scratch(self) -> Floats:
        """The vector that the objective takes without copying it."""

    @abstractmethod
    def move_to(self, device: str, space: Space, rule: Rule, seed: int) -> Parameters:
        """Put the model and its scratch on a device, and return parameters that are kept there."""


def step_rates(rule: Walk, moves: tuple[Move, ...], space: Space) -> Floats:
    """The optimiser's rates, one row for each move: (rate, keep, β1, 1 − β1, β2, 1 − β2)."""
    betas = rule.beta1, 1 - rule.beta1, rule.beta2, 1 - rule.beta2
    return np.array([(move.rate, move.keep, *betas) for move in moves], space.dtype)
