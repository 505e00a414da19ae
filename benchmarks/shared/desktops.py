"""A lab of ten four-core desktops of three speeds in virtual time, and its problems of 20 parameters."""

import numpy as np

from seedswarm.runs.runfile import RunFile
from seedswarm_harness.scenario import Group, Machine, Scenario
from seedswarm_harness.virtual.swarm import VirtualSwarm

SECONDS, CORES, PARAMETERS, TARGET = 18, 4, 20, 1e-6
# Desktops, and how many times as long they take.
DESKTOPS = (4, 1), (3, 2), (3, 5)
CAPACITY = sum(count * CORES / (SECONDS * slowdown) for count, slowdown in DESKTOPS)


class Valley:
    """A rotated bowl with a condition of a million, or Rosenbrock's function, from a random start."""

    def __init__(self, shape: str, number: int) -> None:
        rng = np.random.default_rng(number)
        self._shape, self._start = shape, rng.uniform(-2, 2, PARAMETERS)
        self._axes = np.linalg.qr(rng.normal(size=(PARAMETERS, PARAMETERS)))[0] * np.logspace(
            0, 3, PARAMETERS
        )

    def initial(self, seed: int) -> np.ndarray:
        return self._start

    def loss(self, x: np.ndarray, sample: int = 0) -> float:
        if self._shape == "bowl":
            return float(np.sum(((x - 1) @ self._axes) ** 2))
        return float(np.sum(100 * (x[1:] - x[:-1] ** 2) ** 2 + (1 - x[:-1]) ** 2))


class BatchedValley(Valley):
    def losses(self, rows: np.ndarray, sample: int) -> list[float]:
        return [self.loss(row) for row in rows]


def lab(seed: int = 0, trusted: bool = False, spread: float = 1, anchor: Machine | None = None) -> Scenario:
    groups = (
        Group(name=f"x{slowdown}", nodes=count, workers=CORES, slowdown=slowdown, trusted=trusted)
        for count, slowdown in DESKTOPS
    )
    return Scenario(tuple(groups), anchor or Machine(), seed, 1000 * SECONDS, spread)


def played(objective: str, strategy: str, stop: str, scenario: Scenario) -> VirtualSwarm:
    text = f"seed = {scenario.seed}\nobjective = {{ {objective} }}\nstrategy = {{ {strategy} }}\nstop = {{ {stop} }}"
    swarm = VirtualSwarm(RunFile.parse(text), scenario)
    swarm.run()
    return swarm


def valley(shape: str, number: int, name: str = "Valley") -> str:
    return f"use = '{__file__}:{name}', shape = '{shape}', number = {number}"


def fixed_run(scenario: Scenario, name: str = "Valley") -> tuple[float, float]:
    """The minutes that 12 generations of `gradient` take, and the evaluations begun for each that they use."""
    swarm = played(valley("bowl", 1, name), 'use = "gradient", population = 32', "generations = 12", scenario)
    result, begun = swarm.result(), sum(node.seen.begun for node in swarm.nodes.values())
    return result["seconds"] / 60, begun / result["evaluations"]


def useful_share(scenario: Scenario, generations: int = 10) -> float:
    """The share of the lab's and the anchor's capacity that steps use, from the third generation on."""
    objective, strategy = (
        'use = "sphere", dimensions = 5000, noise = 0.1',
        'use = "auto", population = "auto"',
    )
    store = played(objective, strategy, f"generations = {generations}", scenario).coordinator.folder.store
    ages = dict(store.db.execute("SELECT generation, seconds FROM moments"))
    used = sum(entry.record.evaluations for entry in store.entries(after=2))
    anchor = scenario.anchor.workers / (SECONDS * scenario.anchor.slowdown)
    return used / ((CAPACITY + anchor) * (ages[generations] - ages[2]))
