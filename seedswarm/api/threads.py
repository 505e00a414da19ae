"""Evaluates a caller's function, in one thread or several."""

from __future__ import annotations

import math
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from seedswarm.api.function import Function
from seedswarm.core.arithmetic.noise.directions import Writer
from seedswarm.core.arithmetic.parameters import Candidates
from seedswarm.core.arrays import Floats, Integers, aligned, blocks
from seedswarm.core.limits import BATCH_BYTES
from seedswarm.core.rounds.evaluator import Evaluator, batch_rows
from seedswarm.core.rounds.round import Round
from seedswarm.storage.candidate_path import CandidatePath

# Threads pass the GIL to each other once a batch, so theirs are no smaller than this, where memory allows.
ROWS_A_TURN = 4


class Caller(Evaluator):
    """Evaluates units on a caller's function. It may keep or modify a candidate, although none is copied."""

    def __init__(
        self, function: Function, candidates: Candidates, pool: ThreadPoolExecutor, workers: int
    ) -> None:
        super().__init__(function, candidates)
        self._function, self._pool, self._workers = function, pool, workers
        self.lowest: tuple[float, CandidatePath] = math.inf, CandidatePath()
        """The lowest loss since the caller last cleared this, and the way from the parent to its candidate."""
        self._rows = batch_rows(candidates.position, function.vectorized)
        if workers > 1:
            self._rows = max(self._rows, min(ROWS_A_TURN, BATCH_BYTES // 2 // candidates.position.nbytes))
        self._buffers = [_CandidateBuffer(candidates.position) for _ in range(workers)]

    def parent(self) -> Floats:
        return self._candidates.current()

    def _losses(self, round: Round, index: int, coordinates: Floats | None, rows: slice) -> Floats:
        results = super()._losses(round, index, coordinates, rows)
        losses = results if results.ndim == 1 else results[:, 0]
        if self._function.failure:
            self.errors = dict.fromkeys(np.flatnonzero(np.isnan(losses)).tolist(), self._function.failure)
        best = int(np.where(np.isfinite(losses), losses, np.inf).argmin())
        if -math.inf < losses[best] < self.lowest[0]:
            path = CandidatePath.to(round, index, coordinates, best, self._candidates.noise)
            self.lowest = float(losses[best]), path
        return results

    def _fill(self, losses: Floats, write: Writer, indices: Integers, lengths: Floats, sample: int) -> None:
        rows = min(self._rows, -(-len(losses) // self._workers))
        parts = [(losses[part], indices[part], lengths[part]) for part in blocks(len(losses), rows)]
        waiting = iter(parts)

        def work(buffer: _CandidateBuffer) -> None:
            try:
                for part, part_indices, part_lengths in waiting:
                    write(batch := buffer.take(len(part)), part_indices, part_lengths)
                    self._function.fill(part, batch, sample, self._candidates.seed)
                    del batch
            finally:
                # After an exception the other threads begin nothing more.
                for _ in waiting:
                    pass

        others = [self._pool.submit(work, buffer) for buffer in self._buffers[1 : len(parts)]]
        work(self._buffers[0])
        for other in others:
            other.result()
        self._function.nfev += len(losses)


class _CandidateBuffer:
    """One thread's memory for candidates. It is used again, and so stays in the cache, unless a view is kept."""

    def __init__(self, position: Floats) -> None:
        self._rows, self._views = np.empty((0, len(position)), position.dtype), 0

    def take(self, count: int) -> Floats:
        if count > len(self._rows) or sys.getrefcount(self._rows.base) > self._views:
            self._rows = aligned((count, self._rows.shape[1]), self._rows.dtype)
            self._views = sys.getrefcount(self._rows.base)
        return self._rows[:count]
