"""Short benchmarks of fits and of choices."""

from __future__ import annotations

import math
import warnings
from functools import partial
from typing import Any

import numpy as np
import scipy.optimize

import seedswarm
from benchmarks.constants.cases import Benchmark, Figures
from benchmarks.shared.problems.hymod import HYMOD_RANGES, HYMOD_TARGET, hymod_model, hymod_start
from benchmarks.shared.problems.more_wild import more_wild_problems, target_of
from benchmarks.shared.problems.peak_fit import Peaks, Residuals, reference
from benchmarks.shared.problems.ranged import Ranged
from seedswarm.core.arrays import Floats
from seedswarm.core.rounds.round import Round
from seedswarm.objectives.loading import inspect_objective
from seedswarm.runs.in_process import InProcessRun
from seedswarm.runs.runfile import RunFile

TIMES = np.linspace(0, 1, 200)


def begin(objective: object, workers: int, seed: int, residuals: int = 0) -> InProcessRun:
    problem = inspect_objective(objective, seed, [], {}).with_residuals(residuals)
    genesis = RunFile.parse(f"seed = {seed}\nobjective.use = 'sphere'").genesis(problem.description)
    return InProcessRun(genesis, problem, workers=workers)


class Fitting:
    """A model as an objective, which keeps the losses that it has given."""

    def __init__(self, model: Residuals, start: Floats, bounds: tuple[Floats, Floats] | None = None) -> None:
        self.model, self.start, self.losses_seen = model, start, list[float]()
        if bounds:
            self.bounds = lambda: bounds

    def initial(self, seed: int) -> Floats:
        return self.start

    def residuals(self, params: Floats, sample: int) -> Floats:
        with warnings.catch_warnings(action="ignore"):
            residuals = self.model(params)
            self.losses_seen.append(float(np.sum(np.square(residuals))))
        return residuals


def turns_to(target: float, fitting: Fitting, workers: int, seed: int) -> Figures:
    run = begin(fitting, workers, seed, len(fitting.model(fitting.start)))
    most = 30 + 100 * (len(fitting.start) + 1) // workers
    turns, answers = [], run.answers

    def counted(round: Round) -> list[Floats]:
        fitting.losses_seen.clear()
        found, losses = answers(round), fitting.losses_seen
        turns.extend(
            np.fmin.reduce(losses[first : first + workers]) for first in range(0, len(losses), workers)
        )
        return found

    run.answers = counted
    while len(turns) < most and not (np.less_equal(turns, target).any() or run.search.convergence.rest):
        run.commit(run.find())
    return {"turns": next((turn for turn, loss in enumerate(turns[:most], 1) if loss <= target), most)}


def more_wild(workers: int, case: int) -> Figures:
    """One of Moré and Wild's problems, to 1e-5. After the first 53 cases, the starts are moved a little."""
    problems = list(more_wild_problems().values())
    problem, rng = problems[case % len(problems)], np.random.default_rng(case)
    start = np.array(problem["start_x"], float)
    start *= 1 + 0.01 * rng.normal(size=len(start)) * (case >= len(problems))
    return turns_to(target_of(problem), Fitting(problem["fun"], start), workers, case)


def hymod(workers: int, case: int) -> Figures:
    """The catchment model from a random start. In every other case it is rounded."""
    low, high = np.transpose(list(HYMOD_RANGES.values()))
    fitting = Fitting(hymod_model(bool(case % 2)), hymod_start(100 + case), (low, high))
    return turns_to(HYMOD_TARGET, fitting, workers, case)


def peaks_end(case: int) -> Figures:
    """When a fit with many minima stops by itself."""
    peaks = Peaks(200, case)
    bounds = np.transpose(peaks.bounds())
    found = seedswarm.minimize(
        peaks.residuals, peaks.initial(), bounds=bounds, residuals=True, seed=case, maxfev=6000
    )
    return {"evaluations": found.nfev}


def varied(variant: str, peaks: Peaks, rng: np.random.Generator) -> Fitting:
    """The fit of three peaks, as a modeller might really pose it."""
    start, bounds, truth = peaks.initial(), peaks.bounds(), peaks.truth
    if variant == "rounded":
        return Fitting(
            lambda x: peaks.residuals(np.array([float(f"{v:.6g}") for v in x])).round(2), start, bounds
        )
    if variant == "penalty":
        ceiling = np.maximum(start, truth) * rng.uniform(1.05, 1.3, len(start))
        return Fitting(lambda x: peaks.residuals(x) + 1e9 * (x > ceiling).any(), start, bounds)
    if variant == "far":
        # The peaks' places are numbers in the thousands.
        shift = np.isin(np.arange(len(start)), (1, 4, 7)) * 10 ** rng.uniform(1, 4)
        return Fitting(lambda x: peaks.residuals(x - shift), start + shift)
    if variant == "tiny":
        return Fitting(peaks.residuals, np.append(start[:-1], 10 ** rng.uniform(-10, -4)))
    return Fitting(peaks.residuals, start, bounds)


def peaks_turns(variant: str, workers: int, case: int) -> Figures:
    peaks = Peaks(500, case)
    fitting, best = varied(variant, peaks, np.random.default_rng(case)), reference(peaks)
    return turns_to((1.03 if variant == "rounded" else 1.0001) * 2 * best.cost, fitting, workers, case)


