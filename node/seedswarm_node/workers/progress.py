"""How far a node's workers have come with a lease. Slow results are also kept in a file, in case the node is ended."""

from __future__ import annotations

import asyncio
import hashlib
import json
from collections import deque
from contextlib import suppress
from pathlib import Path

import numpy as np

from seedswarm.search.pieces import Piece
from seedswarm.search.rounds import Round, Work
from seedswarm.util.arrays import Floats


class LeaseProgress:
    """The lease that a pool is evaluating: the pieces that still wait, and the results so far."""

    def __init__(self, number: int, round: Round, units: list[int], pieces: list[Piece], head: bytes) -> None:
        self.number, self.round, self.units = number, round, units
        self.waiting = deque(pieces)
        """The pieces that no worker has taken."""
        self._loop = asyncio.get_running_loop()
        self.done: asyncio.Future[Work] = self._loop.create_future()
        self._head, self._began, self._left = head, self._loop.time(), len(pieces)
        self._results: dict[int, Floats] = {unit: np.empty(round.results(unit)) for unit in units}
        self._crashed: set[int] = set()
        self._error = ""

    def record(self, piece: Piece, results: Floats | None, error: str) -> None:
        """Take a piece's results. None says that its worker crashed, which fails the whole unit."""
        if results is None:
            self._crashed.add(piece.unit)
        else:
            self._results[piece.unit][piece.start : piece.stop] = results
        self._error, self._left = self._error or error, self._left - 1
        if not self._left:
            for unit in self._crashed:
                self._results[unit][:] = np.inf
            losses = [self._results[unit] for unit in self.units]
            self.done.set_result(
                Work.of(self.round, self.units, losses, self._loop.time() - self._began, self._error)
            )

    def store(self, path: Path, piece: Piece, results: Floats, error: str) -> None:
        """Add results to the file. It only spares evaluations, so the node works on if it cannot."""
        with suppress(OSError), path.open("a", encoding="ascii") as file:
            file.write(json.dumps([self._name, piece.unit, piece.start, results.tolist(), error]) + "\n")

    def recall(self, path: Path) -> None:
        """Take what the file holds of this round, as far as it can be read."""
        known: dict[tuple[int, int], tuple[float, str]] = {}
        with suppress(OSError, ValueError, TypeError), path.open(encoding="ascii") as file:
            for name, unit, start, results, error in map(json.loads, file):
                if name == self._name:
                    known |= {
                        (unit, row): (float(each), str(error)) for row, each in enumerate(results, start)
                    }
        for piece in list(self.waiting) if known else ():
            rows = [(piece.unit, row) for row in range(piece.start, piece.stop)]
            if all(row in known for row in rows):
                self.waiting.remove(piece)
                self.record(piece, np.array([known[row][0] for row in rows]), known[rows[0]][1])

    @property
    def _name(self) -> str:
        return hashlib.sha256(self._head + self.round.pack()).hexdigest()[:32]
