"""seedswarm's speed beside its peers', on the same cores. It needs Linux and the `peers` extra."""

import argparse

import overheads
import races
import stepping

PARTS = (
    races.generation,
    stepping.step,
    stepping.candidate,
    stepping.replay,
    races.race,
    overheads.swarm,
    overheads.startup,
    races.sizes,
)


def main() -> None:
    parts = {part.__name__: part for part in PARTS}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=parts, action="append")
    for name in parser.parse_args().only or parts:
        print(f"\n{parts[name].__doc__}", flush=True)
        parts[name]()


if __name__ == "__main__":
    main()