def large(case: int) -> Figures:
    """A fit of 24 parameters, where 64 projections would be few."""
    rng = np.random.default_rng(case)
    matrix, truth = rng.normal(size=(600, 24)), rng.normal(size=24) / 2
    observed = matrix @ np.sinh(truth) + rng.normal(size=600)
    lowest = float(np.linalg.lstsq(matrix, observed)[1][0])
    return turns_to(1.001 * lowest, Fitting(lambda x: matrix @ np.sinh(x) - observed, np.zeros(24)), 1, case)


def ending(decimals: int, case: int) -> Figures:
    """When a fit of a decay stops by itself, and how true its error bars are. Every other one has a product."""
    rng, has_product = np.random.default_rng(case), case % 2
    truth = np.array([3.0, 5.0, 0.5]) * rng.uniform(0.6, 1.4, 3)

    def curve(x: Floats) -> Floats:
        return x[0] * np.prod(x[3:]) * np.exp(-x[1] * TIMES) + x[2]

    observed = curve(truth) + 0.05 * rng.normal(size=len(TIMES))
    full = scipy.optimize.least_squares(lambda x: curve(x) - observed, truth)
    right = np.sqrt(np.diag(np.linalg.inv(full.jac.T @ full.jac)) * 2 * full.cost / (len(TIMES) - 3))
    found = seedswarm.minimize(
        lambda x: curve(x).round(decimals) - observed,
        np.ones(3 + has_product),
        bounds=[(0.1, 6), (0.4, 16), (-1, 2), (0.2, 5)][: 3 + has_product],
        residuals=True,
        seed=case,
        maxfev=1500,
    )
    errors = np.full(1, np.nan) if found.stderr is None else (found.stderr[:3] / right - 1)[has_product:]
    return {
        "evaluations": found.nfev,
        "errors out %": 100 * float(np.fmin(np.abs(errors).max(), 1.0)),
        "misnamed %": 100 * (found.undetermined not in (None, [0, 3] * has_product) or bool(found.on_bound)),
    }


class Choosing(Ranged):
    """A bowl for each combination of one or two choices, each with its own place and floor. The lowest loss is 0."""

    def __init__(self, case: int, noise: float) -> None:
        rng, self.noise = np.random.default_rng(case), noise
        counts, count = rng.integers(2, 7, 1 + case % 2), int(rng.integers(2, 5))
        table: dict[str, Any] = {f"c{n}": {"choices": list(range(each))} for n, each in enumerate(counts)}
        super().__init__(table | {f"x{n}": {"min": 0, "max": 1} for n in range(count)})
        self._floors = [rng.permutation(each) / each for each in counts]
        self._centres = [rng.uniform(0.1, 0.9, (each, count)) for each in counts]
        self._weights = 10 ** rng.uniform(0.5, 2, count)

    def exact(self, params: Floats) -> float:
        values = list(self.ranges.values(params).values())
        chosen, place = values[: len(self._floors)], np.array(values[len(self._floors) :])
        centre = np.mean([each[value] for each, value in zip(self._centres, chosen, strict=True)], axis=0)
        floor = sum(each[value] for each, value in zip(self._floors, chosen, strict=True))
        # It is flat far from its minimum, as a model that has learnt nothing is.
        return floor + 3 * math.tanh(self._weights @ (place - centre) ** 2 / 3)

    def loss(self, params: Floats, sample: int) -> float:
        self.losses_seen.append(self.exact(params))
        return self.losses_seen[-1] + np.random.default_rng([sample, *params.view("u8")]).normal(
            0, self.noise
        )


def choosing(workers: int, evaluations: int, noise: float, case: int) -> Figures:
    """How far above the lowest loss a search with choices is, after so many evaluations."""
    run = begin(objective := Choosing(case, noise), workers, case)
    while len(objective.losses_seen) < evaluations and not run.search.convergence.rest:
        run.commit(run.find())
    loss = objective.exact(run.parameters.current()) if noise else min(objective.losses_seen[:evaluations])
    return {"gap": loss + 0.01}


BENCHMARKS = {
    **{f"more-wild-{workers}": Benchmark(partial(more_wild, workers), 106) for workers in (1, 4, 64)},
    **{
        f"{variant}-fit-{workers}": Benchmark(partial(peaks_turns, variant, workers), 40)
        for variant in ("plain", "rounded", "penalty", "far", "tiny")
        for workers in (1, 64)
    },
    **{f"hymod-{workers}": Benchmark(partial(hymod, workers), 60) for workers in (1, 4)},
    "peaks-end": Benchmark(peaks_end, 24),
    "large-fit": Benchmark(large, 12),
    "fit-end": Benchmark(partial(ending, 20), 24),
    "rounded-fit-end": Benchmark(partial(ending, 2), 24),
    "coarse-fit-end": Benchmark(partial(ending, 1), 24),
    "choices-1": Benchmark(partial(choosing, 1, 150, 0.0), 200),
    "choices-32": Benchmark(partial(choosing, 32, 320, 0.0), 200),
    "noisy-choices": Benchmark(partial(choosing, 1, 3000, 0.1), 40),
}
