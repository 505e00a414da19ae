"""The strength of made-up game engines that are tuned by matches alone, beside SPSA as fishtest sets it.

An engine has 8 parameters. Each figure is the final Elo below the best settings, as the mean over 5 seeds.
"""

import random
from concurrent.futures import ProcessPoolExecutor

import numpy as np

from benchmarks.shared import options
from seedswarm.runs.in_process import InProcessRun
from seedswarm.runs.runfile import RunFile

PARAMETERS, START_ELO, DRAWS = 8, -32.0, 0.5
SHAPES = "even", "uneven", "skewed", "near bounds", "whole numbers"
ALPHA, GAMMA, STABILITY, LAST_PROBE, LAST_RATE = 0.602, 0.101, 0.1, 1 / 20, 0.002


class Engine:
    """Loses Elo with the square of each parameter's distance from its best value. All lie between 0 and 1."""

    def __init__(self, shape: str, number: int) -> None:
        rng, self._shape = np.random.default_rng(number), shape
        self._best = rng.uniform(0.3, 0.7, PARAMETERS)
        if shape == "near bounds":
            self._best[:4] = 0.03, 0.08, 0.95, 1.0
        self._start = np.clip(
            self._best + rng.uniform(0.05, 0.2, PARAMETERS) * rng.choice([-1, 1], PARAMETERS), 0, 1
        )
        self._weights = 10 ** rng.uniform(-1, 1, PARAMETERS) if shape == "uneven" else np.ones(PARAMETERS)
        self._weights *= START_ELO / self.elo(self._start)

    def initial(self, seed: int) -> np.ndarray:
        return self._start

    def bounds(self) -> tuple[float, float]:
        return 0.0, 1.0

    def grains(self) -> float:
        return 0.1 * (self._shape == "whole numbers")

    def elo(self, x: np.ndarray) -> float:
        errors = (np.rint(x * 10) - np.rint(self._best * 10)) / 10 if self.grains() else x - self._best
        # Too much of a parameter may do more harm than too little.
        return -float(self._weights @ (errors**2 * (np.exp(2 * errors) if self._shape == "skewed" else 1)))

    def compare(self, a: np.ndarray, b: np.ndarray, sample: int) -> float:
        """The games that `b` wins, less those that it loses."""
        score, rng = 1 / (1 + 10 ** ((self.elo(a) - self.elo(b)) / 400)), random.Random(sample)
        draws = 4 * DRAWS * score * (1 - score)
        return sum(rng.choices((1, 0, -1), (score - draws / 2, draws, 1 - score - draws / 2), k=2))


def with_seedswarm(shape: str, seed: int, matches: int) -> float:
    run = RunFile.parse(f"""
        seed = {seed}
        objective = {{ use = '{__file__}:Engine', shape = '{shape}', number = {seed} }}
        stop = {{ evaluations = {matches} }}
    """)
    return Engine(shape, seed).elo(InProcessRun.of(run).run(run.stop).parameters.current())


def with_spsa(shape: str, seed: int, matches: int) -> float:
    engine, rng = Engine(shape, seed), np.random.default_rng(seed)
    x, stability = engine.initial(seed), STABILITY * matches
    for match in range(1, matches + 1):
        probe = LAST_PROBE * (matches / match) ** GAMMA
        gain = LAST_RATE * LAST_PROBE**2 * ((stability + matches) / (stability + match)) ** ALPHA
        signs = rng.choice([-1, 1], PARAMETERS)
        sides = x + [[probe], [-probe]] * signs + engine.grains() * rng.uniform(-0.5, 0.5, (2, PARAMETERS))
        result = engine.compare(*np.clip(sides, 0, 1), int(rng.integers(2**31)))
        x = np.clip(x - gain / probe * result * signs, 0, 1)
    return engine.elo(x)


def main(first: int, matches: int) -> None:
    with ProcessPoolExecutor() as pool:
        for shape in SHAPES:
            cases = [shape] * 5, range(first, first + 5), [matches] * 5
            ours, theirs = (np.mean(list(pool.map(tune, *cases))) for tune in (with_seedswarm, with_spsa))
            print(f"{shape:14} seedswarm {ours:6.1f}  SPSA {theirs:6.1f}", flush=True)


PARTS = [main]
OPTIONS = [
    options.count("--first", 1, "The first seed. Defaults were chosen on those from 11."),
    options.count("--matches", 16_000, "Of two games each."),
]
