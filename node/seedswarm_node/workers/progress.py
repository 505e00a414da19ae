"""How far a node's workers have come with a lease. Slow results are also kept in a file, in case the node is ended."""

from __future__ import annotations

import asyncio
import hashlib
import json
from collections import deque
from contextlib import suppress
from pathlib import Path

import numpy as np

from seedswarm.core.arrays import Floats
from seedswarm.core.rounds.pieces import Piece
from seedswarm.core.rounds.round import Errors, Round, Work


class LeaseProgress:
    """The lease that a pool is evaluating: the pieces that still wait, and the results so far."""

    def __init__(self, number: int, round: Round, units: list[int], pieces: list[Piece], head: bytes) -> None:
        self.number, self.round, self.units = number, round, units
        self.waiting = deque(pieces)
        """The pieces that no worker has taken."""
        self._loop = asyncio.get_running_loop()
        self.done: asyncio.Future[Work] = self._loop.create_future()
        self._head, self._began, self._left = head, self._loop.time(), len(pieces)
        self._results: dict[int, Floats] = {unit: np.empty(round.shape(unit)) for unit in units}
        self._crashes: dict[int, str] = {}
        self._errors: dict[int, dict[int, str]] = {unit: {} for unit in units}

    def record(self, piece: Piece, results: Floats, errors: Errors) -> None:
        """Take a piece's results. The rows of its `errors` count from its start."""
        self._results[piece.unit][piece.start : piece.stop] = results
        self._errors[piece.unit] |= {piece.start + row: text for row, text in errors.items()}
        self._count_piece()

    def crashed(self, piece: Piece, error: str) -> None:
        """Take the news that a piece's worker has crashed, which fails the whole unit."""
        self._crashes[piece.unit] = error
        self._count_piece()

    def _count_piece(self) -> None:
        self._left -= 1
        if self._left:
            return
        for unit, error in self._crashes.items():
            self._results[unit][:] = np.inf
            self._errors[unit] = dict.fromkeys(range(self.round.cost(unit)), error)
        losses = [self._results[unit] for unit in self.units]
        errors = [self._errors[unit] for unit in self.units]
        self.done.set_result(Work.of(self.round, self.units, losses, self._loop.time() - self._began, errors))

    def store(self, path: Path, piece: Piece, results: Floats, errors: Errors) -> None:
        """Add results to the file. It only spares evaluations, so the node works on if it cannot."""
        rows = [(result, errors.get(row, "")) for row, result in enumerate(results.tolist())]
        with suppress(OSError), path.open("a", encoding="ascii") as file:
            file.write(json.dumps([self._name, piece.unit, piece.start, rows]) + "\n")

    def recall(self, path: Path) -> None:
        """Take what the file holds of this round, as far as it can be read."""
        known: dict[tuple[int, int], tuple[Floats, str]] = {}
        with suppress(OSError, ValueError, TypeError), path.open(encoding="ascii") as file:
            for name, unit, start, rows in map(json.loads, file):
                if name == self._name:
                    for row, (result, error) in enumerate(rows, start):
                        known[unit, row] = (
                            np.array(result, float).reshape(self.round.shape(unit)[1:]),
                            str(error),
                        )
        for piece in list(self.waiting) if known else ():
            places = [(piece.unit, row) for row in range(piece.start, piece.stop)]
            if all(place in known for place in places):
                self.waiting.remove(piece)
                results, errors = zip(*(known[place] for place in places), strict=True)
                self.record(piece, np.array(results), {row: text for row, text in enumerate(errors) if text})

    @property
    def _name(self) -> str:
        return hashlib.sha256(self._head + self.round.pack()).hexdigest()[:32]
