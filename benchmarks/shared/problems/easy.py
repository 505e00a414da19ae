"""Generated bowls, valleys, fits and staircases, with optima near bounds and failures."""

import numpy as np

import seedswarm
from seedswarm.runs.in_process import InProcessRun
from seedswarm.runs.runfile import RunFile

KINDS = "bowl", "valley", "curve fit", "staircase"
# A problem is solved within this share of the region that it was drawn in. A staircase needs its lowest step.
CLOSE = 1e-3
RUN_FILE_EVALUATIONS = 100_000


class Easy:
    """A problem with a known optimum, as an objective. The loss sees `(x − optimum) / region`."""

    def __init__(self, number: int) -> None:
        rng = np.random.default_rng(number)
        self.kind = KINDS[number % len(KINDS)]
        count = 3 if self.kind == "curve fit" else int(rng.choice([1, 2, 2, 3, 5, 8]))
        width = 10 ** rng.uniform(-6, 12, count if rng.random() < 0.5 else 1) * np.ones(count)
        self.lower = width * rng.choice([0, -0.5, -1, rng.uniform(-3, 3)])
        self.upper = self.lower + width

        def place() -> np.ndarray:
            near = 10 ** rng.uniform(-6, -1, count)
            choices = [rng.random(count)] * 4 + [np.zeros(count), np.ones(count), near, 1 - near]
            return np.clip(
                self.lower + width * np.choose(rng.integers(8, size=count), choices), self.lower, self.upper
            )

        self.optimum, self.start, self.region = place(), place(), width
        self.outside = rng.choice([0, 0, 0, 1e30, np.nan])
        if self.outside:
            self.region = width * 10 ** rng.uniform(-4, -1)
            self.start = np.clip(
                self.optimum + self.region * rng.uniform(-0.9, 0.9, count), self.lower, self.upper
            )
        # Where the optimum is on a bound, the loss may go on falling beyond it.
        self._slope = rng.choice([0, 1]) * ((self.optimum == self.lower) * 1.0 - (self.optimum == self.upper))
        self._axes = np.linalg.qr(rng.normal(size=(count, count)))[0] * 10 ** rng.uniform(0, 2, count)
        self._factor, self._offset = 10 ** rng.uniform(-10, 10), rng.choice([0, 0, 1, -1])

    def initial(self, seed: int) -> np.ndarray:
        return self.start

    def bounds(self) -> tuple[np.ndarray, np.ndarray]:
        return self.lower, self.upper

    def loss(self, params: np.ndarray, sample: int = 0) -> float:
        z = (params - self.optimum) / self.region
        if self.outside and np.abs(z).max() > 1:
            return float(self.outside)
        if self.kind == "staircase":
            excess = np.floor(20 * np.abs(z)).sum()
        elif self.kind == "curve fit":
            times = np.linspace(0, 3, 20)
            excess = np.sum(
                ((2 + z[0]) * np.exp(-(1.5 + z[1]) * times) + z[2] - 2 * np.exp(-1.5 * times)) ** 2
            )
        else:
            excess = np.sum((z if self.kind == "bowl" else z @ self._axes) ** 2) + self._slope @ z
        return float(self._factor * (excess + self._offset))

    def solved(self, params: np.ndarray) -> bool:
        if self.kind == "staircase":
            return self.loss(params) == self.loss(self.optimum)
        return bool((np.abs(params - self.optimum) <= CLOSE * self.region).all())


def by_minimize(number: int) -> tuple[bool, bool, int]:
    """Whether it was solved, whether success was claimed, and the evaluations."""
    problem = Easy(number)
    result = seedswarm.minimize(problem.loss, problem.start, bounds=np.column_stack(problem.bounds()))
    return problem.solved(result.x), result.success, result.nfev


def by_run_file(number: int) -> tuple[bool, bool, int]:
    """The same. A run file succeeds if it stops because it has converged."""
    run = RunFile.parse(f"""
        objective = {{ use = '{__file__}:Easy', number = {number} }}
        stop = {{ converged = true, evaluations = {RUN_FILE_EVALUATIONS} }}
    """)
    played = InProcessRun.of(run).run(run.stop)
    solved = Easy(number).solved(played.parameters.current())
    return solved, bool(played.search.convergence.reason), played.search.evaluations
