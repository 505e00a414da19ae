"""`Optimizer`: a run whose candidates the caller evaluates."""

from __future__ import annotations

import math
import os
from itertools import accumulate, pairwise

import numpy as np
from numpy.typing import ArrayLike
from pydantic import Field

from seedswarm.api.arguments import Bounds, genesis_of, numbers_of, plain, space_of
from seedswarm.api.result import Point
from seedswarm.core.arithmetic.space import Space
from seedswarm.core.arrays import Floats, Integers
from seedswarm.core.chain.genesis import Genesis
from seedswarm.core.chain.records import Record
from seedswarm.core.errors import UserError
from seedswarm.core.rounds.round import Round
from seedswarm.core.settings import StrictSettings
from seedswarm.objectives.loading import Problem
from seedswarm.runs.in_process import InProcessRun

_State = tuple[Genesis, Space, int, list[Record], list[list[Floats]], bool]


class _Pool(StrictSettings):
    parallel: int = Field(ge=1)


class Optimizer:
    """Ask for candidates, then tell their losses.

    `parallel` is how many candidates the caller can evaluate at once. The other arguments are those of `minimize`.
    """

    def __init__(
        self,
        x0: ArrayLike,
        *,
        bounds: Bounds | None = None,
        scale: ArrayLike | None = None,
        integrality: ArrayLike | None = None,
        noisy: bool = False,
        parallel: int = 1,
        seed: int = 0,
        strategy: str | None = None,
        **settings: object,
    ) -> None:
        space = space_of(x0, bounds, scale, integrality)
        workers = _Pool.read({"parallel": plain(parallel)}).parallel
        genesis = genesis_of(space, seed, strategy, settings, noisy, [], workers)
        self.__setstate__((genesis, space, workers, [], [], False))

    def __getstate__(self) -> _State:
        """All that it has been told. A copy replays that, since a search in mid-generation cannot be copied."""
        run = self._run
        return run.search.genesis, run.problem.space, run.budget.turn, run.records, self._told, self._asked

    def __setstate__(self, state: _State) -> None:
        genesis, space, workers, records, told, asked = state
        self._run = InProcessRun(genesis, Problem(None, space, genesis.contents.description), workers=workers)
        self._round: Round | None = None
        self._told: list[list[Floats]] = []
        """The answers to the open generation's rounds."""
        for record in records:
            self._run.commit(record)
        for answers in told:
            self._open_round()
            self._take(answers)
        self._asked = asked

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
            if (coordinates := self._run.search.decoder.locate(round, unit)) is None:
                parameters.write(rows, round.basis, *round.probes(unit))
            else:
                parameters.place(rows, coordinates)
                parameters.space.to_parameters(rows)
        self._asked = True
        return candidates

    def tell(self, losses: ArrayLike) -> None:
        """Give one loss for each row of `ask`, in order. NaN or infinity marks a failure."""
        if not self._asked:
            raise UserError("there are no candidates to tell about; call ask() before each tell()")
        round = self._open_round()
        count = round.evaluations
        try:
            numbers = np.asarray(numbers_of(losses), np.float64).reshape(count)
        except (TypeError, ValueError) as error:
            raise UserError(f"tell() needs {count:,} losses, one for each row of ask(): {error}") from None
        self._take([round.answer(unit, part) for unit, part in enumerate(_by_unit(round, numbers))])

    def _take(self, answers: list[Floats]) -> None:
        # If the strategy gives up, the next `ask` begins the generation again.
        so_far, self._round, self._told, self._asked = self._told, None, [], False
        if isinstance(found := self._run.search.tell(answers), Round):
            self._round, self._told = found, [*so_far, answers]
        else:
            self._run.commit(found)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the steps that lead from `x0` to `x` as a `.seeds` file."""
        Point.of(self._run).save(path)

    def _open_round(self) -> Round:
        self._round = self._round or self._run.search.ask(self._run.budget)
        return self._round


def _costs(round: Round) -> list[int]:
    return [round.cost(unit) for unit in range(round.units)]


def _by_unit(round: Round, rows: Floats) -> list[Floats]:
    return [rows[start:stop] for start, stop in pairwise(accumulate(_costs(round), initial=0))]
