"""A curved valley, with its run file and the swarms that search it."""

import numpy as np

from seedswarm.core.rounds.round import Round
from seedswarm.runs.runfile import RunFile
from seedswarm_harness import Liar
from seedswarm_harness.scenario import Group

TARGET, MOST_MINUTES = 1e-8, 20_000
CORES = 4


class Valley:
    """Rosenbrock's function, rotated and from a random start. It may be lifted by a `floor`."""

    def __init__(self, count: int = 10, number: int = 1, floor: float = 0.0) -> None:
        rng, self._floor = np.random.default_rng(number), floor
        self._axes, self._start = np.linalg.qr(rng.normal(size=(count, count)))[0], rng.uniform(-2, 2, count)

    def initial(self, seed: int) -> np.ndarray:
        return self._start

    def loss(self, params: np.ndarray, sample: int = 0) -> float:
        x = params @ self._axes
        return self._floor + float(np.sum(100 * (x[1:] - x[:-1] ** 2) ** 2 + (1 - x[:-1]) ** 2))


class Float32(Liar):
    """An honest machine that rounds each loss to float32."""

    def lie(self, round: Round, unit: int, honest: np.ndarray) -> np.ndarray:
        reference = round.reference * (unit >= round.parents)
        return (honest + reference).astype(np.float32).astype(np.float64) - reference


def target_above(floor: float) -> float:
    """Above a floor, the target is within what float32 resolves."""
    return floor * (1 + 1e-6) or TARGET


def run_file(seed: int, count: int = 10, floor: float = 0.0) -> RunFile:
    return RunFile.parse(f"""
        seed = {seed}
        objective = {{ use = '{__file__}:Valley', count = {count}, number = {seed}, floor = {floor} }}
        stop = {{ loss = {target_above(floor)}, minutes = {MOST_MINUTES} }}
    """)


def strangers(workers: int, **keys: float) -> tuple[Group, ...]:
    """Small swarms have a worker a node."""
    return (
        Group(nodes=workers // CORES, workers=CORES, **keys)
        if workers > 16
        else Group(nodes=workers, **keys),
    )
