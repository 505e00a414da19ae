"""A fit of three peaks, and ways to count what a fit takes."""

import math
import warnings
from collections.abc import Callable
from contextlib import suppress

import numpy as np
import scipy.optimize

from seedswarm.core import conversation
from seedswarm.core.conversation import Task
from seedswarm.core.rounds.round import Work
from seedswarm.core.wire import seedswarm_pb2 as pb
from seedswarm.runs.in_process import InProcessRun
from seedswarm.runs.runfile import RunFile

Residuals = Callable[[np.ndarray], np.ndarray]


class ReachedError(Exception):
    pass


def calls_to(target: float, most: int, model: Residuals, solve: Callable[[Residuals], object]) -> float:
    """How many calls of a model a solver takes to reach a loss."""
    losses: list[float] = []

    def counted(params: np.ndarray) -> np.ndarray:
        losses.append(float(np.sum(np.square(residuals := model(params)))))
        if losses[-1] <= target or len(losses) == most:
            raise ReachedError
        return residuals

    with warnings.catch_warnings(action="ignore"), suppress(ReachedError):
        solve(counted)
    return len(losses) if losses[-1] <= target else math.inf


class Peaks:
    """Three peaks on a level, observed with known noise: ten parameters."""

    truth = np.array([2.0, 0.2, 0.06, 1.2, 0.5, 0.08, 1.6, 0.78, 0.05, 0.5])

    def __init__(self, count: int, number: int = 0) -> None:
        self._times, self._rng = np.linspace(0, 1, count), np.random.default_rng(number)
        self._start = self.truth * self._rng.uniform(0.85, 1.15, len(self.truth))
        self._observed = self._curve(self.truth) + 0.05 * self._rng.normal(size=count)

    def initial(self, seed: int = 0) -> np.ndarray:
        return self._start

    def bounds(self) -> tuple[np.ndarray, np.ndarray]:
        return self.truth / 2, self.truth * 2

    def residuals(self, params: np.ndarray, sample: int = 0) -> np.ndarray:
        return self._curve(params) - self._observed

    def _curve(self, params: np.ndarray) -> np.ndarray:
        peaks = params[:9].reshape(3, 3)
        return params[9] + sum(
            height * np.exp(-(((self._times - at) / width) ** 2)) for height, at, width in peaks
        )


def answer_bytes(count: int) -> int:
    """The whole reply to a lease of one probe."""
    run = InProcessRun.of(RunFile.parse(f"objective = {{ use = '{__file__}:Peaks', count = {count} }}"))
    round = run.search.ask()
    unit = round.units - 1
    task = Task(pb.Update(number=1), None, [], round, [unit])
    return conversation.reply(task, Work([run.answers(round)[unit]], 1.0)).ByteSize()


def reference(peaks: Peaks) -> scipy.optimize.OptimizeResult:
    return scipy.optimize.least_squares(peaks.residuals, peaks.truth, method="lm")
