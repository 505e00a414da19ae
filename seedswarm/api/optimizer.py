"""`Optimizer`: a run whose candidates the caller evaluates."""

from __future__ import annotations

import math
import os

import numpy as np
from numpy.typing import ArrayLike

from seedswarm.api.arguments import Bounds, genesis_of, space_of
from seedswarm.api.result import Point
from seedswarm.errors import UserError
from seedswarm.objectives.loading import Problem
from seedswarm.runs.in_process import InProcessRun
from seedswarm.search.rounds import Round
from seedswarm.util.arrays import Floats, Integers


class Optimizer:
    """Ask for candidates, then tell their losses. The arguments are those of `minimize`."""

    def __init__(
        self,
        x0: ArrayLike,
        *,
        bounds: Bounds | None = None,
        scale: ArrayLike | None = None,
        noisy: bool = False,
        seed: int = 0,
        strategy: str = "gradient",
        **settings: object,
    ) -> None:
        space = space_of(x0, bounds, scale)
        genesis = genesis_of(space, seed, strategy, settings, noisy, offers=[])
        self._run = InProcessRun(genesis, Problem(None, space, genesis.contents.description))
        self._round: Round | None = None
        self._asked = False

    @property
    def x(self) -> Floats:
        """The parameters after the last step."""
        return self._run.parameters.current()

    @property
    def fun(self) -> float:
        """The loss from which the last step started."""
        return self._run.records[-1].loss if self._run.records else math.inf

    @property
    def nit(self) -> int:
        """The number of steps taken. A step may take more than one `tell`."""
        return self._run.search.generation

    @property
    def samples(self) -> Integers:
        """For each row of `ask`, the seed of the batch or episode on which to evaluate it."""
        round = self._open_round()
        return np.repeat([round.sample(unit) for unit in range(round.units)], _costs(round))

    def ask(self) -> Floats:
        """Return the candidates to evaluate, one a row. Until `tell`, asking again gives the same ones."""
        round, parameters = self._open_round(), self._run.parameters
        candidates = np.empty((round.evaluations, len(parameters.position)), parameters.position.dtype)
        for unit, rows in enumerate(_by_unit(round, candidates)):
            parameters.write(rows, round.basis, *round.probes(unit))
        self._asked = True
        return candidates

    def tell(self, losses: ArrayLike) -> None:
        """Give one loss for each row of `ask`, in order. NaN or infinity marks a failure."""
        if not self._asked:
            raise UserError("there are no candidates to tell about; call ask() before each tell()")
        round = self._open_round()
        parts = _by_unit(round, _checked(losses, round.evaluations))
        # If the strategy gives up, the next `ask` begins the generation again.
        self._round, self._asked = None, False
        told = self._run.search.tell([round.answer(unit, part) for unit, part in enumerate(parts)])
        if isinstance(told, Round):
            self._round = told
        else:
            self._run.commit(told)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the steps that lead from `x0` to `x` as a `.seeds` file."""
        Point.of(self._run).save(path)

    def _open_round(self) -> Round:
        self._round = self._round or self._run.search.ask()
        return self._round


def _costs(round: Round) -> list[int]:
    return [round.cost(unit) for unit in range(round.units)]


def _by_unit(round: Round, rows: Floats) -> list[Floats]:
    return np.split(rows, np.cumsum(_costs(round))[:-1])


def _checked(losses: ArrayLike, count: int) -> Floats:
    try:
        return np.asarray(losses, np.float64).reshape(count)
    except (TypeError, ValueError) as error:
        raise UserError(f"tell() needs {count:,} losses, one for each row of ask(): {error}") from None
