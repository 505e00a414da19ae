"""`minimize`: a whole run in this process, with SciPy's conventions."""

from __future__ import annotations

import inspect
import math
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from enum import IntEnum
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from pydantic import Field

from seedswarm.api.arguments import Bounds, genesis_of, plain, space_of
from seedswarm.api.function import Function, Raised, ResidualFunction
from seedswarm.api.neighbours import look_around
from seedswarm.api.result import Point, Result
from seedswarm.api.threads import Caller
from seedswarm.core.arithmetic.noise.directions import Writer
from seedswarm.core.arithmetic.space import Space
from seedswarm.core.arrays import Floats, Integers
from seedswarm.core.chain.genesis import Genesis
from seedswarm.core.chain.records import Record
from seedswarm.core.errors import ObjectiveError, UserError
from seedswarm.core.limits import MAX_GENERATIONS, MAX_WORKERS
from seedswarm.core.rounds.round import Round
from seedswarm.core.settings import StrictSettings
from seedswarm.objectives.loading import Problem
from seedswarm.runs.in_process import InProcessRun
from seedswarm.search import final_loss
from seedswarm.search.convergence import TOLERANCE
from seedswarm.search.error_bars import ErrorBars
from seedswarm.search.stopping import Stop, Stopping
from seedswarm.storage.candidate_path import CandidatePath

# The budget when the caller sets none.
BASE_EVALUATIONS = 100_000
EVALUATIONS_A_PARAMETER = 1000
# A search that has come to rest this often beside a better point has stalled.
FALSE_ENDINGS = 4


class Status(IntEnum):
    """Why `minimize` ended. The numbers are SciPy's, where it has them."""

    RUNNING = -1
    CONVERGED = 0
    MAXFEV = 1
    MAXITER = 2
    FAILED = 3
    STALLED = 4
    CALLBACK = 99


class _Limits(StrictSettings):
    tol: float = Field(default=TOLERANCE, ge=0)
    target: float | None = None
    maxiter: float = Field(default=math.inf, ge=0, allow_inf_nan=True)
    maxfev: float = Field(default=math.inf, ge=1, allow_inf_nan=True)
    workers: int = Field(default=1, ge=1, le=MAX_WORKERS)


class _OutOfBudget(Exception):
    """Raised when the next round would exceed `maxfev`."""


def minimize(
    fun: Callable[..., Any],
    x0: ArrayLike,
    args: object = (),
    *,
    jac: Callable[..., Any] | bool | None = None,
    bounds: Bounds | None = None,
    scale: ArrayLike | None = None,
    integrality: ArrayLike | None = None,
    callback: Callable[..., object] | None = None,
    tol: float | None = None,
    target: float | None = None,
    maxiter: float | None = None,
    maxfev: float | None = None,
    residuals: bool = False,
    noisy: bool = False,
    vectorized: bool = False,
    workers: int = 1,
    seed: int = 0,
    strategy: str | None = None,
    disp: bool = False,
    hess: object = None,
    hessp: object = None,
    constraints: object = (),
    **settings: object,
) -> Result:
    """Minimise `fun(x, *args)` from `x0`. This also serves as the `method` of `scipy.optimize.minimize`.

    With `residuals`, it returns a vector, the sum of whose squares is minimised.
    With `noisy`, the call is `fun(x, sample, *args)`; with `vectorized`, `x` has one candidate a row.
    `settings` are the keys of a run file's `[strategy]`. docs/reference/python.md describes every argument.
    """
    if constraints:
        raise UserError("minimize takes bounds but no constraints; add a penalty to the function instead")
    space = space_of(x0, bounds, scale, integrality)
    if residuals and (jac is True or callable(jac)):
        raise UserError("with residuals=True the search finds the slopes by itself; leave out jac")
    if maxiter is None and maxfev is None:
        maxfev = BASE_EVALUATIONS + EVALUATIONS_A_PARAMETER * len(space.start)
    given = {"tol": tol, "target": target, "maxiter": maxiter, "maxfev": maxfev, "workers": workers}
    limits = _Limits.read({key: plain(value) for key, value in given.items() if value is not None})
    tolerance = None if tol is None else limits.tol
    function: Function
    if residuals:
        function = ResidualFunction(fun, args, bool(noisy), bool(vectorized))
        count = function.count(space)
    else:
        function, count = Function(fun, jac, args, bool(noisy), bool(vectorized)), 0
    genesis = genesis_of(
        space, seed, strategy, settings, noisy, function.offers, limits.workers, tolerance, count
    )
    with ThreadPoolExecutor(limits.workers) as pool:
        result = _Minimizer(genesis, space, function, limits, pool).minimize(callback)
    if disp:
        print(f"{result.message}: loss {result.fun:g} after {result.nfev:,} evaluations")
    return result


