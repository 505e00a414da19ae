"""The evaluations that a fit to residuals takes, beside SciPy and DFO-LS, and how true its error bars are.

Every call of a model counts, and all turns are virtual. A figure is the median of 11 starts, and then their range.

Extra: rivals
"""

import math
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from statistics import median

import dfols
import numpy as np
import scipy.optimize

import seedswarm
from benchmarks.shared.problems.hymod import HYMOD_RANGES, HYMOD_TARGET, hymod_model, hymod_start
from benchmarks.shared.problems.more_wild import more_wild_problems, target_of
from benchmarks.shared.problems.peak_fit import Peaks, answer_bytes, calls_to, reference
from seedswarm.core.rounds.projections import projected
from seedswarm.runs.in_process import InProcessRun
from seedswarm.runs.runfile import RunFile
from seedswarm_harness.scenario import Group, Machine, Scenario
from seedswarm_harness.virtual.swarm import VirtualSwarm

STARTS = range(11)
HYMOD_PROGRAM = """
import sys
from spotpy.examples.spot_setup_hymod_python import spot_setup

catchment, is_rounded = spot_setup(), sys.argv[1] == "True"
for line in sys.stdin:
    given = {name: float(value) for name, value in (word.split("=") for word in line.split())}
    values = [given[name] for name in ("cmax", "bexp", "alpha", "ks", "kq")]
    flows = catchment.simulation([float(f"{value:.6g}") for value in values] if is_rounded else values)
    flows = [round(flow, 2) for flow in flows] if is_rounded else flows
    residuals = [flow - seen for flow, seen in zip(flows, catchment.evaluation())]
    print("residuals =", *residuals, flush=True)
"""


def hymod_run(folder: Path, seed: int, is_rounded: bool, trust: str = "") -> RunFile:
    (folder / "hymod.py").write_text(HYMOD_PROGRAM)
    ranges = ", ".join(
        f"{name} = {{ min = {low}, max = {high}, start = {start} }}"
        for (name, (low, high)), start in zip(HYMOD_RANGES.items(), hymod_start(seed), strict=True)
    )
    objective = (
        f"""use = "command", program = '"{sys.executable}" hymod.py {is_rounded}', keep_running = true"""
    )
    text = f"seed = {seed}\nobjective = {{ {objective}, parameters = {{ {ranges} }} }}\ntrust = {{ {trust} }}"
    return RunFile.parse(f"{text}\nstop = {{ loss = {HYMOD_TARGET}, generations = 100 }}", folder)


def hymod_evaluations(folder: Path, is_rounded: bool, seed: int) -> float:
    """On one worker: the call that counts the residuals, and all others until one reaches the target."""
    run = InProcessRun.of(hymod_run(folder, seed, is_rounded))
    objective, losses = run.problem.objective, [math.inf]

    def counted(params: np.ndarray, sample: int, own: Callable = objective.residuals) -> np.ndarray:
        losses.append(float(np.sum((residuals := own(params, sample)) ** 2)))
        return residuals

    objective.residuals = counted
    while min(losses) > HYMOD_TARGET and len(losses) < 500:
        run.commit(run.find())
    return next((calls for calls, loss in enumerate(losses, 1) if loss <= HYMOD_TARGET), math.inf)


def hymod_turns(folder: Path, groups: tuple[Group, ...], anchor: Machine, trust: str, seed: int) -> float:
    """Until the run has finished, with its loss confirmed by the anchor."""
    scenario = Scenario(groups, anchor, seed, evaluation_ms=60_000)
    swarm = VirtualSwarm(hymod_run(folder, seed, False, trust), scenario)
    swarm.run()
    result = swarm.result()
    return result["seconds"] / 60 if result["loss"] <= HYMOD_TARGET else math.inf


def hymod() -> None:
    """HYMOD, with the catchment that comes with spotpy, through `command` to an RMSE of 7.51."""
    low, high = np.transpose(list(HYMOD_RANGES.values()))
    with tempfile.TemporaryDirectory() as name:
        for is_rounded in (False, True):
            steps = {"x_scale": high - low, "diff_step": 1e-2 if is_rounded else None}
            peers = {
                "SciPy": partial(scipy.optimize.least_squares, bounds=(low, high), **steps),
                "DFO-LS": partial(dfols.solve, bounds=(low, high), scaling_within_bounds=True),
            }
            found = {"seedswarm": [hymod_evaluations(Path(name), is_rounded, seed) for seed in STARTS]}
            for peer, solve in peers.items():
                solvers = (partial(solve, x0=hymod_start(seed)) for seed in STARTS)
                found[peer] = [calls_to(HYMOD_TARGET, 500, hymod_model(is_rounded), each) for each in solvers]
            show("evaluations" + ", six digits in and two decimals out" * is_rounded, found)
        swarms = {
            "one machine": ((), Machine(workers=64), ""),
            "16 with no checks": ((Group(nodes=15, workers=4),), Machine(workers=4), "check = false"),
            "16, of which 15 strangers": ((Group(nodes=15, workers=4),), Machine(workers=4), ""),
        }
        turns = {
            key: [hymod_turns(Path(name), *each, seed) for seed in STARTS] for key, each in swarms.items()
        }
        show("turns of 64 workers", turns)


