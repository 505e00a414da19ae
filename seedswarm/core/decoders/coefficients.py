"""Turns slopes into small integer coefficients, and packs and unpacks those."""

from __future__ import annotations

import math
import struct
from typing import Literal

import numpy as np

from seedswarm.core.arrays import Floats, Integers
from seedswarm.core.limits import MAX_DIRECTIONS, MAX_STEP_SIZE

Bits = Literal[1, 8, 32]
Shaping = Literal["rank", "clip", "none"]

_HEADER = struct.Struct("<fH")
HEADER_BYTES = _HEADER.size
# `clip` cuts slopes at this many times their median size, about four standard deviations of a normal.
CLIP = 6.0


def shape(slopes: Floats, shaping: Shaping) -> Floats:
    """Rank or clip slopes, to bound what one answer can do. Equal slopes stay equal, and zero stays zero."""
    sizes = np.abs(slopes)
    if shaping == "none" or not sizes.any():
        return slopes
    ordered = np.sort(sizes[sizes > 0])
    if shaping == "clip":
        return np.sign(slopes) * np.minimum(sizes, CLIP * ordered[len(ordered) // 2])
    return np.sign(slopes) * (ordered.searchsorted(sizes, "left") + ordered.searchsorted(sizes, "right")) / 2


def quantise(values: Floats, bits: Bits) -> tuple[Integers, float]:
    """Round values to integers, and return those with what 1 is worth. All zeros give no integers."""
    largest = float(np.abs(values).max())
    if not largest:
        return np.zeros(0, np.int64), 0.0
    if bits == 1:
        # A bit cannot say zero. Alternating signs at least favour neither side.
        negative = np.where(values == 0, np.arange(len(values)) % 2 == 1, values < 0)
        return np.where(negative, -1, 1).astype(np.int64), float(np.abs(values).mean())
    top = (1 << (bits - 1)) - 1
    return np.rint(values / largest * top).astype(np.int64), largest / top


def packed_bytes(count: int, bits: Bits) -> int:
    return HEADER_BYTES + (count * bits + 7) // 8


def length(data: memoryview, bits: Bits) -> int:
    """How many bytes `pack` wrote at the start of `data`."""
    return packed_bytes(int.from_bytes(data[HEADER_BYTES - 2 : HEADER_BYTES], "little"), bits)


def pack(size: float, coefficients: Integers, bits: Bits) -> bytes:
    body = (
        np.packbits(coefficients < 0, bitorder="little")
        if bits == 1
        else coefficients.astype(f"<i{bits // 8}")
    )
    return _HEADER.pack(size, len(coefficients)) + body.tobytes()


def unpack(data: bytes, bits: Bits) -> tuple[float, Integers]:
    size, count = _HEADER.unpack_from(data)
    if not (math.isfinite(size) and 0 <= size <= MAX_STEP_SIZE) or count > MAX_DIRECTIONS:
        raise ValueError(f"a step has size {size} and {count} coefficients")
    if bits == 1:
        signs = np.unpackbits(
            np.frombuffer(data, np.uint8, offset=HEADER_BYTES), count=count, bitorder="little"
        )
        return size, 1 - 2 * signs.astype(np.int64)
    return size, np.frombuffer(data, f"<i{bits // 8}", count, HEADER_BYTES).astype(np.int64)
