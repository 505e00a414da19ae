"""Swarms in virtual time that minimise a noisy sphere, and ways to play any virtual swarm."""

import random
from collections.abc import Callable
from typing import Any

from seedswarm.runs.runfile import RunFile
from seedswarm_harness.scenario import Group, Machine, Scenario
from seedswarm_harness.virtual import machines
from seedswarm_harness.virtual.swarm import VirtualSwarm

Flaws = tuple[Callable[[random.Random], machines.Flaw], ...]
# Stalls, resets and kills make answers late.
ROUGH = (
    Group(nodes=10, link="flaky"),
    Group(nodes=6, link="dsl", up_s=300),
    Group(nodes=4, link="2g", slowdown=2),
)
STALLED_SECONDS = 20_000


def swarm_of(
    strategy: str,
    groups: tuple[Group, ...],
    generations: int,
    seed: int,
    flaws: Flaws = (),
    anchor: float = 1,
) -> VirtualSwarm:
    text = f"""
    seed = {seed}
    objective = {{ use = "sphere", dimensions = 200, noise = 0.05 }}
    strategy = {{ {strategy} }}
    stop = {{ generations = {generations} }}
    """
    swarm = VirtualSwarm(RunFile.parse(text), Scenario(groups, Machine(slowdown=anchor), seed, 100))
    for node in swarm.nodes.values() if flaws else ():
        node.objective = machines.FlawedObjective(node.objective, *(flaw(node.rng) for flaw in flaws))
    return swarm


def finish(swarm: VirtualSwarm) -> list[dict[str, Any]]:
    swarm.run()
    nodes: list[dict[str, Any]] = swarm.result()["nodes"]
    return nodes


def run_to(swarm: VirtualSwarm, generation: int) -> None:
    core, limit = swarm.coordinator.core, swarm.clock.now + STALLED_SECONDS
    while not core.generations or core.generations.ledger.generation < generation:
        assert swarm.clock.now < limit, f"the run has stalled: {core.situation()}"
        swarm.clock.step()
