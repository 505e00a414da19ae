"""Steps, candidates and replay, each beside what it should be compared with. Times are the least of many."""

from __future__ import annotations

import multiprocessing
import os
import time
import tracemalloc
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from itertools import count as counting
from statistics import median
from unittest import mock

import numba
import numpy as np

from seedswarm.core.arithmetic.moves import Move, Optimizer, Walk
from seedswarm.core.arithmetic.noise.directions import Walsh
from seedswarm.core.arithmetic.parameters import Parameters
from seedswarm.core.arithmetic.space import Space
from seedswarm.core.arrays import Floats, Integers
from seedswarm.core.chain.genesis import Description, Genesis, Proposal
from seedswarm.core.decoders.coefficients import pack
from seedswarm.search import strategies
from seedswarm.storage.seeds_file import SeedsFile

MILLION, RATE = 1_000_000, 0.01
# The table of Salimans et al., 2017, takes a gigabyte.
TABLE_VALUES, TILES = 250 * MILLION, (1 << 12, 1 << 16, 1 << 20)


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


def fastest(*works: Callable[[], object], repeats: int) -> list[float]:
    """Seconds. They take turns, so that a slow spell of the machine spares none of them."""
    best = [np.inf] * len(works)
    for _ in range(repeats):
        for place, work in enumerate(works):
            work()
            start = time.perf_counter()
            work()
            best[place] = min(best[place], time.perf_counter() - start)
    return best


def coefficients(directions: int) -> Integers:
    return np.random.default_rng(0).integers(-127, 128, directions)


def stepper(directions: int) -> Callable[[], None]:
    parameters, values, bases = parameters_of(MILLION), coefficients(directions), counting()
    parameters.directions.threads = 1
    return lambda: parameters.apply(Move(next(bases), 0, values, RATE))


def portable() -> None:
    """A step of 1,024 directions on a million float32 parameters, in NumPy and by the kernels."""

    def work(optimizer: Optimizer, threads: int | None) -> Callable[[], None]:
        rule, values, bases = Walk("walsh", optimizer, 0.9, 0.999), coefficients(1024), counting()
        parameters = Parameters(Space(np.zeros(MILLION, np.float32)), rule, seed=1)
        if threads:
            parameters.directions.threads = threads
        else:
            parameters.directions = Walsh(1, MILLION)
        return lambda: parameters.apply(Move(next(bases), 0, values, RATE))

    for optimizer in ("sgd", "adam"):
        plain, one, two = fastest(*(work(optimizer, threads) for threads in (None, 1, 2)), repeats=200)
        ratios = f"{plain / one:.1f}× the kernel on one core, {plain / two:.1f}× on two"
        print(f"{optimizer:5}NumPy takes {plain * 1e3:.2f} ms: {ratios}")


def parameters_of(count: int) -> Parameters:
    return Parameters(Space(np.zeros(count, np.float32)), Walk("walsh"), seed=1)


def table_seconds() -> float:
    """A direction is a slice of one array. The sum is compiled, keeps overlaps in cache, and takes its best tile."""
    rng, x = np.random.default_rng(1), np.zeros(MILLION, np.float32)
    table, weights = rng.random(TABLE_VALUES, np.float32), (RATE * coefficients(1024)).astype(np.float32)

    def work(tile: int) -> Callable[[], None]:
        return lambda: add_slices(
            x, table, np.sort(rng.integers(len(table) - len(x), size=1024)), weights, tile
        )

    return min(fastest(*map(work, TILES), repeats=2))


def step() -> None:
    """A step with SGD on a million float32 parameters, on one core."""
    x, y = np.zeros((2, MILLION), np.float32) + 1
    add, few, usual, many = fastest(
        lambda: np.add(x, y, out=x), *map(stepper, (16, 1024, 16_384)), repeats=200
    )
    table = table_seconds()
    print(f"1,024 directions {usual * 1e3:7.2f} ms")
    print(f"a noise table    {table * 1e3:7.2f} ms: the step is {table / usual:.0f}× faster")
    print(f"a streaming add  {add * 1e3:7.2f} ms: the step takes {usual / add:.1f}× that")
    print(f"16,384 directions take {many / few:.2f}× what 16 do")


def candidate() -> None:
    """Writing one float32 candidate. `torch.randn` and the add write into memory that they already have."""
    import torch

    for count, repeats in ((MILLION, 50), (100 * MILLION, 2)):
        parameters, out, bases = parameters_of(count), np.ones((1, count), np.float32), counting(1)
        x, noise = torch.from_numpy(parameters.position), torch.from_numpy(out[0])

        def write(basis: int, parameters: Parameters = parameters, out: Floats = out) -> None:
            parameters.write(out, basis, np.array([5]), np.array([RATE]))

        def draw(x: torch.Tensor = x, noise: torch.Tensor = noise) -> None:
            torch.add(x, torch.randn(len(x), out=noise), alpha=RATE, out=noise)

        (theirs,) = fastest(draw, repeats=repeats)
        # torch's threads spin for a while.
        time.sleep(0.3)
        usual, first = fastest(lambda: write(0), lambda bases=bases: write(next(bases)), repeats=2 * repeats)
        print(
            f"{count:>11,}: {usual * 1e3:.2f} ms against {theirs * 1e3:.1f}, {theirs / usual:.1f}× faster; "
            f"the first of a generation {theirs / first:.1f}×"
        )


def replayer(count: int, generations: int, threads: int) -> Callable[[], object]:
    """A `gradient` model with the default settings: Adam, and 32 directions."""
    space = Space(np.zeros(count, np.float32))
    description = Description(count=count, dtype="float32", digests=space.digests())
    settings = strategies.read({"use": "gradient"}).resolved(description).model_dump()
    genesis = Genesis.create(Proposal(name="replay", seed=1, use="sphere", keys={}), description, settings)
    model = SeedsFile.of_steps(genesis, [pack(RATE, coefficients(32), 8)] * generations, bytes(32))

    def work() -> object:
        with mock.patch.dict(os.environ, NUMBA_NUM_THREADS=str(threads)):
            return model.parameters(space)

    return work


def replay_seconds(repeats: int) -> float:
    work = replayer(200_000, 1000, 1)
    # The median, since in the quickest the other process had not begun.
    return median(fastest(work, repeats=1)[0] for _ in range(repeats))


def replay() -> None:
    """Replaying 1,000 generations on 200,000 parameters, and ten times as many of each."""
    alone, usual = replayer(200_000, 1000, 1), replayer(200_000, 1000, 2)
    one, two = fastest(alone, usual, repeats=8)
    with ProcessPoolExecutor(2, multiprocessing.get_context("spawn")) as pool:
        apart = max(pool.map(replay_seconds, (8, 8)))
    # Ten in a row, since a short time finds a quiet spell of the machine more easily than a long one.
    long, large = replayer(200_000, 10_000, 2), replayer(2 * MILLION, 1000, 2)
    ten, longer, larger = fastest(lambda: [usual() for _ in range(10)], long, large, repeats=3)
    print(f"{two:.2f} s on two cores, {one / two:.2f}× faster than on one")
    print(f"two processes that share nothing replay {2 * one / apart:.2f}× as much as one")
    print(f"ten times the generations take {10 * longer / ten:.1f}× as long")
    print(f"ten times the parameters take {10 * larger / ten:.1f}× as long")
    for generations, work in ((1000, usual), (10_000, long)):
        tracemalloc.start()
        work()
        print(f"{generations:,} generations: {tracemalloc.get_traced_memory()[1] / 1e6:.2f} MB at the peak")
        tracemalloc.stop()
