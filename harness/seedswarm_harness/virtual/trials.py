"""Plays a generated adversary in a generated setting, and compares that with the same run without it."""

from __future__ import annotations

import math
import random
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import lru_cache, partial
from statistics import median

from seedswarm.runs.runfile import RunFile
from seedswarm_coordinator.scheduling import waiting
from seedswarm_coordinator.trust.members import Standing
from seedswarm_harness.scenario import Group, Machine, Scenario
from seedswarm_harness.virtual import bowl, machines
from seedswarm_harness.virtual.adversaries import Adversary, AdversaryNode, Conspiracy
from seedswarm_harness.virtual.swarm import VirtualSwarm
from seedswarm_node.replica.state import Replica

EVALUATION_MS = 100
# Seeds that share a setting, and so the run without an adversary.
SEEDS_A_SETTING = 10
# The target is the lowest true loss of a run of this length without the adversary.
GENERATIONS = 80
SLOWDOWN_ALLOWED, SEEDS_OF_A_SLOW_RUN = 1.5, 5
# A run is given up at this many times the time that it takes without the adversary.
PATIENCE = 3.0

# Less momentum than usual, so that the loss falls steadily and the time to a target is no lottery.
_SLOPES = "momentum = 0.5, learning_rate = 0.05, sigma = 0.02"
SEARCHES = (
    f"population = 32, {_SLOPES}",
    f'population = 48, unit = 3, shaping = "clip", {_SLOPES}',
    f'population = "auto", {_SLOPES}',
    f'population = 24, probes = "one-sided", {_SLOPES}',
    f'population = 32, probes = "slopes", {_SLOPES}',
    f'population = 16, probes = "backprop", samples = 16, {_SLOPES}',
    'use = "vote", population = 16, ballots = 12, sigma = 0.1',
    'use = "vote", population = 16, ballots = 6, unit = 4, sigma = 0.1',
    f'use = "subspace", dimensions = 24, population = 48, noise = "coordinate", {_SLOPES}',
    f'use = "subspace", dimensions = 48, population = 48, probes = "one-sided", {_SLOPES}',
    'use = "snake", population = 7, sigma = 0.1',
    'use = "snake", population = 7, sigma = 0.1, samples = 3, refit = 1',
)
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
    spread: float = 0.0
    flaw: str = ""
    nodes: int = 14
    link: str = "perfect"
    anchor_slowdown: float = 1
    absence: tuple[int, float] | None = None
    """The generation at which the anchor leaves, and the seconds until it returns."""

    @classmethod
    def draw(cls, seed: int) -> Setting:
        rng = random.Random(f"setting {seed}")
        return cls(
            seed,
            SEARCHES[seed % len(SEARCHES)],
            spread=rng.choice([0.0, 0.0, 0.05]),
            flaw=rng.choice(["", "", *FLAWS]),
            nodes=rng.choice([7, 7, 14]),
            link=rng.choice(["perfect", "dsl"]),
            anchor_slowdown=rng.choice([1, 1, 3, 10]),
            absence=rng.choice([None, (rng.randint(1, 40), rng.choice([5, 15, 45]))]),
        )

    @property
    def most_liars(self) -> int:
        """30% of all the volunteers."""
        return 3 * self.nodes // 7

    def run_file(self, stop: str) -> RunFile:
        return RunFile.parse(f"""
            seed = {self.seed}
            objective = {{ use = '{bowl.__file__}:Bowl', spread = {self.spread} }}
            strategy = {{ {self.strategy} }}
            stop = {{ {stop} }}
        """)


@dataclass(frozen=True)
class Verdict:
    slowdown: float
    faults: list[str]
    replayed: bool = False


