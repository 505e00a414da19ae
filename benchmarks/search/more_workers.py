"""The time to the bottom of a curved valley with 1 to 1,000 workers, beside pycma.

The valley is Rosenbrock's function of 10 parameters, rotated. An evaluation takes a minute, and all minutes are
virtual. Each figure is a median over the seeds.

Extra: rivals
"""

import math
import time
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from statistics import median

import cma
import numpy as np

import seedswarm
from benchmarks.shared import options
from benchmarks.shared.paths import IMAGES
from benchmarks.shared.pictures import time_against_workers
from benchmarks.shared.problems import curved_valley
from benchmarks.shared.problems.curved_valley import (
    CORES,
    MOST_MINUTES,
    TARGET,
    Valley,
    run_file,
    strangers,
    target_above,
)
from seedswarm.core.rounds.round import Round
from seedswarm.core.wire import codec
from seedswarm.core.wire import seedswarm_pb2 as pb
from seedswarm.runs.in_process import InProcessRun
from seedswarm.search.rounds import Budget
from seedswarm_harness.scenario import Group, Scenario
from seedswarm_harness.virtual.swarm import VirtualSwarm

WORKERS = 1, 2, 4, 8, 16, 32, 64, 100, 200, 500, 1000


def minutes(groups: tuple[Group, ...], seed: int, floor: float = 0.0, spread: float = 1) -> float:
    """The time to the target. The anchor is one more worker, and audits are on."""
    scenario = Scenario(groups, seed=seed, evaluation_ms=60_000, evaluation_spread=spread)
    swarm = VirtualSwarm(run_file(seed, floor=floor), scenario)
    swarm.run()
    result = swarm.result()
    return result["seconds"] / 60 if result["loss"] <= target_above(floor) else math.inf


def with_pycma(workers: int, seed: int) -> float:
    """Its population is the number of workers, but no less than its default. It has no audits."""
    problem, population, turns = Valley(number=seed), max(workers, 10), 0
    while turns < MOST_MINUTES:
        settings = {"popsize": population, "seed": seed + turns, "ftarget": TARGET, "verbose": -9}
        search = cma.CMAEvolutionStrategy(problem.initial(seed), 1.0, settings).optimize(problem.loss)
        turns += search.countiter * -(-population // workers)
        if search.result.fbest <= TARGET:
            return turns
    return math.inf


def race(workers: tuple[int, ...], seeds: int, draw: bool) -> None:
    """The minutes to a loss of 1e-8, beside pycma."""
    ours, theirs, numbers = {}, {}, range(1, seeds + 1)
    with ProcessPoolExecutor() as pool:
        for count in sorted(workers):
            ours[count] = median(pool.map(partial(minutes, strangers(count)), numbers))
            theirs[count] = median(pool.map(partial(with_pycma, count), numbers))
            print(
                f"{count:>5,} workers: seedswarm {ours[count]:,.0f}, pycma {theirs[count]:,.0f}", flush=True
            )
    if draw:
        time_against_workers(ours, theirs).savefig(IMAGES / "workers.png")


def mixed(seeds: int) -> None:
    """The same valley, above a floor of one, on swarms that differ or change."""
    swarms = {
        "20 alike": ((Group(nodes=20),), 1),
        "20, of which one rounds to float32": (
            (Group(nodes=19), Group(name="odd", liar=f"{curved_valley.__file__}:Float32")),
            1,
        ),
        "8, and times vary tenfold": (strangers(8), 10),
        "100, the same": (strangers(100), 10),
        "1,000, the same": (strangers(1000), 10),
        "8, and 400 more after half an hour": (
            strangers(8) + strangers(400, name="late", join_after_s=1800),
            1,
        ),
        "400 that each stay for half an hour": (strangers(400, up_s=1800, down_s=900), 1),
    }
    with ProcessPoolExecutor() as pool:
        for name, (groups, spread) in swarms.items():
            found = median(pool.map(partial(minutes, groups, floor=1.0, spread=spread), range(1, seeds + 1)))
            print(f"{name}: {found:,.0f} minutes", flush=True)


def costs() -> None:
    """The search's own seconds in a turn of 1,000 workers, and the most bytes that a node of four workers is sent."""
    seedswarm.minimize(np.sum, [0.0], bounds=(0, 1), workers=64, maxiter=5)
    for count in (10, 100, 512):
        run, seconds, leases, steps = InProcessRun.of(run_file(1, count)), [], [], []
        for _ in range(25):
            began = time.perf_counter()
            asked, spent = run.search.ask(Budget(turn=1000)), 0.0
            while isinstance(asked, Round):
                spent += time.perf_counter() - began
                leases.append(max(lease_bytes(asked, first) for first in range(0, asked.units, CORES)))
                answers, began = run.answers(asked), time.perf_counter()
                asked = run.search.tell(answers)
            run.commit(asked)
            seconds.append(spent + time.perf_counter() - began)
            steps.append(len(asked.step))
        print(
            f"{count} parameters: {median(seconds):.3f} s, and at most {max(seconds):.3f}; a lease has up to "
            f"{max(leases):,} bytes, and a step {median(steps):,.0f}, and at most {max(steps):,}",
            flush=True,
        )


def lease_bytes(round: Round, first: int) -> int:
    """The size of a lease whose units lie far apart, as audits do, so that each needs its own stencil."""
    units = sorted({(first + place * 67) % round.units for place in range(CORES)})
    codec.encode_lease(update := pb.Update(), round, units, None)
    return update.ByteSize()


PARTS = [race, mixed, costs]
OPTIONS = [
    options.counts("--workers", WORKERS, "The size of a swarm in the race."),
    options.count("--seeds", 9, "Runs for each figure."),
    options.draw("workers.png"),
]
