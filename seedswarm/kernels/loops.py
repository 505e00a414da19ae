"""The numba loops. They must give the bits of the core's NumPy, so none may use fast-math.

Each works on one range of parameters without the GIL; `threads.spread` shares the ranges out.
"""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from seedswarm.core.arithmetic.noise.philox import GAUSSIAN, WALSH
from seedswarm.core.arithmetic.optimiser import ADAM_EPSILON
from seedswarm.core.arrays import Codes, Floats, Integers
from seedswarm.core.limits import TINY
from seedswarm.kernels.compiling import inlined, kernel
from seedswarm.kernels.intrinsics import BATCH, BLOCKS, LANES, advance, nudge, philox, prefetch

# Parameters handled at a time: their codes and sums stay in the first-level cache.
TILE = 2048
# This many parameters, with Adam's moments, stay in the second-level cache.
STRETCH = 16 * TILE
# How far ahead to prefetch: enough for memory to answer in time.
AHEAD = 4 * BATCH

SeedWords = tuple[int, int]
"""The two 32-bit halves of a seed."""
Stream = tuple[int, int, int]
"""The generator's counter after its first word: an index, a basis and a use."""
Halves = NDArray[np.uint8]
"""The low bytes of walsh codes in one row, and the high in another, which the first 128 directions never read."""


