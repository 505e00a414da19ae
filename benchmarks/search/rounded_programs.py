"""What a smooth problem costs when its program has six digits, or when one parameter is a whole number.

Each figure is the median number of evaluations to a target, from random starts.

Extra: rivals
"""

from __future__ import annotations

from concurrent.futures import ProcessPoolExecutor
from functools import partial
from statistics import median

from benchmarks.shared import options
from benchmarks.shared.problems.smooth import PROBLEMS, VARIANTS, evaluations


def main(starts: int) -> None:
    seeds = range(starts)
    with ProcessPoolExecutor() as pool:
        for name in PROBLEMS:
            found = {each: median(pool.map(partial(evaluations, name, each), seeds)) for each in VARIANTS}
            each = (
                f"{variant} {calls:,.0f} ({calls / found['exact']:.2f})" for variant, calls in found.items()
            )
            print(f"{name:12}{', '.join(each)}", flush=True)


PARTS = [main]
OPTIONS = [options.count("--starts", 21, "Defaults were chosen on the seeds from 100.")]
