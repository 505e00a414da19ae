"""How busy 16 nodes on dial-up stay, and what a straggler costs.

The nodes are real processes, and the objective waits 100 ms.
"""

from statistics import mean

from benchmarks.shared import steady_state
from seedswarm_harness.scenario import Group, Scenario

RUN = """
objective = { use = "sphere", dimensions = 1000, wait = 0.1 }
strategy = { use = "gradient", population = 700, unit = 1 }
"""
HONEST = Group(nodes=16, link="dialup")
EXTRA = {
    "none": (),
    "100 times slower": (Group(name="slow", link="dialup", slowdown=100),),
    "never answers": (Group(name="silent", link="dialup", liar="silent"),),
}


def busy() -> None:
    """Eight generations, from the fourth. In the first ones the anchor examines the newcomers."""
    found = steady_state.measure(RUN, Scenario((HONEST,)), 2, 8)
    counts = [count for node, count in found.evaluations.items() if node.startswith("node")]
    print(
        f"{found.seconds:.2f} s a generation, of which nodes evaluate for {0.1 * mean(counts) / found.seconds:.1%}"
    )


def stragglers() -> None:
    """Eight generations, from the second, so that the silent node's first missed leases count."""
    baseline = 0.0
    for name, extra in EXTRA.items():
        seconds = steady_state.measure(RUN, Scenario((HONEST, *extra)), 0, 8).seconds
        baseline = baseline or seconds
        print(
            f"17th node {name}: {seconds:.2f} s a generation, {1 - baseline / seconds:.1%} lost", flush=True
        )


PARTS = [busy, stragglers]
