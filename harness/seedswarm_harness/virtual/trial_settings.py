"""Draws the setting of a generated trial: a strategy, a problem, and honest nodes with their flaws."""

from __future__ import annotations

import random
from collections.abc import Callable
from dataclasses import dataclass

from seedswarm.runs.runfile import RunFile
from seedswarm.search import strategies
from seedswarm_harness.virtual import machines, problems

# Less momentum than usual, so that the loss falls steadily and the time to a target is no lottery.
_SLOPES = "momentum = 0.5, learning_rate = 0.05, sigma = 0.02"
# The problem of each strategy, and the keys to try it with. One that is not listed has the bowl and its defaults.
VARIANTS = {
    "cma": ("Valley", ("", "", "", "", "population = 12", "quasi_newton = false")),
    "gradient": (
        "Bowl",
        (
            f"population = 32, {_SLOPES}",
            f'population = 48, unit = 3, shaping = "clip", {_SLOPES}',
            f'population = "auto", {_SLOPES}',
            f'population = 24, probes = "one-sided", {_SLOPES}',
            f'population = 32, probes = "slopes", {_SLOPES}',
            f'population = 16, probes = "backprop", samples = 16, {_SLOPES}',
        ),
    ),
    "vote": (
        "Bowl",
        ("population = 16, ballots = 12, sigma = 0.1", "population = 16, ballots = 6, unit = 4, sigma = 0.1"),
    ),
    "subspace": (
        "Bowl",
        (
            f'dimensions = 24, population = 48, noise = "coordinate", {_SLOPES}',
            f'dimensions = 48, population = 48, probes = "one-sided", {_SLOPES}',
        ),
    ),
    "snake": ("Bowl", ("population = 7, sigma = 0.1", "population = 7, sigma = 0.1, samples = 3, refit = 1")),
    "spsa": ("Game", ("population = 32", "")),
}


# A fit to residuals is drawn as often as so many variants.
FIT_VARIANTS = 3


def searches() -> list[tuple[str, str]]:
    """The problem and the `[strategy]` table of every variant of every registered strategy, and of the fit."""
    found = []
    for name in strategies.SEARCHES:
        problem, variants = VARIANTS.get(name, ("Bowl", ("",)))
        found += [(problem, ", ".join(filter(None, [f'use = "{name}"', keys]))) for keys in variants]
    return found + [("Decay", 'use = "cma"')] * FIT_VARIANTS


FLAWS: dict[str, Callable[[random.Random], machines.Flaw]] = {
    "rounding": machines.rounding,
    "glitches": machines.glitches,
    "true noise": machines.true_noise,
}


@dataclass(frozen=True)
class Setting:
    """A run and its honest nodes."""

    seed: int
    strategy: str
    problem: str = "Bowl"
    spread: float = 0.0
    flaw: str = ""
    nodes: int = 14
    link: str = "perfect"
    anchor_slowdown: float = 1
    absence: tuple[int, float] | None = None
    """The generation at which the anchor leaves, and the seconds until it returns."""
    converges: bool = False
    """Whether a search that keeps its best point is timed until it says that it has converged, where it can."""

    @classmethod
    def draw(cls, seed: int) -> Setting:
        rng = random.Random(f"setting {seed}")
        problem, strategy = (all_searches := searches())[seed % len(all_searches)]
        return cls(
            seed,
            strategy,
            problem,
            spread=rng.choice([0.0, 0.0, 0.05]),
            flaw=rng.choice(["", "", *FLAWS]),
            nodes=rng.choice([7, 7, 14]),
            link=rng.choice(["perfect", "dsl"]),
            anchor_slowdown=rng.choice([1, 1, 3, 10]),
            absence=rng.choice([None, (rng.randint(1, 40), rng.choice([5, 15, 45]))]),
            converges=rng.random() < 0.5,
        )

    @property
    def most_liars(self) -> int:
        """30% of all the volunteers."""
        return 3 * self.nodes // 7

    @property
    def is_exact(self) -> bool:
        """Whether machines differ by no more than rounding."""
        return not self.spread and self.flaw in ("", "rounding")

    @property
    def runs_to_convergence(self) -> bool:
        return self.converges and self.is_exact and self.problem in ("Valley", "Decay")

    @property
    def floor(self) -> float:
        """The lowest loss. Noise is a share of the loss, and would hide all progress near a floor."""
        return float(self.problem in ("Valley", "Decay") and self.flaw != "true noise")

    def run_file(self, stop: str) -> RunFile:
        keys = {
            "Bowl": f"spread = {self.spread}",
            "Valley": f"spread = {self.spread}, floor = {self.floor}",
            "Decay": f"spread = {self.spread}, floor = {self.floor}",
            "Game": f"chaotic = {str(self.nodes > 7 or bool(self.flaw)).lower()}",
        }
        return RunFile.parse(f"""
            seed = {self.seed}
            objective = {{ use = '{problems.__file__}:{self.problem}', {keys[self.problem]} }}
            strategy = {{ {self.strategy} }}
            stop = {{ {stop} }}
        """)
