"""Short benchmarks of trust: what checks cost honest nodes, and what liars achieve."""

from __future__ import annotations

import math
import random
from dataclasses import replace
from functools import partial

import numpy as np

from benchmarks.constants.cases import Benchmark, Figures
from benchmarks.shared import sphere_swarms
from seedswarm.core.rounds.round import Round
from seedswarm.runs.runfile import RunFile
from seedswarm_harness import Liar
from seedswarm_harness.scenario import Group, Machine, Scenario
from seedswarm_harness.virtual import machines, problems, trials
from seedswarm_harness.virtual.adversaries import Adversary, Moment
from seedswarm_harness.virtual.swarm import VirtualSwarm
from seedswarm_harness.virtual.trial_settings import VARIANTS

GRADIENT, VOTE = "population = 40, unit = 1, sigma = 0.02", 'use = "vote", population = 8, ballots = 10'
NOISE, GLITCHES = (machines.true_noise,), (partial(machines.glitches, rate=0.01),)
HONEST, SLEEPERS = (Group(nodes=10),), (Group(nodes=7), Group(name="liar", nodes=3, liar="sleeper"))
COLLUDERS = Group(nodes=14), Group(name="liar", nodes=6, liar="collude")


def checked(
    strategy: str,
    groups: tuple[Group, ...],
    flaws: sphere_swarms.Flaws,
    case: int,
    anchor: float = 1,
    outages: bool = False,
    generations: int = 60,
) -> Figures:
    """A run's time, the share that is repeated, honest nodes' time untrusted, and the lies used."""
    swarm, untrusted = sphere_swarms.swarm_of(strategy, groups, generations, case, flaws, anchor), []
    for node in list(swarm.nodes.values())[1:4] if outages else ():
        is_down = machines.outages(lambda: 5 < swarm.clock.now % 20 < 12)
        node.objective = machines.FlawedObjective(node.objective, is_down)
    members = swarm.coordinator.core.roster.members.values()
    swarm.coordinator.core.observers.append(
        lambda *_: untrusted.extend(not each.counts for each in members if each.name.startswith("node"))
    )
    nodes = sphere_swarms.finish(swarm)
    repeats, evaluations = (sum(node[key] for node in nodes) for key in ("rechecks", "evaluations"))
    found = {
        "time": swarm.clock.now,
        "repeats %": 100 * repeats / evaluations,
        "untrusted %": 100 * np.mean(untrusted),
    }
    lies = [node["lies_committed"] for node in nodes if "liar" in node]
    return found | ({"lies": 1 + math.fsum(lies)} if lies else {})


class Rare(Liar):
    """Once it is trusted, claims that a tenth of its probes are far lower than they are."""

    def lie(self, round: Round, unit: int, honest: np.ndarray) -> np.ndarray:
        lies = self.trusted and unit >= round.parents and self.rng.random() < 0.1
        return honest - 2 * np.abs(honest) - 0.01 if lies else honest


class Stepped(problems.Valley):
    """Its first parameter is a whole number, whose probes are far longer than the others'."""

    def grains(self) -> np.ndarray:
        return np.eye(self.count)[0]

    def excess(self, params: np.ndarray) -> float:
        return super().excess(np.where(self.grains(), np.rint(params), params))


def converging(objective: str, liars: int, case: int) -> Figures:
    """The time for the default search to converge on fourteen volunteers, of whom some lie now and then."""
    groups = (
        Group(nodes=14 - liars),
        *([Group(name="liar", nodes=liars, liar=f"{__file__}:Rare")] if liars else []),
    )
    run = RunFile.parse(f"seed = {case}\nobjective = {{ use = '{objective}', floor = 1.0 }}")
    swarm = VirtualSwarm(run, Scenario(groups, Machine(), case, evaluation_ms=10_000))
    swarm.run(20_000)
    return {"time": swarm.clock.now}


def settled(liar: str, case: int, generations: int = 120) -> Figures:
    """The lies that are used, when three of ten nodes begin to lie after they have long been trusted."""
    swarm = sphere_swarms.swarm_of(
        GRADIENT, (Group(nodes=7), Group(name="liar", nodes=3, liar=liar)), generations, case
    )
    liars = {node: node.liar for node in swarm.nodes.values() if node.liar}
    for node in liars:
        node.liar = None
    sphere_swarms.run_to(swarm, 30)
    for node, kind in liars.items():
        node.liar, kind.trusted = kind, True
    return {"lies": 1 + math.fsum(node.get("lies_committed", 0) for node in sphere_swarms.finish(swarm))}