class _Minimizer(InProcessRun):
    def __init__(
        self, genesis: Genesis, space: Space, function: Function, limits: _Limits, pool: ThreadPoolExecutor
    ) -> None:
        problem = Problem(function, space, genesis.contents.description)
        super().__init__(genesis, problem, limits.tol, limits.workers)
        self._evaluator = self._caller = Caller(function, self.parameters, pool, limits.workers)
        self._function, self._limits = function, limits
        self._best, self._loss = Point.of(self), math.inf
        self._false_endings = 0
        self._calls = function.spent
        generations = int(min(limits.maxiter, MAX_GENERATIONS))
        self._stopping = Stopping(Stop(generations=generations, loss=limits.target))
        self._repeatable = not function.noisy

    def minimize(self, callback: Callable[..., object] | None) -> Result:
        try:
            status, message = self._descend(callback)
            if self._is_noisy and status is not Status.FAILED:
                self._measure()
            error_bars = self._error_bars()
            return self._result(status, message).with_error_bars(error_bars, self.problem.space)
        except Raised as raised:
            error = raised.error
        raise error  # Out here, its traceback does not show the carrier.

    def answers(self, round: Round) -> list[Floats]:
        self._spend(round.evaluations)
        return super().answers(round)

    def find(self) -> Record:
        try:
            record = super().find()
        except (_OutOfBudget, ObjectiveError):
            self._keep_best(math.inf)
            raise
        self._repeatable &= not record.gap
        self._keep_best(record.loss)
        return record

    @property
    def _is_noisy(self) -> bool:
        """Whether samples differ by more than rounding, so that the final loss must be a mean."""
        return self._function.noisy or (self.search.noisy and not self._repeatable)

    def _spend(self, calls: int) -> None:
        # Calls are kept for the loss after the last step, and for its error bars.
        kept = final_loss.samples_for(self._calls + calls) if self._is_noisy else 1
        if self._calls + calls + kept + self.search.error_bar_evaluations > self._limits.maxfev:
            raise _OutOfBudget
        self._calls += calls

    def _descend(self, callback: Callable[..., object] | None) -> tuple[Status, str]:
        try:
            while not (ending := self._generation(callback)):
                pass
        except _OutOfBudget:
            return self._end(Status.MAXFEV, f"reached the budget of {self._limits.maxfev:,.0f} evaluations")
        return ending

    def _generation(self, callback: Callable[..., object] | None) -> tuple[Status, str] | None:
        """Take one step, and say how the search ends, if it does."""
        try:
            record = self.step(self._stopping)
        except ObjectiveError as error:
            if self._loss == math.inf:
                raise
            return Status.FAILED, str(error)
        if record is None:
            reason = self._stopping.reason(self.search) or ""
            if self._stopping.loss is None:
                return self._end(Status.MAXITER, reason)
            return Status.CONVERGED, reason
        if callback is not None and _stops(callback, self._result(Status.RUNNING, "running")):
            return Status.CALLBACK, "the callback raised StopIteration"
        if met := self._stopping.stop.met(self._loss):
            return Status.CONVERGED, met
        return self._confirm() if self.search.convergence.rest else None

    def _confirm(self) -> tuple[Status, str] | None:
        """End a search that has come to rest, unless a nearby point is better. Under noise that cannot be told."""
        convergence, tolerance = self.search.convergence, self._limits.tol
        if self._repeatable and not self.search.polls_parameters:
            self._best, self._loss, beaten = look_around(self._best, self._loss, tolerance, self._evaluate)
            if beaten:
                self._false_endings += 1
                if self._false_endings >= FALSE_ENDINGS:
                    return Status.STALLED, "the search came to rest, but nearby points are better"
                convergence.rest = ""
                return None
        if convergence.reason:
            return Status.CONVERGED, convergence.reason
        return Status.STALLED, convergence.flatness

    def _evaluate(self, write: Writer, indices: Integers, lengths: Floats) -> Floats:
        self._spend(len(indices))
        losses = self._caller.evaluate(write, indices, lengths, 0)
        self.search.convergence.varies |= bool((losses[np.isfinite(losses)] != self._loss).any())
        return losses

    def _measure(self) -> None:
        """Make the latest parameters the result, with their mean loss on fresh samples."""
        if samples := int(min(final_loss.samples_for(self._calls), self._limits.maxfev - self._calls)):
            round = self.search.final_round(samples)
            found = final_loss.FinalLoss.of([self._evaluator.answer(round, unit) for unit in range(samples)])
            if found.samples:
                self._best, self._loss = Point.of(self), found.loss

    def _error_bars(self) -> ErrorBars | None:
        coordinates = self._best.candidate_path.coordinates
        centre = np.array(coordinates) if coordinates else None
        asking = self.search.error_bars(centre, self._limits.maxfev - self._function.nfev)
        try:
            round = next(asking)
            while True:
                round = asking.send(super().answers(round))
        except StopIteration as done:
            return done.value

    def _end(self, status: Status, message: str) -> tuple[Status, str]:
        """Evaluate the parameters after the last step, which may yet reach the target."""
        if self._is_noisy:
            return status, message
        self._keep_best(float(self._evaluator.answer(self.search.final_round(1), 0)[0]))
        reason = self._stopping.stop.met(self._loss)
        return (Status.CONVERGED, reason) if reason else (status, message)

    def _keep_best(self, parent: float) -> None:
        """Keep the best point evaluated; under noise, where that is merely the luckiest, the latest parent."""
        (loss, candidate_path), self._caller.lowest = self._caller.lowest, (math.inf, CandidatePath())
        if not self._repeatable and parent < math.inf:
            self._best, self._loss = Point.of(self), parent
        elif self._repeatable and loss < self._loss:
            self._best, self._loss = Point.of(self, candidate_path), loss

    def _result(self, status: Status, message: str) -> Result:
        return Result(
            x=self._best.x.copy(),
            fun=self._loss,
            nfev=self._function.nfev,
            njev=self._function.njev,
            nit=self.search.generation,
            success=status is Status.CONVERGED,
            status=int(status),
            message=message,
            _point=self._best,
        )


def _stops(callback: Callable[..., object], result: Result) -> bool:
    try:
        if _takes_result(callback):
            callback(intermediate_result=result)
        else:
            callback(result.x)
    except StopIteration:
        return True
    return False


def _takes_result(callback: Callable[..., object]) -> bool:
    """Whether a callback takes the whole result, not just `x`. As in SciPy, its parameter's name decides."""
    try:
        return set(inspect.signature(callback).parameters) == {"intermediate_result"}
    except ValueError:  # Some built-ins, such as `print`, have no signature.
        return False
