"""Seeded virtual-time swarms under crashes, partitions, duplicates and failed writes. A failure names its seed."""

import argparse

from seedswarm_harness.virtual.chaos import Chaos


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--first", type=int, default=0)
    parser.add_argument("--seeds", type=int, default=1000)
    arguments, faults = parser.parse_args(), 0
    for seed in range(arguments.first, arguments.first + arguments.seeds):
        chaos = Chaos(seed)
        chaos.run()
        faults += chaos.faults
    print(f"{arguments.seeds:,} seeds passed, with {faults:,} faults")


if __name__ == "__main__":
    main()