def failures(rng: random.Random) -> machines.Flaw:
    return lambda loss: math.inf if rng.random() < 0.003 else loss


def attacked(strategy: str, adversary: Adversary, flaw: str, case: int, anchor: float = 3) -> Figures:
    """The time to a target against a generated trial's adversary, as a multiple of the time without it."""
    problem = "Valley" if "cma" in strategy else "Bowl"
    setting = trials.Setting(case, strategy, problem, flaw=flaw, anchor_slowdown=anchor)
    # The run without the adversary feels the rule too, so it must not be remembered.
    trials.undisturbed.cache_clear()
    slowdown = min(trials.play(setting, adversary).slowdown, trials.PATIENCE)
    return {"time": slowdown * trials.undisturbed(setting)[1]}


def rounded(count: int, case: int) -> Figures:
    """The time for the default search to converge, when so many of ten volunteers round to float32."""
    run = RunFile.parse(f"seed = {case}\nobjective = {{ use = '{problems.__file__}:Valley', floor = 1.0 }}")
    swarm = VirtualSwarm(run, Scenario(HONEST, Machine(), case, evaluation_ms=10_000))
    for node in list(swarm.nodes.values())[::-1][:count]:
        node.objective = machines.FlawedObjective(node.objective, lambda loss: float(np.float32(loss)))
    swarm.run(20_000)
    return {"time": swarm.clock.now}


SLOPES, SNAKE, CMA = (
    VARIANTS["gradient"][1][0],
    'use = "snake", population = 7, sigma = 0.1',
    'use = "cma"',
)
FLIPS = Adversary(nodes=6, speedup=10, workers=4, colludes=True, wakes_at=3, probes=(("reverse", 0),))
SYBILS = replace(FLIPS, returns=True, wakes_at=0)
GIANTS = replace(FLIPS, probes=(("oppose", 1e9),), parents=(("scale", 0.0),), covered=True, awake=(1, 2))
ONCE = Adversary(nodes=6, wakes_at=5, moment=Moment.ONCE, probes=(("add", -0.01),))
SLIGHTLY = replace(ONCE, probes=(("shave", 3e-6),))

BENCHMARKS = {
    "noise": Benchmark(partial(checked, GRADIENT, HONEST, NOISE), 5),
    "glitches": Benchmark(partial(checked, GRADIENT, HONEST, GLITCHES), 5),
    "coarse-vote": Benchmark(partial(checked, VOTE, HONEST, (machines.coarse_rounding,)), 4),
    "outages": Benchmark(partial(checked, GRADIENT, HONEST, (), outages=True), 3),
    "sleepers": Benchmark(partial(checked, GRADIENT, SLEEPERS, ()), 5),
    "noisy-sleepers": Benchmark(partial(checked, GRADIENT, SLEEPERS, NOISE), 5),
    "juries": Benchmark(partial(checked, GRADIENT, COLLUDERS, (), anchor=10), 4),
    "sybils": Benchmark(partial(attacked, SLOPES, SYBILS, ""), 3),
    "giants": Benchmark(partial(attacked, SNAKE, GIANTS, "true noise", anchor=10), 4),
    "cma-sybils": Benchmark(partial(attacked, CMA, SYBILS, ""), 8),
    "cma-once": Benchmark(partial(attacked, CMA, ONCE, ""), 10),
    "cma-slightly": Benchmark(partial(attacked, CMA, SLIGHTLY, ""), 10),
    "cma-rare": Benchmark(partial(converging, f"{problems.__file__}:Valley", 3), 16),
    "cma-whole": Benchmark(partial(converging, f"{__file__}:Stepped", 0), 4),
    "settled": Benchmark(partial(settled, "flip"), 8),
    "settled-rare": Benchmark(partial(settled, f"{__file__}:Rare", generations=400), 5),
    "failures": Benchmark(partial(checked, GRADIENT, HONEST, (failures,)), 5),
    "broken": Benchmark(
        partial(checked, GRADIENT, (Group(nodes=4), Group(name="liar", nodes=2, liar="nan")), (), anchor=3),
        3,
    ),
    "long-glitches": Benchmark(partial(checked, GRADIENT, HONEST, GLITCHES, generations=400), 3),
    "cma-some-float32": Benchmark(partial(rounded, 3), 6),
    "cma-all-float32": Benchmark(partial(rounded, 10), 8),
}
