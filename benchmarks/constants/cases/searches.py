"""Short benchmarks of the default search and of scheduling."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import cocoex
import numpy as np
from scipy.optimize import rosen

import seedswarm
from benchmarks.constants.cases import Benchmark, Figures
from benchmarks.shared import coco, desktops, sphere_swarms
from benchmarks.shared.problems import curved_valley, easy, smooth
from seedswarm.core.arrays import Floats
from seedswarm.runs.runfile import RunFile
from seedswarm_harness.scenario import Group, Machine, Scenario
from seedswarm_harness.virtual.swarm import VirtualSwarm


def program(problem: smooth.Smooth, variant: str, rng: np.random.Generator) -> Callable[[Floats], float]:
    """The loss as a program gives it: with six digits in and out, four decimals, slight noise, or exactly."""
    return {
        "digits": lambda x: smooth.six_digits(problem.loss(np.array(list(map(smooth.six_digits, x))))),
        "decimals": lambda x: round(problem.loss(x), 4),
        "jitter": lambda x: problem.loss(x) + 1e-6 * rng.normal(),
    }.get(variant, problem.loss)


def drawn(case: int) -> tuple[smooth.Smooth, Floats, np.random.Generator]:
    """One of the smooth problems, and a start."""
    rng = np.random.default_rng(100 + case)
    problem = (smooth.bowl, smooth.rosenbrock, smooth.oscillation)[case % 3](rng)
    low, high = problem.bounds.T
    return problem, low + (high - low) * rng.uniform(0.1, 0.9, len(low)), rng


def turns_to(
    target: float, loss: Callable[[Floats], float], start: Floats, parallel: int, **settings: Any
) -> Figures:
    optimizer = seedswarm.Optimizer(start, parallel=parallel, **settings)
    taken, most = 0, 300 + 4000 // parallel
    while taken < most:
        losses = np.array([loss(x) for x in optimizer.ask()])
        if losses.min() <= target:
            return {"turns": taken + int(np.argmax(losses <= target)) // parallel + 1}
        optimizer.tell(losses)
        taken += -(-len(losses) // parallel)
    return {"turns": most}


def smooth_turns(variant: str, parallel: int, case: int) -> Figures:
    problem, start, rng = drawn(case)
    whole = (np.arange(len(start)) == problem.whole) & (variant == "whole")
    loss = program(problem, variant, rng)
    return turns_to(
        problem.target, loss, start, parallel, bounds=problem.bounds, integrality=whole, seed=case
    )


def round_start(case: int) -> Figures:
    """Rosenbrock's function with six digits, from zero, where the first probes may hide the smooth."""
    problem, parallel = smooth.rosenbrock(rng := np.random.default_rng(case)), (4, 7, 16, 64)[case % 4]
    loss = program(problem._replace(loss=rosen), "digits", rng)
    return turns_to(1e-4, loss, np.zeros(3 + case // 4 % 6), parallel, bounds=(-5, 5), seed=case)


def stopping(variant: str, case: int) -> Figures:
    """When `minimize` stops by itself on one of the smooth problems."""
    problem, start, rng = drawn(case)
    loss = program(problem, variant, rng)
    found = seedswarm.minimize(loss, start, bounds=problem.bounds, seed=case, maxfev=8000)
    return {"evaluations": found.nfev, "too high %": 100 * (problem.loss(found.x) > problem.target)}


def at_zero(case: int) -> Figures:
    """When `minimize` stops on a bowl whose lowest loss is zero. Half of the cases have only CMA-ES."""
    rng = np.random.default_rng(case)
    start = rng.normal(size=3) * (rng.random(3) < 0.6)
    settings = {"strategy": "cma", "quasi_newton": bool(case % 2), "maxfev": 20_000}
    return {"evaluations": seedswarm.minimize(lambda x: x @ x, start, seed=case, **settings).nfev}


def suite(name: str, functions: int, case: int) -> Figures:
    """The targets of a COCO suite that one worker misses, with five parameters, as a mean over four budgets."""
    chosen = coco.Case(name, 5, (200, 500, 1500, 4000), ())
    shares = coco.shares(coco.with_seedswarm, chosen, 1 + 7 * case % functions, 4 + case // functions)
    return {"missed %": 100 * (1 - float(np.mean(shares)))}


def pool(parallel: int, case: int) -> Figures:
    """The targets of bbob that so many workers miss, with ten parameters."""
    shares = coco.shares_by_turns(coco.seedswarm_by_turns, 10, parallel, 1 + 7 * case % 24, 4 + case // 24)
    return {f"missed after {n} %": 100 * (1 - share) for n, share in zip(coco.TURNS, shares, strict=True)}


def valley(parallel: int, case: int) -> Figures:
    """The turns to the bottom of one of the lab's valleys, which have 20 parameters."""
    problem = desktops.Valley(("bowl", "rosenbrock")[case % 2], 100 + case)
    return turns_to(desktops.TARGET, problem.loss, problem.initial(0), parallel, seed=case)


def easy_problem(case: int) -> Figures:
    solved, claimed, evaluations = easy.by_minimize(10_000 + case)
    return {"evaluations": evaluations, "unsolved %": 100 * (not (solved and claimed))}


def ending(case: int) -> Figures:
    """When `minimize` stops by itself on bbob with two parameters, and whether that is above the lowest minimum."""
    problem = cocoex.BareProblem("bbob", 1 + 7 * case % 24, 2, 4 + case // 24)
    result = seedswarm.minimize(problem, np.zeros(2), bounds=(-5, 5), seed=case, maxfev=5000)
    return {"evaluations": result.nfev, "too high %": 100 * (result.fun > problem.best_value() + 1e-4)}


def rastrigin(far: bool, case: int) -> Figures:
    """The turns that 256 workers take to the lowest of many minima, where parameters do not interact."""
    best = 1.3 if far else np.random.default_rng(case).uniform(-3, 3, 10)

    def loss(x: Floats) -> float:
        return np.sum((x - best) ** 2 + 10 - 10 * np.cos(2 * np.pi * (x - best)))

    return turns_to(1e-8, loss, np.full(10, -3.0 if far else 0.0), 256, bounds=(-5, 5), seed=case)


def rugged(case: int) -> Figures:
    """The evaluations to the bottom of bbob's functions that only CMA-ES solves, with five parameters."""
    problem = cocoex.BareProblem("bbob", (7, 17)[case % 2], 5, 4 + case // 2)
    settings = {"target": problem.best_value() + 1e-4, "maxfev": 20_000}
    return {
        "evaluations": seedswarm.minimize(problem, np.zeros(5), bounds=(-5, 5), seed=case, **settings).nfev
    }


def jitter_end(case: int) -> Figures:
    """How far above the bottom of a narrow bowl with slight noise 1,500 evaluations end."""
    problem = smooth.bowl(rng := np.random.default_rng(100 + case))
    found = seedswarm.minimize(program(problem, "jitter", rng), np.zeros(10), seed=case, maxfev=1500)
    return {"loss": problem.loss(found.x) - 1}


def failing(case: int) -> Figures:
    """The evaluations to the bottom of a bowl that prints six digits, and fails just beyond its minimum."""
    rng = np.random.default_rng(case)
    weights, margin = 10 ** rng.uniform(0, 3, 4), 10 ** rng.uniform(-6, -2)

    def loss(x: Floats) -> float:
        return math.nan if x.max() > 1 + margin else smooth.six_digits(1 + weights @ (x - 1) ** 2)

    found = seedswarm.minimize(loss, rng.uniform(-2, 0, 4), target=1.0001, seed=case, maxfev=3000)
    return {"evaluations": found.nfev}


def averaged(case: int) -> Figures:
    """The true loss at which a search of a noisy bowl ends."""
    rng = np.random.default_rng(case)
    found = seedswarm.minimize(lambda x: x @ x + 0.1 * rng.normal(), np.ones(5), seed=case, maxfev=3000)
    return {"loss": found.x @ found.x}


def float32(case: int) -> Figures:
    """The minutes to the bottom of a valley, when one node of eight rounds its losses."""
    groups = Group(nodes=7, workers=2), Group(name="odd", workers=2, liar=f"{curved_valley.__file__}:Float32")
    played = VirtualSwarm(
        curved_valley.run_file(case, 4, floor=1.0), Scenario(groups, Machine(), case, 60_000)
    )
    played.run(until=60 * 300)
    return {"time": played.clock.now / 60}


def sped_up(case: int) -> Figures:
    """The time of 150 generations, after three nodes of eight have stopped being too slow to be given work."""
    groups = Group(nodes=4), Group(name="slow", nodes=3)
    played = sphere_swarms.swarm_of("population = 16, unit = 1", groups, 10**6, case)
    played.world.evaluation_seconds = (0.1, 2.0)[case % 2]
    slow = [node for name, node in played.nodes.items() if name.startswith("slow")]
    for slowdown, generation in (6, 25 + case), (1, 175 + case):
        for node in slow:
            node.group = node.group.model_copy(update={"slowdown": slowdown})
        began = played.clock.now
        sphere_swarms.run_to(played, generation)
    return {"time": played.clock.now - began}


def swarm(
    strategy: str,
    generations: int,
    evaluation_ms: float,
    groups: tuple[Group, ...],
    case: int,
    spread: float = 1,
    anchor: float = 1,
) -> Figures:
    """What each evaluation that the steps use has cost, and how long a generation takes."""
    objective = "use = 'sphere', dimensions = 300, noise = 0.05"
    if "cma" in strategy:
        objective = f"use = '{curved_valley.__file__}:Valley', number = {case}"
    text = f"seed = {case}\nobjective = {{ {objective} }}\nstrategy = {{ {strategy} }}"
    played = VirtualSwarm(
        RunFile.parse(f"{text}\nstop = {{ generations = {generations} }}"),
        Scenario(groups, Machine(slowdown=anchor), case, evaluation_ms, spread),
    )
    played.run()
    result, begun = played.result(), sum(node.seen.begun for node in played.nodes.values())
    found = {"time": result["seconds"] / result["evaluations"], "work": begun / result["evaluations"]}
    return found | ({"generation": result["seconds"] / generations} if AUTO in strategy else {})


def fixed_lab(case: int) -> Figures:
    minutes, begun = desktops.fixed_run(desktops.lab(case, spread=(1, 10)[case % 2]))
    return {"time": minutes, "work": begun}


def capacity(spread: float, case: int) -> Figures:
    return {"unused %": 100 * (1 - desktops.useful_share(desktops.lab(case, spread=spread), generations=5))}


def colluders(population: int, case: int) -> Figures:
    """The lies that steps use, when half of twelve nodes confirm each other's."""
    groups = Group(nodes=6), Group(name="liar", nodes=6, liar="collude")
    nodes = sphere_swarms.finish(
        sphere_swarms.swarm_of(f"population = {population}, unit = 1", groups, 60, case, anchor=3)
    )
    return {"lies": 1 + math.fsum(node.get("lies_committed", 0) for node in nodes)}


AUTO, FIXED = "population = 'auto'", "population = 48, unit = 1"
GRADIENT, CMA = f"use = 'gradient', {AUTO}", f"use = 'cma', {AUTO}"
LAB = desktops.lab().groups
FLAKY = (Group(nodes=8, workers=2, link="flaky"),)
CHURN = Group(nodes=4, workers=2), Group(name="brief", nodes=8, workers=2, up_s=200, down_s=30)
SILENT = Group(nodes=8, link="dsl"), Group(name="silent", nodes=3, liar="silent")
LONG_CHURN = Group(nodes=4, workers=2), Group(name="brief", nodes=8, workers=2, up_s=8000, down_s=4000)
SLUGGISH = Group(nodes=8, workers=2), Group(name="slow", nodes=6, workers=8, slowdown=20, trusted=True)
STRAGGLER = Group(nodes=12, workers=2), Group(name="slow", slowdown=4)
LEAVING = Group(nodes=2), Group(name="brief", workers=64, trusted=True, up_s=200, down_s=1e6)

BENCHMARKS = {
    **{
        f"{variant}-{parallel}": Benchmark(partial(smooth_turns, variant, parallel), 48)
        for variant in ("exact", "digits", "decimals", "jitter", "whole")
        for parallel in (1, 4, 32, 200)
    },
    "bbob": Benchmark(partial(suite, "bbob", 24), 48),
    "noisy": Benchmark(partial(suite, "bbob-noisy", 30), 60),
    "mixint": Benchmark(partial(suite, "bbob-mixint", 24), 48),
    **{f"bbob-{parallel}": Benchmark(partial(pool, parallel), 48) for parallel in (8, 24, 64, 200, 512)},
    **{f"valley-{parallel}": Benchmark(partial(valley, parallel), 24) for parallel in (1, 6, 16, 32)},
    "easy": Benchmark(easy_problem, 48),
    "ending": Benchmark(ending, 48),
    "rastrigin": Benchmark(partial(rastrigin, False), 12),
    "far-rastrigin": Benchmark(partial(rastrigin, True), 15),
    "rugged": Benchmark(rugged, 48),
    "jitter-end": Benchmark(jitter_end, 24),
    "round-start": Benchmark(round_start, 24),
    "digits-end": Benchmark(partial(stopping, "digits"), 24),
    "decimals-end": Benchmark(partial(stopping, "decimals"), 24),
    "at-zero": Benchmark(at_zero, 24),
    "failing": Benchmark(failing, 48),
    "averaged": Benchmark(averaged, 24),
    "float32": Benchmark(float32, 12),
    "sped-up": Benchmark(sped_up, 4),
    "lab": Benchmark(fixed_lab, 12),
    "lab-even": Benchmark(partial(capacity, 1), 6),
    "lab-uneven": Benchmark(partial(capacity, 10), 6),
    "lab-cma": Benchmark(partial(swarm, CMA, 15, 18_000, LAB), 8),
    "strangers": Benchmark(partial(swarm, CMA, 12, 60_000, curved_valley.strangers(100)), 8),
    "rough": Benchmark(partial(swarm, FIXED, 20, 100, sphere_swarms.ROUGH), 8),
    "flaky": Benchmark(partial(swarm, FIXED, 8, 20_000, FLAKY), 12),
    "churn": Benchmark(partial(swarm, FIXED, 10, 10_000, CHURN), 12),
    "silent": Benchmark(partial(swarm, FIXED, 25, 100, SILENT), 8),
    "long-churn": Benchmark(partial(swarm, FIXED, 10, 600_000, LONG_CHURN), 12),
    "sluggish": Benchmark(partial(swarm, GRADIENT, 8, 5000, SLUGGISH), 3),
    "straggler": Benchmark(partial(swarm, GRADIENT, 6, 5000, STRAGGLER), 3),
    "leaving": Benchmark(partial(swarm, GRADIENT, 8, 5000, LEAVING), 12),
    "start": Benchmark(partial(swarm, FIXED, 3, 100, (Group(nodes=12, link="dsl"),)), 12),
    "slow-anchor": Benchmark(partial(swarm, FIXED, 10, 100, (Group(nodes=12, link="dsl"),), anchor=10), 8),
    "brisk": Benchmark(partial(swarm, FIXED, 20, 1, (Group(nodes=6, link="dsl"),), spread=3), 8),
    "vote": Benchmark(
        partial(swarm, "use = 'vote', population = 255", 6, 10, (Group(nodes=4, link="dsl"),)), 4
    ),
    "auto-near": Benchmark(partial(swarm, GRADIENT, 10, 10, (Group(nodes=6),)), 6),
    "auto-slow": Benchmark(partial(swarm, GRADIENT, 8, 300, (Group(nodes=8, workers=4),), spread=3), 6),
    "auto-dialup": Benchmark(partial(swarm, GRADIENT, 10, 100, (Group(nodes=6, link="dialup"),)), 6),
    "auto-modem": Benchmark(partial(swarm, GRADIENT, 36, 3, (Group(nodes=3, link="2g"),)), 2),
    "colluders": Benchmark(partial(colluders, 48), 8),
    "colluders-narrow": Benchmark(partial(colluders, 4), 16),
}
