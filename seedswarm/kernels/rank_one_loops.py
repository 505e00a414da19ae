"""The numba loops of `rank-one` noise, in which a weight's code is its row's xor its column's."""

from __future__ import annotations

import numpy as np

from seedswarm.core.arrays import Codes, Floats, Integers
from seedswarm.kernels.compiling import kernel
from seedswarm.kernels.intrinsics import BATCH, SIGN_BIT, fetch, prefetch
from seedswarm.kernels.loops import AHEAD, TILE, place, split, update, write_signs

Plan = tuple[Integers, Integers, Integers]
"""For each tensor, the index of its first weight, of its first row's code and of its first column's code.

The first two go on to where a further tensor would begin.
"""


@kernel
def _cross(out: Codes, plan: Plan, drawn: Codes, at: int, stop: int) -> tuple[int, int]:
    """Write the codes of up to a tile of weights from `at`, all of one tensor. Returns how many, and which tensor."""
    starts, rows, columns = plan
    tensor, after = 0, len(columns)
    while after - tensor > 1:
        middle = (tensor + after) // 2
        tensor, after = (middle, after) if starts[middle] <= at else (tensor, middle)
    size, width = min(TILE, min(stop, starts[tensor + 1]) - at), rows[tensor + 1] - columns[tensor]
    row, column = divmod(at - starts[tensor], width)
    done = 0
    while done < size:
        run, code = min(width - column, size - done), drawn[rows[tensor] + row]
        # Unsigned, so that numba does not look out for negative indices.
        source, target = np.uint64(columns[tensor] + column), np.uint64(done)
        for j in range(np.uint64(run)):
            out[target + j] = drawn[source + j] ^ code
        done, row, column = done + run, row + 1, 0
    return size, tensor


@kernel
def entries_of(drawn: Codes, table_size: int) -> Codes:
    """Turn codes into entries for `fetch` in a `walsh_table`. The xor of two entries is the entry of the xor."""
    entries = np.empty_like(drawn)
    for j in range(len(drawn)):
        entries[j] = (drawn[j] >> 1) & (table_size - 1) | (drawn[j] & 1) << SIGN_BIT
    return entries


@kernel
def descend(
    start: int, stop: int, state: Floats, plan: Plan, entries: Codes, table: Floats, rates: Floats
) -> None:
    """Apply one step. `table` is a `walsh_table`, and `rates` has a row for each tensor."""
    crossed, g = np.zeros(TILE, np.uint16), np.empty(BATCH, state.dtype)
    while start < stop:
        size, tensor = _cross(crossed, plan, entries, start, stop)
        own = rates[tensor]
        for at in range(0, size, BATCH):
            for row in range(len(state)):
                prefetch(state, row * state.shape[1] + start + at + AHEAD)
            fetch(g, table, crossed, at)
            # A constant size lets the compiler unroll it.
            if at + BATCH <= size:
                update(state, start + at, g, BATCH, own)
        rest = size % BATCH
        if rest:
            update(state, start + size - rest, g, rest, own)
        start += size


@kernel
def add(start: int, stop: int, sums: Integers, plan: Plan, drawn: Codes, table: Integers) -> None:
    codes, mask = np.empty(TILE, np.uint16), np.uint32(len(table) - 1)
    while start < stop:
        size, _ = _cross(codes, plan, drawn, start, stop)
        tile = sums[start : start + size]
        for j in range(size):
            tile[j] += table[np.uint32(codes[j]) & mask]
        start += size


@kernel
def place_tensors(
    start: int, stop: int, x: Floats, origin: Floats, sums: Integers, starts: Integers, gains: Floats
) -> None:
    for tensor in range(len(gains)):
        place(max(start, starts[tensor]), min(stop, starts[tensor + 1]), x, origin, sums, gains[tensor])


@kernel
def write(
    start: int,
    stop: int,
    x: Floats,
    plan: Plan,
    drawn: Codes,
    scales: Floats,
    out: Floats,
    indices: Integers,
    lengths: Floats,
) -> None:
    """Write a candidate into each row of `out`."""
    codes, halves = np.empty(TILE, np.uint16), np.empty((2, TILE), np.uint8)
    scaled = np.empty_like(lengths)
    while start < stop:
        size, tensor = _cross(codes, plan, drawn, start, stop)
        split(halves, 0, codes[:size])
        for row in range(len(lengths)):
            scaled[row] = lengths[row] * scales[tensor]
        write_signs(out, start, x[start : start + size], halves, 0, indices, scaled)
        start += size


@kernel
def bucket(buckets: Floats, gradient: Floats, plan: Plan, drawn: Codes, scales: Floats) -> None:
    """Add each entry of `gradient`, times its tensor's scale, to the bucket of its code."""
    codes, mask, start = np.empty(TILE, np.uint16), np.uint32(len(buckets) - 1), 0
    while start < len(gradient):
        size, tensor = _cross(codes, plan, drawn, start, len(gradient))
        for j in range(size):
            buckets[np.uint32(codes[j]) & mask] += gradient[start + j] * scales[tensor]
        start += size


@kernel
def signs(out: Floats, codes: Codes, indices: Integers, lengths: Floats) -> None:
    """Fill each row of `out` with ± its length, by the signs that its direction gives these codes."""
    for row in range(len(out)):
        mask, length, target = np.uint16(2 * indices[row] + 1), lengths[row], out[row]
        for j in range(len(codes)):
            bits = np.uint16(codes[j] & mask)
            for shift in (8, 4, 2, 1):
                bits = np.uint16(bits ^ (bits >> shift))
            target[j] = -length if bits & 1 else length
