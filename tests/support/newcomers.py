"""What a very slow newcomer costs a swarm, in virtual time."""

from benchmarks.faults.audits import GRADIENT
from benchmarks.shared.sphere_swarms import run_to, swarm_of
from seedswarm_harness.scenario import Group


def newcomer_cost(anchor: float, generations: int = 100) -> float:
    """The share of its pace that a settled swarm loses when a node 100 times slower joins."""

    def seconds(*newcomer: Group) -> float:
        swarm = swarm_of(
            GRADIENT, (Group(nodes=20, link="dsl"), *newcomer), 30 + generations, 0, anchor=anchor
        )
        run_to(swarm, 30)
        began = swarm.clock.now
        if newcomer:
            swarm.nodes["slow-1"].start()
        run_to(swarm, 30 + generations)
        return swarm.clock.now - began

    return 1 - seconds() / seconds(Group(name="slow", slowdown=100, join_after_s=1e9))
