"""Virtual time to a target loss on a noisy problem, with `population = "auto"`, as the swarm grows."""

import numpy as np

from seedswarm.runs.runfile import RunFile
from seedswarm_harness.scenario import Group, Scenario
from seedswarm_harness.virtual.swarm import VirtualSwarm
from seedswarm_node.replica.state import Replica

RUN = """
seed = {seed}
objective = {{ use = "sphere", dimensions = {dimensions}, noise = 1.0 }}
strategy = {{ use = "{use}", population = "auto" }}
"""
TARGET_SHARE = 0.05
LIMIT_SECONDS = 20_000


def seconds_to_target(use: str, nodes: int, seed: int, dimensions: int = 100) -> float:
    """The target is a share of the start's true distance from the optimum, which no node ever sees."""
    run = RunFile.parse(RUN.format(use=use, seed=seed, dimensions=dimensions))
    swarm = VirtualSwarm(run, Scenario((Group(nodes=nodes, link="dsl"),), seed=seed, evaluation_ms=20))
    optimum, reached = swarm.world.problem.objective.optimum, []

    def watch(replica: Replica) -> None:
        if np.sum((replica.parameters.position - optimum) ** 2) <= TARGET_SHARE * np.sum(optimum**2):
            reached.append(swarm.clock.now)

    swarm.world.on_step = watch
    while not reached and swarm.clock.now < LIMIT_SECONDS:
        swarm.run(swarm.clock.now + 1)
    return reached[0] if reached else float("inf")
