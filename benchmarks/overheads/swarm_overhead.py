"""The pace of two workers over gRPC, beside a bare loop in two processes.

An evaluation keeps a core busy for 10 ms.
"""

import multiprocessing
import time

from benchmarks.shared import steady_state
from seedswarm_harness.scenario import Group, Machine, Scenario

EVALUATION_SECONDS = 0.01


class Busy:
    """It spins until its thread has had the core for the time, so whatever else runs there slows it."""

    def initial(self, seed: int) -> list[float]:
        return [1.0] * 1000

    def loss(self, params, sample: int) -> float:
        end = time.thread_time() + EVALUATION_SECONDS
        while time.thread_time() < end:
            pass
        return params[0] * params[1]


def bare_rate(evaluations: int) -> float:
    start = time.monotonic()
    for sample in range(evaluations):
        Busy().loss([1.0, 1.0], sample)
    return evaluations / (time.monotonic() - start)


def main() -> None:
    with multiprocessing.get_context("spawn").Pool(2) as pool:
        pool.map(bare_rate, [100, 100], 1)
        bare = sum(pool.map(bare_rate, [400, 400], 1))
    print(f"a bare loop: {bare:.0f}")
    scenarios = {
        "one node with two workers": Scenario((), Machine(workers=2)),
        "an anchor and a volunteer": Scenario((Group(nodes=1),)),
    }
    for population in (64, 256):
        strategy = f"use = 'gradient', population = {population}"
        text = f"objective = {{ use = '{__file__}:Busy' }}\nstrategy = {{ {strategy} }}"
        for name, scenario in scenarios.items():
            found = steady_state.measure(text, scenario, 6 if population < 100 else 3, 1280 // population)
            made, used = sum(found.evaluations.values()) / found.seconds, (population + 2) / found.seconds
            print(
                f"population {population}, {name}: {made / bare:.1%}; without audits {used / bare:.1%}",
                flush=True,
            )


PARTS = [main]
