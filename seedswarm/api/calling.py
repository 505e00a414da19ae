"""Evaluates a caller's function, in one thread or several."""

from __future__ import annotations

from concurrent.futures import ThreadPoolExecutor

import numpy as np

from seedswarm.api.function import Function
from seedswarm.arrays import Floats, Integers
from seedswarm.evaluation import Evaluator, batch_rows
from seedswarm.parameters import Candidates


class Caller(Evaluator):
    """Candidates are written to fresh memory, so the function may keep them and nothing is copied."""

    def __init__(
        self, function: Function, candidates: Candidates, pool: ThreadPoolExecutor, workers: int
    ) -> None:
        super().__init__(function, candidates)
        self._function, self._pool, self._workers = function, pool, workers
        self._rows = batch_rows(candidates.position, function.vectorized)

    def _fill(self, losses: Floats, basis: int, indices: Integers, lengths: Floats, sample: int) -> None:
        position, rows = self._candidates.position, min(self._rows, -(-len(losses) // self._workers))
        waiting = iter(range(0, len(losses), rows))

        def work() -> None:
            try:
                for start in waiting:
                    part = slice(start, start + rows)
                    batch = np.empty((len(losses[part]), len(position)), position.dtype)
                    self._candidates.write(batch, basis, indices[part], lengths[part])
                    losses[part] = self._function.losses(batch, sample)
                    # Freed first, the same memory comes back while it is still in the cache.
                    del batch
            finally:
                # After an exception the other threads begin nothing more.
                for _ in waiting:
                    pass

        others = [self._pool.submit(work) for _ in range(min(self._workers, -(-len(losses) // rows)) - 1)]
        work()
        for other in others:
            other.result()
        self._function.nfev += len(losses)
