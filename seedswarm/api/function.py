"""A caller's function, in the form of an objective."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from seedswarm.api.arguments import numbers_of
from seedswarm.core.arrays import Floats
from seedswarm.core.errors import UserError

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
        if vectorized and jac is True:
            raise UserError("a vectorized fun returns losses only; give jac as a function of its own")
        self.nfev = self.njev = 0
        self.noisy = noisy
        self.offers = ["losses"] if vectorized else []
        if jac is True or callable(jac):
            self.offers.append("gradient")
        self._fun, self._jac = fun, jac if callable(jac) else fun
        self._args = args if isinstance(args, tuple) else (args,)
        self.vectorized, self._paired = vectorized, jac is True

    def fill(self, losses: Floats, batch: Floats, sample: int) -> None:
        if self.vectorized:
            losses[:] = _numbers(self._call(self._fun, batch, sample), len(batch), "fun")
            return
        for row in range(len(batch)):
            loss = self._part(self._call(self._fun, batch[row], sample), 0)
            losses[row] = loss if isinstance(loss, _REALS) else _numbers(loss, 1, "fun")[0]

    def gradient(self, params: Floats, sample: int) -> Floats:
        self.nfev += self._paired
        self.njev += 1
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


def _numbers(returned: Any, count: int, source: str) -> Floats:
    try:
        return np.asarray(numbers_of(returned)).astype(np.float64, casting="same_kind").reshape(count)
    except (TypeError, ValueError):
        wanted = "one real number" if count == 1 else f"{count:,} real numbers"
        found = " ".join(repr(returned).split())
        raise Raised(UserError(f"{source} must return {wanted}, but returned {found:.80}")) from None