@kernel
def fill_codes(words: NDArray[np.uint64], start: int, size: int, stream: Stream, key: SeedWords) -> Codes:
    """Generate the codes of `size` parameters from `start`. `words` must have room for whole tiles."""
    for block in range(0, (size + 7) // 8, BLOCKS):
        philox(words, 2 * block, (start // 8 + block, *stream), key)
    return words.view(np.uint16)


@kernel
def hadamard(values: NDArray[Any]) -> None:
    """The Walsh-Hadamard transform, in place. A pass does two levels, and reads at a fixed stride to vectorise."""
    half, quarter = len(values) // 2, len(values) // 4
    source, target = values, np.empty_like(values)
    span = 1
    while span <= half:
        if span <= quarter:
            first, second = target, target[quarter:]
            third, fourth = target[2 * quarter :], target[3 * quarter :]
            for i in range(quarter):
                a, b = source[4 * i] + source[4 * i + 1], source[4 * i] - source[4 * i + 1]
                c, d = source[4 * i + 2] + source[4 * i + 3], source[4 * i + 2] - source[4 * i + 3]
                first[i], second[i], third[i], fourth[i] = a + c, b + d, a - c, b - d
        else:
            low, high = target[:half], target[half:]
            for i in range(half):
                low[i], high[i] = source[2 * i] + source[2 * i + 1], source[2 * i] - source[2 * i + 1]
        source, target = target, source
        span *= 4
    for i in range(len(values)):
        values[i] = source[i]


@kernel
def _look_up(
    out: NDArray[Any],
    table: NDArray[Any],
    places: Codes,
    start: int,
    size: int,
    stream: Stream,
    key: SeedWords,
) -> None:
    """The table's values at the codes of `size` parameters from `start`. `out` must have room for a whole tile.

    `places` is a batch of zeros, or as an earlier call with this table left it.
    """
    shift = 4 if stream[2] == GAUSSIAN else 0
    for at in range(0, size + BATCH, BATCH):
        advance(out, max(0, at - BATCH), table, places, ((start + at) // 8, *stream), key, shift)


@inlined
def update(state: Floats, at: int, g: Floats, size: int, rates: Floats) -> None:
    """Apply `optimiser.update` to `size` columns from `at`. `rates` is (rate, keep, β1, 1 − β1, β2, 1 − β2)."""
    real = state.dtype.type
    zero, tiny, epsilon = real(0), real(TINY), real(ADAM_EPSILON)
    rate, keep, beta1, rest1, beta2, rest2 = rates[0], rates[1], rates[2], rates[3], rates[4], rates[5]
    # Unsigned, so that numba does not look out for negative indices.
    first, columns = np.uint64(at), range(np.uint64(size))
    if len(state) > 2:
        for j in columns:
            value = beta2 * state[2, first + j] + rest2 * (g[j] * g[j])
            state[2, first + j] = zero if value < tiny else value
    if len(state) > 1:
        for j in columns:
            value = beta1 * state[1, first + j] + rest1 * g[j]
            g[j] = state[1, first + j] = zero if abs(value) < tiny else value
    if len(state) > 2:
        for j in columns:
            g[j] = g[j] / (np.sqrt(state[2, first + j]) + epsilon)
    for j in columns:
        value = keep * state[0, first + j] + rate * g[j]
        state[0, first + j] = zero if abs(value) < tiny else value


@kernel
def sum_squares(coefficients: Integers) -> int:
    total = largest = 0
    for i in range(len(coefficients)):
        total += coefficients[i] * coefficients[i]
        largest = max(largest, abs(coefficients[i]))
    return total if largest < 1 << 23 else -1


@kernel
def walsh_table(table: NDArray[Any], first: int, coefficients: Integers, gain: Any) -> None:
    """Fill `table` with `gain` times the sum of directions at each even code.

    The lowest bit is in every mask, so the sum at an odd code is the negative of that at the even one before it.
    """
    sums = np.zeros(len(table), np.int64)
    placed = sums[first:]
    for i in range(len(coefficients)):
        placed[i] = coefficients[i]
    hadamard(sums)
    for i in range(len(sums)):
        table[i] = sums[i] * gain


@kernel
def descend_walsh(
    start: int,
    stop: int,
    state: Floats,
    tables: Floats,
    ends: Integers,
    bases: Integers,
    key: SeedWords,
    rates: Floats,
) -> None:
    """Apply several steps. Each stretch of parameters takes them all while it is in the cache."""
    places, g = np.empty((2, BATCH), np.uint16), np.empty(BATCH, state.dtype)
    for stretch in range(start, stop, STRETCH):
        end = min(stretch + STRETCH, stop)
        for step in range(len(bases)):
            table, step_rates, basis = tables[ends[step] : ends[step + 1]], rates[step], bases[step]
            # The first pass only makes codes, and the last step's places might lie beyond this table.
            places[:] = 0
            for at in range(stretch - BATCH, end, BATCH):
                # Look-ups in a large table hide this stream from the processor's own prefetching.
                for row in range(len(state)):
                    prefetch(state, row * state.shape[1] + at + AHEAD)
                advance(g, 0, table, places, (at // 8 + BLOCKS, 0, basis, WALSH), key, 1)
                # A constant size lets the compiler unroll it.
                if stretch <= at <= end - BATCH:
                    update(state, at, g, BATCH, step_rates)
            rest = (end - stretch) % BATCH
            if rest:
                update(state, end - rest, g, rest, step_rates)


@kernel
def add_walsh(start: int, stop: int, sums: Integers, table: Integers, basis: int, key: SeedWords) -> None:
    places, along = np.zeros(BATCH, np.uint16), np.empty(TILE, np.int64)
    for at in range(start, stop, TILE):
        tile = sums[at : min(at + TILE, stop)]
        _look_up(along, table, places, at, len(tile), (0, basis, WALSH), key)
        for j in range(len(tile)):
            tile[j] += along[j]


@kernel
def add_gaussian(
    start: int,
    stop: int,
    sums: Integers,
    table: NDArray[np.int32],
    coefficients: Integers,
    first: int,
    basis: int,
    key: SeedWords,
) -> None:
    places, along = np.zeros(BATCH, np.uint16), np.empty(TILE, np.int32)
    for at in range(start, stop, TILE):
        tile = sums[at : min(at + TILE, stop)]
        for i in range(len(coefficients)):
            coefficient = coefficients[i]
            if coefficient:
                _look_up(along, table, places, at, len(tile), (first + i, basis, GAUSSIAN), key)
                for j in range(len(tile)):
                    tile[j] += coefficient * along[j]


@kernel
def place(start: int, stop: int, x: Floats, origin: Floats, sums: Integers, gain: float) -> None:
    real = x.dtype.type
    x, origin, sums = x[start:stop], origin[start:stop], sums[start:stop]
    for j in range(len(x)):
        value = real(np.float64(origin[j]) + sums[j] * gain)
        x[j] = real(0) if abs(value) < real(TINY) else value


@kernel
def split(halves: Halves, column: int, codes: Codes) -> None:
    low, high = halves[0, column:], halves[1, column:]
    for j in range(len(codes)):
        low[j], high[j] = codes[j], codes[j] >> 8


@kernel
def fill_halves(start: int, stop: int, halves: Halves, basis: int, key: SeedWords) -> None:
    words = np.empty(TILE // 4, np.uint64)
    for at in range(start, stop, TILE):
        size = min(TILE, stop - at)
        split(halves, at, fill_codes(words, at, size, (0, basis, WALSH), key)[:size])


@kernel
def write_signs(
    out: Floats, at: int, x: Floats, halves: Halves, column: int, indices: Integers, lengths: Floats
) -> None:
    """Write `x` ± length into each row of `out`, with the signs of that row's walsh direction.

    `x` holds the parameters from `at`, whose codes begin at `column`. All must be contiguous.
    """
    for row in range(len(out)):
        target, length, mask = out[row, at:], lengths[row], 2 * indices[row] + 1
        # Where the mask hides the high bytes, any will do in their place.
        low, high = halves[0, column:], halves[min(mask >> 8, 1), column:]
        whole = len(x) - len(x) % LANES
        for j in range(0, whole, LANES):
            nudge(target, x, low, high, j, mask, length)
        for j in range(whole, len(x)):
            bits = (low[j] & mask) ^ (high[j] & mask >> 8)
            for shift in (4, 2, 1):
                bits ^= bits >> shift
            target[j] = x[j] + (-length if bits & 1 else length)


@kernel
def write_walsh(
    start: int,
    stop: int,
    x: Floats,
    kept: Halves,
    basis: int,
    key: SeedWords,
    out: Floats,
    indices: Integers,
    lengths: Floats,
) -> None:
    """Write a candidate into each row of `out`. If `kept` is empty, the codes are generated here."""
    if len(kept):
        # Backwards: an objective reads forwards, so each then begins with what the other left in the cache.
        for end in range(stop, start, -STRETCH // 2):
            at = max(start, end - STRETCH // 2)
            write_signs(out, at, x[at:end], kept, at, indices, lengths)
        return
    words, halves = np.empty(TILE // 4, np.uint64), np.empty((2, TILE), np.uint8)
    for at in range(start, stop, TILE):
        split(halves, 0, fill_codes(words, at, TILE, (0, basis, WALSH), key))
        write_signs(out, at, x[at : min(at + TILE, stop)], halves, 0, indices, lengths)


@kernel
def write_gaussian(
    x: Floats, table: Floats, basis: int, key: SeedWords, out: Floats, indices: Integers, lengths: Floats
) -> None:
    places, along = np.zeros(BATCH, np.uint16), np.empty(TILE, x.dtype)
    for at in range(0, len(x), TILE):
        tile = x[at : at + TILE]
        for row in range(len(out)):
            if row == 0 or indices[row] != indices[row - 1]:
                _look_up(along, table, places, at, len(tile), (indices[row], basis, GAUSSIAN), key)
            target, length = out[row, at : at + TILE], lengths[row]
            for j in range(len(tile)):
                target[j] = tile[j] + length * along[j]


@kernel
def bucket(buckets: Floats, gradient: Floats, basis: int, key: SeedWords) -> None:
    """Add each entry of `gradient` to the bucket of its code: the transpose of the table look-up."""
    words, mask = np.empty(TILE // 4, np.uint64), np.uint32(len(buckets) - 1)
    for at in range(0, len(gradient), TILE):
        tile = gradient[at : at + TILE]
        codes = fill_codes(words, at, len(tile), (0, basis, WALSH), key)
        for j in range(len(tile)):
            buckets[np.uint32(codes[j]) & mask] += tile[j]


@kernel
def project_gaussian(
    out: Floats, gradient: Floats, table: Floats, first: int, basis: int, key: SeedWords
) -> None:
    places, along = np.zeros(BATCH, np.uint16), np.empty(TILE, gradient.dtype)
    for at in range(0, len(gradient), TILE):
        tile = gradient[at : at + TILE]
        for i in range(len(out)):
            _look_up(along, table, places, at, len(tile), (first + i, basis, GAUSSIAN), key)
            total = 0.0
            for j in range(len(tile)):
                total += tile[j] * along[j]
            out[i] += total
