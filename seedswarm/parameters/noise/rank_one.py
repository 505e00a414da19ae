"""`rank-one` noise: Walsh directions that are outer products on each tensor, and so need not be written out.

Evaluating many such candidates in one pass is the idea of Sarkar et al., "Evolution strategies at the hyperscale",
2025. Here their sum is also one table look-up a weight, however many there are.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from seedswarm.parameters.moves import Move
from seedswarm.parameters.noise import kernels, rank_one_kernels
from seedswarm.parameters.noise.directions import (
    WRITING_PASSES,
    Directions,
    Writer,
    table_size,
    walsh_slopes,
    walsh_sums,
)
from seedswarm.parameters.noise.reference import RANK_ONE, Tensor
from seedswarm.util.arrays import Codes, Floats, Integers


class RankOne(Directions):
    def __init__(self, seed: int, tensors: Sequence[Tensor], thread_count: int | None = None) -> None:
        rows, columns, self.scales = map(np.array, zip(*tensors, strict=True))
        self.starts = np.cumsum([0, *(rows * columns)], dtype=np.int64)
        """Where each tensor begins among the parameters, and where the last ends."""
        first_codes = np.cumsum([0, *(rows + columns)], dtype=np.int64)
        self._plan = self.starts, first_codes, first_codes[:-1] + rows
        self._cached: tuple[int, Codes] | None = None
        super().__init__(seed, int(self.starts[-1]), thread_count)

    def codes(self, basis: int, tensor: int) -> tuple[Codes, Codes]:
        """The codes of a tensor's rows, and those of its columns."""
        drawn, (_, rows, columns) = self._drawn(basis), self._plan
        return drawn[rows[tensor] : columns[tensor]], drawn[columns[tensor] : rows[tensor + 1]]

    def add(self, sums: Integers, basis: int, first: int, coefficients: Integers) -> None:
        self.spread(rank_one_kernels.add)(
            sums, self._plan, self._drawn(basis), walsh_sums(first, coefficients)
        )

    def place(self, x: Floats, origin: Floats, sums: Integers, gain: float) -> None:
        self.spread(rank_one_kernels.place_tensors)(x, origin, sums, self.starts, gain * self.scales)

    def descend(self, state: Floats, moves: Sequence[Move], gains: Sequence[float], rates: Floats) -> None:
        for move, gain, step_rates in zip(moves, gains, rates, strict=True):
            table = np.empty(table_size(move.first + len(move.coefficients)), state.dtype)
            kernels.walsh_table(table, move.first, move.coefficients, gain)
            own_rates = step_rates[None].repeat(len(self.scales), axis=0)
            own_rates[:, 0] *= self.scales.astype(state.dtype)
            entries = rank_one_kernels.entries_of(self._drawn(move.basis), len(table))
            self.spread(rank_one_kernels.descend)(state, self._plan, entries, table, own_rates)

    def writer(self, x: Floats, basis: int) -> Writer:
        write = self.spread(rank_one_kernels.write, WRITING_PASSES)
        return partial(write, x, self._plan, self._drawn(basis), self.scales.astype(x.dtype))

    def project(self, gradient: Floats, basis: int, first: int, width: int) -> Floats:
        buckets = np.zeros(2 * table_size(first + width))
        rank_one_kernels.bucket(buckets, gradient, self._plan, self._drawn(basis), self.scales)
        return walsh_slopes(buckets)[first : first + width]

    def _drawn(self, basis: int) -> Codes:
        """The codes of all rows and columns, cached because all candidates of a generation share them."""
        cached = self._cached
        if cached is None or cached[0] != basis:
            count = int(self._plan[1][-1])
            words = np.empty((count + kernels.TILE) // 4, np.uint64)
            cached = self._cached = (
                basis,
                kernels.fill_codes(words, 0, count, (0, basis, RANK_ONE), self._key),
            )
        return cached[1]


@dataclass(frozen=True)
class Factors:
    """Some candidates, as what each adds to the parent: one outer product on each tensor."""

    directions: RankOne
    basis: int
    indices: Integers
    lengths: Floats

    def __len__(self) -> int:
        return len(self.indices)

    def __getitem__(self, part: slice) -> Factors:
        return replace(self, indices=self.indices[part], lengths=self.lengths[part])

    def of(self, tensor: int) -> tuple[Floats, Floats]:
        """Two matrices, a row for each candidate. Candidate i adds left[i, r] × right[i, c] to the weight (r, c)."""
        rows, columns = self.directions.codes(self.basis, tensor)
        scale = self.lengths.dtype.type(self.directions.scales[tensor])
        return self._signs(rows, self.lengths * scale), self._signs(columns, np.ones_like(self.lengths))

    def _signs(self, codes: Codes, lengths: Floats) -> Floats:
        out = np.empty((len(self), len(codes)), lengths.dtype)
        rank_one_kernels.signs(out, codes, self.indices, lengths)
        return out
