"""`rank-one` noise: Walsh directions that are outer products on each tensor, and so need not be written out.

Evaluating many such candidates in one pass is the idea of Sarkar et al., "Evolution strategies at the hyperscale",
2025. Here their sum is also one table look-up a weight, however many there are.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from seedswarm.core.arithmetic.noise import philox
from seedswarm.core.arithmetic.noise.directions import Tensor, Walsh, signs
from seedswarm.core.arrays import Codes, Floats, Integers


class RankOne(Walsh):
    """A weight's code is its row's xor its column's. Each tensor in turn draws its rows' codes, then its columns'."""

    uses_layout = True

    def __init__(self, seed: int, count: int, tensors: Sequence[Tensor] = ()) -> None:
        super().__init__(seed, count)
        rows, columns, self.scales = map(np.array, zip(*tensors, strict=True))
        self.starts = np.cumsum([0, *(rows * columns)], dtype=np.int64)
        """Where each tensor begins among the parameters, and where the last ends."""
        self._row_starts = np.cumsum([0, *(rows + columns)], dtype=np.int64)
        """The same among the drawn codes."""
        self._column_starts = self._row_starts[:-1] + rows
        self._cached: tuple[int, Codes] | None = None

    def codes(self, basis: int, tensor: int) -> tuple[Codes, Codes]:
        """The codes of a tensor's rows, and those of its columns."""
        drawn, rows, columns = self._drawn(basis), self._row_starts, self._column_starts
        return drawn[rows[tensor] : columns[tensor]], drawn[columns[tensor] : rows[tensor + 1]]

    def parts(self, block: slice) -> Iterator[tuple[int, int, int]]:
        """Each tensor that overlaps a block, with the places in it at which the overlap starts and stops."""
        starts = self.starts
        for tensor in np.flatnonzero((starts[:-1] < block.stop) & (starts[1:] > block.start)).tolist():
            start, stop = (
                starts[tensor : tensor + 2].clip(block.start, block.stop) - starts[tensor]
            ).tolist()
            yield tensor, start, stop

    def codes_in(self, basis: int, block: slice) -> Codes:
        found = []
        for tensor, start, stop in self.parts(block):
            rows, columns = self.codes(basis, tensor)
            row, column = divmod(start, len(columns))
            crossed = rows[row : -(-stop // len(columns)), None] ^ columns
            found.append(crossed.ravel()[column : column + stop - start])
        return np.concatenate(found)

    def scales_in(self, block: slice) -> Floats:
        return self.scales.repeat(np.diff(self.starts.clip(block.start, block.stop)))

    def signed(self, codes: Codes, indices: Integers, lengths: Floats) -> Floats:
        """A row for each direction: its length, with the sign that it has at each code."""
        return signs(codes, indices[:, None]) * lengths[:, None]

    def _drawn(self, basis: int) -> Codes:
        """The codes of all rows and columns, cached because all candidates of a generation share them."""
        if (cached := self._cached) is None or cached[0] != basis:
            cached = self._cached = basis, self._draw(basis, int(self._row_starts[-1]))
        return cached[1]

    def _draw(self, basis: int, count: int) -> Codes:
        return philox.codes(self.seed, philox.RANK_ONE, basis, 0, 0, count)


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
        signed = self.directions.signed
        return signed(rows, self.indices, self.lengths * scale), signed(
            columns, self.indices, np.ones_like(self.lengths)
        )
