"""What checking costs honest nodes, and how soon it catches a liar. All in virtual time."""

import random
from collections.abc import Callable
from statistics import median
from typing import Any

import numpy as np

import parts
from seedswarm.arrays import Floats
from seedswarm.runfile import RunFile
from seedswarm_harness.scenario import Group, Scenario
from seedswarm_harness.virtual.swarm import VirtualSwarm


class Machine:
    """The run's objective as one machine computes it: `error` is added to each loss."""

    def __init__(self, objective: Any, error: Callable[[float], float]) -> None:
        self._objective, self._error = objective, error

    def loss(self, params: Floats, sample: int) -> float:
        loss = float(self._objective.loss(params, sample))
        return loss + self._error(loss)


def rounding(rng: random.Random) -> Callable[[float], float]:
    """Up to eight float32 roundings."""
    return lambda loss: loss * rng.uniform(-8, 8) * float(np.finfo(np.float32).eps)


def true_noise(rng: random.Random) -> Callable[[float], float]:
    """Heavy-tailed, deaf to the sample, and about as large as a pair's difference at the start."""
    return lambda loss: rng.gauss(0, 0.05) / rng.uniform(0.05, 1) ** 0.5


def swarm_of(
    strategy: str, groups: tuple[Group, ...], generations: int, seed: int, error: Any = None
) -> VirtualSwarm:
    text = f"""
    seed = {seed}
    objective = {{ use = "sphere", dimensions = 200, noise = {0 if error is true_noise else 0.05} }}
    strategy = {{ {strategy} }}
    stop = {{ generations = {generations} }}
    """
    swarm = VirtualSwarm(RunFile.parse(text), Scenario(groups, seed=seed, evaluation_ms=100))
    for node in swarm.nodes.values() if error else ():
        node.objective = Machine(node.objective, error(node.rng))
    return swarm


def finish(swarm: VirtualSwarm) -> list[dict[str, Any]]:
    swarm.run()
    nodes: list[dict[str, Any]] = swarm.result()["nodes"]
    return nodes


GRADIENT, VOTE = "population = 80, unit = 1", 'use = "vote", population = 8, ballots = 20'
# Stalls, resets and kills make answers late.
ROUGH = (
    Group(nodes=10, link="flaky"),
    Group(nodes=6, link="dsl", up_s=300),
    Group(nodes=4, link="2g", slowdown=2),
)


def honest(generations: int = 1250) -> None:
    total = 20 * generations
    for strategy in (GRADIENT, VOTE):
        for error in (rounding, true_noise):
            swarm = swarm_of(strategy, ROUGH, generations, 0, error)
            banned = sum(node["state"] == "banned" for node in finish(swarm))
            strikes = sum(member.lies for member in swarm.coordinator.core.roster.members.values())
            print(
                f"{strategy}, {error.__name__}: {banned} bans, {strikes} strikes in {total:,} node-generations",
                flush=True,
            )


def bans(kind: str, seeds: range, error: Any = None, generations: int = 150, settled: int = 0) -> list[int]:
    """Generations from one liar's first lie to its ban, or `generations` if there was none."""
    delays = []
    for seed in seeds:
        swarm = swarm_of(
            GRADIENT, (Group(nodes=19), Group(name="liar", liar=kind)), settled + generations, seed, error
        )
        liar, core = swarm.nodes["liar-1"], swarm.coordinator.core
        role, liar.liar = liar.liar, None
        while not core.generations or core.generations.ledger.generation < settled:
            swarm.run(swarm.clock.now + 0.1)
        assert role is not None
        liar.liar, role.trusted = role, bool(settled)
        while not (liar.done or swarm.run(swarm.clock.now + 1)):
            pass
        banned_at = next(node["banned_at"] for node in swarm.result()["nodes"] if node["name"] == "liar-1")
        delays.append(generations if banned_at is None else banned_at - settled)
    return delays


def liars() -> None:
    for title, delays in {
        "a sleeper that wakes at the audit floor": bans("sleeper", range(15), settled=120),
        "a flip liar on the truly noisy objective": bans("flip", range(15), true_noise, 400),
    }.items():
        print(
            f"{title}: banned after a median of {median(delays)} generations, at most {max(delays)}",
            flush=True,
        )


def audit_share(nodes: int, settle: int, generations: int) -> tuple[float, float, int]:
    """Of all evaluations in a settled swarm, the share that repeats others and the anchor's; and who is trusted."""
    swarm = swarm_of(
        f"population = {8 * nodes}, unit = 1", (Group(nodes=nodes, link="dsl"),), settle + generations, 0
    )
    core = swarm.coordinator.core
    while not core.generations or core.generations.ledger.generation < settle:
        swarm.run(swarm.clock.now + 0.1)
    before, after = swarm.result()["nodes"], finish(swarm)
    total, repeats = (
        sum(n[key] for n in after) - sum(n[key] for n in before) for key in ("evaluations", "rechecks")
    )
    anchor = after[0]["evaluations"] - before[0]["evaluations"]
    return repeats / total, anchor / total, sum(node["state"] == "trusted" for node in after)


def cost() -> None:
    for nodes, generations in ((20, 100), (1000, 10)):
        repeats, anchor, trusted = audit_share(nodes, 30, generations)
        print(
            f"{nodes:,} nodes, {trusted:,} trusted: audits are {repeats:.1%}; the anchor makes {anchor:.2%}",
            flush=True,
        )


if __name__ == "__main__":
    parts.run(__doc__, honest, liars, cost)
