"""A caller's function, in the form of an objective."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from seedswarm.api.arguments import numbers_of
from seedswarm.core.arithmetic.space import Space
from seedswarm.core.arrays import Floats
from seedswarm.core.errors import UserError
from seedswarm.core.rounds.projections import projected, sum_of_squares
from seedswarm.objectives.residuals import ResidualsError, checked_residuals, count_by_trying

_REALS = float, np.floating


class Raised(BaseException):
    """Carries the function's exception past the evaluator, which would count it as a failed probe."""

    def __init__(self, error: BaseException) -> None:
        self.error = error


class Function:
    """Adapts a caller's function, and its gradient, to the evaluator.

    The function may keep or modify the arrays that it is given. `fill` does not count its calls in `nfev`: its
    caller does.
    """

    def __init__(
        self,
        fun: Callable[..., Any],
        jac: Callable[..., Any] | bool | None,
        args: object,
        noisy: bool,
        vectorized: bool,
    ) -> None:
        if not callable(fun):
            raise UserError(f"fun must be a function, not {type(fun).__name__}")
        if type(fun).__name__ == "MemoizeJac" and jac == getattr(fun, "derivative", None):
            # SciPy has split a `fun` that returns both. Its cache ignores the sample, and threads would share it.
            fun, jac = vars(fun)["fun"], True
        if vectorized and jac is True:
            raise UserError("a vectorized fun returns losses only; give jac as a function of its own")
        self.nfev = self.njev = 0
        self.noisy = noisy
        self.failure = ""
        """Why an evaluation has failed, if its loss does not say so."""
        self.offers = ["losses"] if vectorized else []
        if jac is True or callable(jac):
            self.offers.append("gradient")
        self._fun, self._jac = fun, jac if callable(jac) else fun
        self._args = args if isinstance(args, tuple) else (args,)
        self.vectorized, self._paired = vectorized, jac is True
        self._last: tuple[Floats, int, Any] | None = None
        """The point and the sample of the last call, and the gradient that came with its loss, until that is used."""

    def fill(self, losses: Floats, batch: Floats, sample: int, seed: int) -> None:
        """Evaluate a batch. Projections, if the `losses` have room for them, follow from the `seed`."""
        if self.vectorized:
            losses[:] = _numbers(self._call(self._fun, batch, sample), len(batch), "fun")
            return
        for row in range(len(batch)):
            # Gradients are wanted only of a parent, which comes alone.
            point = batch[row].copy() if self._paired and len(batch) == 1 else None
            returned = self._call(self._fun, batch[row], sample)
            self._last = None if point is None else (point, sample, self._part(returned, 1))
            loss = self._part(returned, 0)
            losses[row] = loss if isinstance(loss, _REALS) else _numbers(loss, 1, "fun")[0]

    @property
    def spent(self) -> int:
        """The calls so far that the search will not use."""
        return 0

    def gradient(self, params: Floats, sample: int) -> Floats:
        self.njev += 1
        last, self._last = self._last, None
        if last and (last[1] == sample or not self.noisy) and np.array_equal(last[0], params):
            return _numbers(last[2], len(params), "jac")
        self.nfev += self._paired
        return _numbers(self._part(self._call(self._jac, params, sample), 1), len(params), "jac")

    def _call(self, function: Callable[..., Any], x: Floats, sample: int) -> Any:
        try:
            return function(x, *((sample,) if self.noisy else ()), *self._args)
        except (Exception, SystemExit) as error:
            raise Raised(error) from None

    def _part(self, returned: Any, index: int) -> Any:
        if not self._paired:
            return returned
        if not isinstance(returned, tuple | list) or len(returned) != 2:
            raise Raised(UserError("with jac=True, fun must return the loss and the gradient"))
        return returned[index]


class ResidualFunction(Function):
    """Adapts a caller's function that returns residuals."""

    def __init__(self, fun: Callable[..., Any], args: object, noisy: bool, vectorized: bool) -> None:
        super().__init__(fun, None, args, noisy, vectorized)
        self._count = 0
        self._at_start: list[tuple[Floats, Floats]] = []
        """The start and its residuals, until the search has asked for them."""

    def count(self, space: Space) -> int:
        """Count the residuals, with a call that also serves as the search's first."""
        try:
            self._count = count_by_trying(self._count_at, space)
        except Raised as raised:
            raise raised.error from None
        return self._count

    def _count_at(self, point: Floats) -> int:
        self.nfev += 1
        (returned,) = self._returned(point[None].copy(), 0)
        residuals = checked_residuals(numbers_of(returned), 0).copy()
        if self.nfev == 1 and not self.noisy:
            self._at_start = [(point, residuals)]
        return len(residuals)

    @property
    def spent(self) -> int:
        return self.nfev - len(self._at_start)

    def fill(self, losses: Floats, batch: Floats, sample: int, seed: int) -> None:
        if self._at_start and len(batch) == 1 and np.array_equal(batch[0], self._at_start[0][0]):
            self.nfev, found = self.nfev - 1, iter([self._at_start.pop()[1]])
        else:
            found = self._returned(batch, sample)
        for row, returned in enumerate(found):
            try:
                residuals = checked_residuals(numbers_of(returned), self._count)
            except ResidualsError as error:
                self.failure = str(error)
            else:
                is_plain = losses.ndim == 1
                losses[row] = (
                    sum_of_squares(residuals) if is_plain else projected(residuals, seed, losses.shape[1] - 1)
                )

    def _returned(self, batch: Floats, sample: int) -> Iterator[Any]:
        if not self.vectorized:
            return (self._call(self._fun, row, sample) for row in batch)
        rows = numbers_of(self._call(self._fun, batch, sample))
        if np.ndim(rows) < 2 or len(rows) != len(batch):
            raise Raised(
                UserError(f"fun must return {len(batch):,} rows of residuals, not the shape {np.shape(rows)}")
            )
        return iter(rows)


def _numbers(returned: Any, count: int, source: str) -> Floats:
    try:
        return np.asarray(numbers_of(returned)).astype(np.float64, casting="same_kind").reshape(count)
    except (TypeError, ValueError):
        wanted = "one real number" if count == 1 else f"{count:,} real numbers"
        found = " ".join(repr(returned).split())
        raise Raised(UserError(f"{source} must return {wanted}, but returned {found:.80}")) from None
