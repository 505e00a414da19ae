"""How busy 16 nodes on dial-up stay, and what a straggler costs. The objective waits 100 ms."""

import argparse
from statistics import mean

import steady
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


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--generations", type=int, default=12)
    generations, baseline = parser.parse_args().generations, 0.0
    print("17th node         seconds a generation  evaluating  pace lost")
    for name, extra in EXTRA.items():
        # The silent node falls silent in the first generation, so nothing of its cost is left out but that one.
        found = steady.measure(RUN, Scenario((HONEST, *extra)), 0, generations)
        share = mean(
            0.1 * count / found.seconds
            for node, count in found.evaluations.items()
            if node.startswith("node")
        )
        baseline = baseline or found.seconds
        print(
            f"{name:<16}  {found.seconds:>20.2f}  {share:>10.1%}  {1 - baseline / found.seconds:>9.1%}",
            flush=True,
        )


if __name__ == "__main__":
    main()
