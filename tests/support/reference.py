"""The bits of docs/reference/format.md in the plainest NumPy, one direction at a time. Back ends must equal it."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from seedswarm.core.arithmetic.noise import Noise
from seedswarm.core.arithmetic.noise.directions import Tensor
from seedswarm.core.arithmetic.noise.philox import (
    GAUSSIAN,
    GAUSSIAN_UNIT,
    KEY_STEPS,
    MULTIPLIERS,
    RANK_ONE,
    ROUNDS,
    WALSH,
    WORD,
    gaussian_table,
)
from seedswarm.core.arithmetic.optimiser import ADAM_EPSILON
from seedswarm.core.arrays import Codes, Floats, Integers, flush


def philox(counters: NDArray[np.uint32], seed: int) -> NDArray[np.uint32]:
    """Encrypt rows of four counter words under the two halves of `seed`."""
    a, b, c, d = counters.astype(np.uint64).T
    key0, key1 = seed & WORD, seed >> 32
    for _ in range(ROUNDS):
        p, q = a * MULTIPLIERS[0], c * MULTIPLIERS[1]
        a, b, c, d = (q >> 32) ^ b ^ key0, q & WORD, (p >> 32) ^ d ^ key1, p & WORD
        key0, key1 = (key0 + KEY_STEPS[0]) & WORD, (key1 + KEY_STEPS[1]) & WORD
    return np.stack([a, b, c, d], axis=1).astype(np.uint32)


def codes(seed: int, use: int, basis: int, index: int, count: int) -> Codes:
    """Generate one 16-bit code for each parameter. Each block of the generator yields eight."""
    counters = np.empty(((count + 7) // 8, 4), np.uint32)
    counters[:, 0] = np.arange(len(counters))
    counters[:, 1:] = index, basis, use
    return philox(counters, seed).astype("<u4").view("<u2").reshape(-1)[:count]


def unit(noise: Noise) -> float:
    """What one integer of a direction is worth."""
    return GAUSSIAN_UNIT if noise == "gaussian" else 1.0


def rank_one_codes(seed: int, basis: int, tensors: Sequence[Tensor]) -> Codes:
    """Each weight's code is its row's xor its column's. Each tensor in turn draws its rows' and then its columns'."""
    drawn, found = codes(seed, RANK_ONE, basis, 0, sum(rows + columns for rows, columns, _ in tensors)), []
    for rows, columns, _ in tensors:
        found.append((drawn[:rows, None] ^ drawn[rows : rows + columns]).ravel())
        drawn = drawn[rows + columns :]
    return np.concatenate(found)


def scales(tensors: Sequence[Tensor]) -> Floats:
    """Each parameter's scale. Without tensors, one scale stands for all."""
    return np.concatenate(
        [np.full(rows * columns, scale) for rows, columns, scale in tensors] or [np.ones(1)]
    )


def direction(
    noise: Noise, seed: int, basis: int, index: int, count: int, tensors: Sequence[Tensor] = ()
) -> Integers:
    if noise in ("walsh", "rank-one"):
        own = (
            codes(seed, WALSH, basis, 0, count) if noise == "walsh" else rank_one_codes(seed, basis, tensors)
        )
        return 1 - 2 * (np.bitwise_count(own & (2 * index + 1)) & 1).astype(np.int64)
    if noise == "gaussian":
        return gaussian_table()[codes(seed, GAUSSIAN, basis, index, count) >> 4].astype(np.int64)
    return (np.arange(count) == (basis + index) % count).astype(np.int64)


def combine(
    noise: Noise,
    seed: int,
    basis: int,
    first: int,
    coefficients: Integers,
    count: int,
    tensors: Sequence[Tensor] = (),
) -> Integers:
    sums = np.zeros(count, np.int64)
    for offset, coefficient in enumerate(coefficients):
        sums += coefficient * direction(noise, seed, basis, first + offset, count, tensors)
    return sums


def candidate(
    x: Floats, noise: Noise, seed: int, basis: int, index: int, length: float, tensors: Sequence[Tensor] = ()
) -> Floats:
    along = (direction(noise, seed, basis, index, len(x), tensors) * unit(noise)).astype(x.dtype)
    return x + (x.dtype.type(length) * scales(tensors).astype(x.dtype)) * along


def descend(
    state: Floats,
    sums: Integers,
    gain: float,
    rate: float,
    keep: float,
    beta1: float,
    beta2: float,
    tensors: Sequence[Tensor] = (),
) -> Floats:
    """One update of the rows (x), (x, m) or (x, m, v): plain SGD, momentum or Adam."""
    real = state.dtype.type
    g = (sums * gain).astype(real)
    moments = []
    push = g
    if len(state) > 1:
        push = flush(real(beta1) * state[1] + real(1 - beta1) * g)
        moments.append(push)
    if len(state) > 2:
        v = flush(real(beta2) * state[2] + real(1 - beta2) * (g * g))
        moments.append(v)
        push = push / (np.sqrt(v) + real(ADAM_EPSILON))
    rates = real(rate) * scales(tensors).astype(real)
    return np.stack([flush(real(keep) * state[0] + rates * push), *moments])


def place(start: Floats, sums: Integers, gain: float, tensors: Sequence[Tensor] = ()) -> Floats:
    """Parameters from the start and the integer sums of all totals."""
    return flush((start.astype(np.float64) + sums * (gain * scales(tensors))).astype(start.dtype))
