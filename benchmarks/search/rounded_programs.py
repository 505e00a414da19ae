"""What a smooth problem costs when its program has six digits, or when one of its parameters is a whole number.

Each figure is the median number of evaluations to a target, from random starts. HYMOD needs the `peers` extra.
"""

from __future__ import annotations

import argparse
import os
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from statistics import median

os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")


from benchmarks.shared.problems.smooth import PROBLEMS, VARIANTS, evaluations


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--starts", type=int, default=21, help="Defaults were chosen on seeds from 100.")
    seeds = range(parser.parse_args().starts)
    with ProcessPoolExecutor() as pool:
        for name in PROBLEMS:
            found = {each: median(pool.map(partial(evaluations, name, each), seeds)) for each in VARIANTS}
            each = (
                f"{variant} {calls:,.0f} ({calls / found['exact']:.2f})" for variant, calls in found.items()
            )
            print(f"{name:12}{', '.join(each)}", flush=True)


if __name__ == "__main__":
    main()
