"""Time one step of many directions: `walsh` against a sum from a shared noise table, on one core.

The table is the method of Salimans et al., 2017: a direction is a slice of one long array of normal noise.
Its sum is compiled, visits the slices in order so that overlaps stay in cache, and takes its best tile size.
"""

from __future__ import annotations

import argparse
import platform
import time
from collections.abc import Callable

import numba
import numpy as np

from seedswarm.arrays import Floats, Integers
from seedswarm.moves import Move, Walk
from seedswarm.parameters import Parameters
from seedswarm.space import Space

TILES = (1 << 12, 1 << 16, 1 << 20)
RATE = 0.01


@numba.njit(fastmath=True)  # type: ignore[untyped-decorator]
def add_slices(x: Floats, table: Floats, offsets: Integers, weights: Floats, tile: int) -> None:
    """Four slices a pass, so that reading the table is all that takes time."""
    for at in range(0, len(x), tile):
        part, rest = x[at : at + tile], table[at:]
        for i in range(0, len(offsets), 4):
            a, b, c, d = [rest[offset:] for offset in offsets[i : i + 4]]
            p, q, r, s = weights[i : i + 4]
            for j in range(len(part)):
                part[j] += p * a[j] + q * b[j] + r * c[j] + s * d[j]


def fastest(work: Callable[[], None], repeats: int) -> float:
    """Seconds, after one call that compiles and warms."""
    work()
    seconds = []
    for _ in range(repeats):
        start = time.perf_counter()
        work()
        seconds.append(time.perf_counter() - start)
    return min(seconds)


def time_walsh(count: int, coefficients: Integers) -> float:
    parameters = Parameters(Space(np.zeros(count, np.float32)), Walk("walsh"), seed=1)
    parameters.directions.threads = 1
    moves = (Move(basis, 0, coefficients, RATE) for basis in range(1000))
    return fastest(lambda: parameters.apply(next(moves)), 500)


def time_table(count: int, coefficients: Integers, table: Floats, tile: int) -> float:
    rng, x = np.random.default_rng(1), np.zeros(count, np.float32)
    weights = (RATE * coefficients / np.linalg.norm(coefficients)).astype(np.float32)
    weights = np.pad(weights, (0, -len(weights) % 4))

    def step() -> None:
        add_slices(x, table, np.sort(rng.integers(len(table) - count, size=len(weights))), weights, tile)

    return fastest(step, 3)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--parameters", type=int, default=1_000_000)
    parser.add_argument("--directions", type=int, default=1024)
    parser.add_argument("--table", type=int, default=250_000_000, help="float32 values in the noise table")
    options = parser.parse_args()
    count, rng = options.parameters, np.random.default_rng(0)
    coefficients = rng.integers(-127, 128, options.directions)
    table = rng.standard_normal(options.table, np.float32)
    tables = {f"table, tiles of {tile:,}": time_table(count, coefficients, table, tile) for tile in TILES}
    walsh = time_walsh(count, coefficients)
    print(f"{options.directions:,} directions, {count:,} float32 parameters, one {platform.machine()} core")
    for name, seconds in (tables | {"walsh": walsh}).items():
        print(f"{name:28}{seconds * 1e3:10.2f} ms{seconds / count * 1e9:10.2f} ns a parameter")
    print(f"walsh is {min(tables.values()) / walsh:.0f}× faster than a table of {len(table):,} values")


if __name__ == "__main__":
    main()