def more_wild() -> None:
    """The 53 problems of Moré and Wild, "Benchmarking derivative-free optimization algorithms", 2009, to 1e-5."""
    solvers = {
        "SciPy": lambda model, x0, most: scipy.optimize.least_squares(model, x0, max_nfev=most),
        "DFO-LS": lambda model, x0, most: dfols.solve(model, x0, maxfun=most),
    }
    for seed in range(10):
        solvers[f"seedswarm, seed {seed}"] = lambda model, x0, most, seed=seed: seedswarm.minimize(
            model, x0, residuals=True, maxfev=most, seed=seed
        )
    problems = more_wild_problems()
    for solver, solve in solvers.items():
        gradients = {}
        for name, problem in problems.items():
            x0 = np.array(problem["start_x"], float)
            target, most = target_of(problem), 100 * (len(x0) + 1)
            gradients[name] = calls_to(target, most, problem["fun"], partial(solve, x0=x0, most=most)) / (
                len(x0) + 1
            )
        unsolved = [name for name, each in gradients.items() if each > 100]
        print(
            f"{solver}: of {len(problems)}, {sum(each <= 10 for each in gradients.values())} within 10(n + 1) and "
            f"{len(problems) - len(unsolved)} within 100(n + 1), not {', '.join(unsolved)}; "
            f"median {median(gradients.values()):.1f}(n + 1)"
        )


def million() -> None:
    """A fit of 10 parameters to a thousand residuals, and to a million."""
    for count in (1000, 1_000_000):
        residuals, seconds, calls = np.random.default_rng(0).normal(size=count), [], []
        for _ in range(21):
            began = time.perf_counter()
            projected(residuals, count, 64)
            seconds.append(time.perf_counter() - began)
        for seed in STARTS:
            peaks = Peaks(count, seed)
            first, lowest = (np.sum(peaks.residuals(x) ** 2) for x in (peaks.initial(), reference(peaks).x))
            solve = partial(
                seedswarm.minimize,
                x0=peaks.initial(),
                bounds=np.transpose(peaks.bounds()),
                residuals=True,
                seed=seed,
            )
            calls.append(calls_to(lowest + 1e-5 * (first - lowest), 1000, peaks.residuals, solve))
        print(
            f"{count:,} residuals: an answer takes {answer_bytes(count)} bytes, and projecting "
            f"{1000 * median(seconds):.1f} ms ({1000 * seconds[0]:.0f} ms the first time)"
        )
        show("  evaluations to 1e-5", {"seedswarm": calls})


def error_bars() -> None:
    """Standard errors beside those of SciPy's full Jacobian, and a model in which two parameters are a product."""
    for count in (50, 1000, 20_000):
        worst, calls, named = [], [], 0
        for seed in STARTS:
            peaks = Peaks(count, seed)
            full, bounds = reference(peaks), np.transpose(peaks.bounds())
            right = np.sqrt(np.diag(np.linalg.inv(full.jac.T @ full.jac)) * 2 * full.cost / (count - 10))
            found = seedswarm.minimize(
                peaks.residuals, peaks.initial(), bounds=bounds, residuals=True, seed=seed, maxfev=2000
            )
            worst.append(100 * float(np.abs(found.stderr / right - 1).max()))
            product = seedswarm.minimize(
                lambda x, peaks=peaks: peaks.residuals(np.array([x[0] * x[10], *x[1:10]])),
                np.append(peaks.initial(), 1.0),
                residuals=True,
                seed=seed,
                maxfev=2000,
            )
            named += product.undetermined == [0, 10]
            calls.append(found.nfev)
        show(
            f"{count:,} residuals: per cent by which the worst of 10 standard errors is out",
            {"seedswarm": worst},
        )
        show("  evaluations, to convergence and with the error bars", {"seedswarm": calls})
        print(f"  just the two of a product are named as undetermined in {named} of {len(STARTS)}")


def show(title: str, found: dict[str, list[float]]) -> None:
    figures = (
        f"{name} {median(each):.3g} ({min(each):.3g} to {max(each):.3g})" for name, each in found.items()
    )
    print(f"{title}: {'; '.join(figures)}", flush=True)


PARTS = [hymod, more_wild, million, error_bars]
