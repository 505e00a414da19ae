"""Whether swarms survive crashes, partitions, duplicates and failed writes, in virtual time.

Target: every seed passes the harness's own checks, which raise an error that names the seed.
"""

from benchmarks.shared import options
from seedswarm_harness.virtual.chaos import Chaos


def main(first: int, seeds: int) -> None:
    faults = 0
    for seed in range(first, first + seeds):
        chaos = Chaos(seed)
        chaos.run()
        faults += chaos.faults
    print(f"{seeds:,} seeds passed, with {faults:,} faults")


PARTS = [main]
OPTIONS = [
    options.count("--first", 0, "The first seed.", least=0),
    options.count("--seeds", 1000, "How many to play."),
]