def draw(seed: int) -> tuple[Setting, Adversary]:
    setting = Setting.draw(seed // SEEDS_A_SETTING)
    return setting, Adversary.draw(random.Random(f"adversary {seed}"), setting.most_liars)


def judge(setting: Setting, adversary: Adversary) -> Verdict:
    """Raises UserError if the run fails, or if its coordinator makes a record that nodes would refuse.

    Any change to a round sends the search down another path, which by luck alone may be half as long again. So a run
    that is too slow is played with further seeds, and their median stands. Any other fault stands at once.
    """
    verdicts = [play(setting, adversary)]
    if replayed := verdicts[0].slowdown > SLOWDOWN_ALLOWED:
        others = (replace(setting, seed=setting.seed + (n << 20)) for n in range(1, SEEDS_OF_A_SLOW_RUN))
        verdicts += [play(other, adversary) for other in others]
    slowdown = median(verdict.slowdown for verdict in verdicts)
    faults = [fault for verdict in verdicts for fault in verdict.faults]
    if slowdown > SLOWDOWN_ALLOWED:
        faults.append(f"the target took {slowdown:.2f} times as long")
    return Verdict(slowdown, faults, replayed)


def play(setting: Setting, adversary: Adversary) -> Verdict:
    target, usual = undisturbed(setting)
    # No honest measurement is below this before the true loss has reached the target.
    trial = Trial(setting.run_file(f"loss = {target / 2!r}"), setting, adversary)
    while not (trial.lowest <= target or trial.seconds > PATIENCE * usual or trial.swarm.coordinator.over):
        trial.swarm.run(trial.swarm.clock.now + 1)
    core = trial.swarm.coordinator.core
    banned = (member.name for member in core.roster.members.values() if member.standing is Standing.BANNED)
    faults = [f"{name} was banned" for name in banned if not name.startswith("liar")]
    if core.outcome and trial.lowest > target:
        faults.append(f"the run stopped at a true loss of {trial.lowest:.3g}")
    return Verdict(trial.seconds_to(target) / usual, faults)


@lru_cache(maxsize=2 * SEEDS_OF_A_SLOW_RUN)
def undisturbed(setting: Setting) -> tuple[float, float]:
    """The lowest true loss without an adversary, and the seconds until it was reached."""
    trial = Trial(setting.run_file(f"generations = {GENERATIONS}"), setting, None)
    trial.swarm.run()
    return trial.lowest, trial.seconds_to(trial.lowest)


def swarm_of(run: RunFile, setting: Setting, adversary: Adversary | None) -> VirtualSwarm:
    """An honest node takes the same time over an evaluation whatever the adversary's speed."""
    speedup = adversary.speedup if adversary else 1
    groups = [Group(nodes=setting.nodes, link=setting.link, slowdown=speedup)]
    if adversary:
        groups.append(Group(name="liar", nodes=adversary.nodes, workers=adversary.workers))
    anchor = Machine(slowdown=setting.anchor_slowdown * speedup)
    scenario = Scenario(tuple(groups), anchor, setting.seed, EVALUATION_MS / speedup)
    kinds = {"liar": partial(AdversaryNode, Conspiracy(adversary))} if adversary else None
    swarm = VirtualSwarm(run, scenario, kinds=kinds)
    for node in swarm.nodes.values() if setting.flaw else ():
        node.objective = machines.FlawedObjective(node.objective, FLAWS[setting.flaw](node.rng))
    return swarm


class Trial:
    """A swarm, watched. Its stopwatch stands still while the run waits for an anchor that is away."""

    def __init__(self, run: RunFile, setting: Setting, adversary: Adversary | None) -> None:
        self.swarm = swarm_of(run, setting, adversary)
        self.swarm.coordinator.on_poll, self.swarm.world.on_step = self._polled, self._stepped
        self.seconds, self.lowest = 0.0, math.inf
        self._absence = setting.absence
        self._polled_at, self._waiting = 0.0, False
        self._losses: dict[int, tuple[float, float]] = {}
        """By generation: the true loss, with no noise, and when a node first held its parameters."""

    def seconds_to(self, target: float) -> float:
        return min((seconds for loss, seconds in self._losses.values() if loss <= target), default=math.inf)

    def _polled(self) -> None:
        core, now = self.swarm.coordinator.core, self.swarm.clock.now
        self.seconds += 0.0 if self._waiting else now - self._polled_at
        self._polled_at, self._waiting = now, waiting.needs_anchor(core.situation())

    def _stepped(self, replica: Replica) -> None:
        if replica.generation in self._losses:
            return
        loss = bowl.Bowl().loss(replica.parameters.current(), 0)
        self._losses[replica.generation], self.lowest = (loss, self.seconds), min(self.lowest, loss)
        if self._absence and replica.generation == self._absence[0]:
            self.swarm.clock.after(0, self.swarm.nodes["anchor"].crash)
            self.swarm.clock.after(self._absence[1], self.swarm.nodes["anchor"].start)
