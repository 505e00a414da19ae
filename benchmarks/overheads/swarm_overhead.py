"""What a real swarm and the commands cost, beyond the objective."""

import multiprocessing
import tempfile
import time
from pathlib import Path
from statistics import median

from benchmarks.shared import steady_state as steady
from benchmarks.shared.commands import Shell, wait_for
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


def swarm() -> None:
    """Evaluations a second of a 10 ms objective over gRPC, beside a bare loop in two processes."""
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
            found = steady.measure(text, scenario, 6 if population < 100 else 3, 1280 // population)
            made, used = sum(found.evaluations.values()) / found.seconds, (population + 2) / found.seconds
            print(
                f"population {population}, {name}: {made / bare:.1%}; without audits {used / bare:.1%}",
                flush=True,
            )


STAMPING = """
import os, pathlib, time

class Stamp:
    def initial(self, seed):
        return [1.0] * 1000

    def loss(self, params, sample):
        if not pathlib.Path(name := os.environ.get("STAMP", "anchor-stamp")).exists():
            pathlib.Path(name).write_text(repr(time.time()))
        time.sleep(0.005)
        return params @ params
"""


def startup() -> None:
    """Medians of five: two commands, and `join` until its first evaluation."""
    with tempfile.TemporaryDirectory() as folder, Shell(Path(folder)) as shell:
        shell.write("stamp.py", STAMPING)
        shell.write(
            "run.toml",
            'objective = { use = "stamp.py:Stamp" }\nstrategy = { use = "gradient", population = 8 }\n'
            "stop.converged = false",
        )
        (invite,) = shell.invites(shell.serve())

        def command(*words: str) -> float:
            start = time.monotonic()
            shell.start(*words).process.wait()
            return time.monotonic() - start

        def join(name: str) -> float:
            start, stamp = time.time(), shell.folder / f"{name}.stamp"
            node = shell.join(invite, name, "--objective", "stamp.py:Stamp", STAMP=str(stamp))
            seconds = float(wait_for(lambda: stamp.exists() and stamp.read_text())) - start
            node.process.terminate()
            node.wait()
            return seconds

        print(f"join    {median(join(f'node-{number}') for number in range(5)):.2f} s")
        for words in (["--help"], ["status", "run"]):
            print(f"{words[0]:8}{median(command(*words) for _ in range(5)):.2f} s")
