"""The tables in which a run's folder keeps evaluations. The chain needs none, so a damaged row is passed over."""

from __future__ import annotations

import json
import sqlite3
import zlib
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from seedswarm.core.limits import BEST_KEPT_ROUNDS, MAX_KEPT_BYTES, MAX_KEPT_FAILURES

if TYPE_CHECKING:
    from seedswarm_coordinator.hub.output import Changes

# Old rounds are deleted each time that the table has grown by this.
_PRUNING_BYTES = 1 << 20


class EvaluationStore:
    """Reads and writes the closed rounds and their failures, the open round's journal and the known points."""

    def __init__(self, db: sqlite3.Connection) -> None:
        self._db = db

    def save(self, changes: Changes) -> None:
        for row in changes.rounds:
            self._add_round(*row)
        if changes.failures:
            self._add_failures(changes.failures)
        if changes.new_journal:
            self._db.execute("DELETE FROM journal")
        for entry in changes.journal:
            self._db.execute("INSERT INTO journal VALUES (NULL, ?)", [_sealed(json.dumps(entry).encode())])
        for point, known in changes.known.items():
            self._db.execute("DELETE FROM known WHERE point = ?", [point])
            if known:
                data = _sealed(json.dumps(known).encode())
                self._db.execute("INSERT INTO known VALUES (?, ?)", (point, data))

    def rounds(self, first: int, last: int) -> Iterator[bytes]:
        """The rounds of these generations, in order."""
        where = "generation BETWEEN ? AND ? ORDER BY generation, number"
        return (data for _, data in self._read("rounds", "number", where, first, last))

    def copy_rounds(self, source: EvaluationStore, last: int) -> None:
        for table, columns in (("rounds", "?, ?, ?, ?, ?"), ("failures", "?, ?, ?, ?, ?, ?")):
            rows = source._db.execute(f"SELECT * FROM {table} WHERE generation <= ?", [last])
            self._db.executemany(f"INSERT INTO {table} VALUES ({columns})", rows)

    def count_failures(self) -> int:
        return self._db.execute("SELECT coalesce(max(count), 0) FROM failures").fetchone()[0]

    def errors(self, latest: int = MAX_KEPT_FAILURES) -> dict[tuple[int, ...], str]:
        """Why the `latest` failed evaluations did, by their generation, round, unit and row."""
        place = "printf('%d %d %d %d', generation, number, unit, row)"
        rows = self._read("failures", place, "count > ? ORDER BY count", self.count_failures() - latest)
        return {tuple(map(int, key.split())): data.decode() for key, data in rows}

    def forget_points(self) -> None:
        self._db.execute("DELETE FROM known")

    def forget_rounds(self, first: int) -> None:
        """Delete the rounds from this generation on, with their failures."""
        for table in ("rounds", "failures"):
            self._db.execute(f"DELETE FROM {table} WHERE generation >= ?", [first])

    def lowest_rounds(self, first: int, last: int) -> Iterator[bytes]:
        """The rounds of these generations that have the lowest losses."""
        where = "generation BETWEEN ? AND ? AND lowest < 9e999 ORDER BY lowest LIMIT ?"
        return (data for _, data in self._read("rounds", "number", where, first, last, BEST_KEPT_ROUNDS))

    def journal(self) -> list[dict[str, Any]]:
        return [json.loads(data) for _, data in self._read("journal", "number", "1 ORDER BY number")]

    def known(self) -> dict[bytes, tuple[float, str]]:
        rows = self._read("known", "point", "1 ORDER BY rowid")
        return {point: tuple(json.loads(data)) for point, data in rows}

    def _add_round(self, generation: int, number: int, lowest: float, data: bytes) -> None:
        db = self._db
        for table in ("rounds", "failures"):
            db.execute(f"DELETE FROM {table} WHERE (generation, number) >= (?, ?)", (generation, number))
        last = db.execute(
            "SELECT CAST(total AS INTEGER) FROM rounds ORDER BY generation DESC, number DESC LIMIT 1"
        ).fetchone()
        before = last[0] or 0 if last else 0
        total = before + len(data)
        db.execute(
            "INSERT INTO rounds VALUES (?, ?, ?, ?, ?)", (generation, number, lowest, total, _sealed(data))
        )
        if total > MAX_KEPT_BYTES and total // _PRUNING_BYTES > before // _PRUNING_BYTES:
            db.execute(
                "DELETE FROM rounds WHERE total < ? "
                "AND rowid NOT IN (SELECT rowid FROM rounds ORDER BY lowest LIMIT ?)",
                (total - MAX_KEPT_BYTES, BEST_KEPT_ROUNDS),
            )

    def _add_failures(self, failures: list[tuple[int, int, int, int, str]]) -> None:
        rows = [(*failure[:4], _sealed(failure[4].encode())) for failure in failures]
        self._db.executemany("INSERT INTO failures VALUES (NULL, ?, ?, ?, ?, ?)", rows)
        self._db.execute("DELETE FROM failures WHERE count <= last_insert_rowid() - ?", [MAX_KEPT_FAILURES])

    def _read(self, table: str, key: str, where: str, *values: int) -> Iterator[tuple[Any, bytes]]:
        query = f"SELECT CAST({key} AS BLOB), CAST(data AS BLOB) FROM {table} WHERE {where}"
        for name, data in self._db.execute(query, values):
            if data and _sealed(data[:-4]) == data:
                yield name, data[:-4]


def _sealed(data: bytes) -> bytes:
    return data + zlib.crc32(data).to_bytes(4, "little")
