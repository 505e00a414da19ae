"""A signed copy of the chain in SQLite, as both a run's folder and a node's keep it."""

from __future__ import annotations

import json
import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from seedswarm.core.chain.records import Checkpoint, Entry, Record
from seedswarm.core.errors import ProtocolError, UserError, printable
from seedswarm.upgrade.database import upgraded_database
from seedswarm.util import disks
from seedswarm.util.shortages import is_shortage

if TYPE_CHECKING:
    from seedswarm.core.chain.amendments import Amendment
    from seedswarm.core.chain.genesis import Genesis

FILE = "chain.db"
VERSION = 3
_APPLICATION = int.from_bytes(b"SEED", "big")

_TABLES = """
CREATE TABLE notes (name TEXT PRIMARY KEY, value TEXT NOT NULL);
CREATE TABLE records (
    generation INTEGER PRIMARY KEY, step BLOB NOT NULL, loss REAL NOT NULL, gap REAL NOT NULL,
    evaluations INTEGER NOT NULL, head BLOB NOT NULL, signature BLOB NOT NULL
);
-- Totals and curves read this, and not the steps, which may be long.
CREATE INDEX curve ON records (generation, loss, evaluations);
CREATE INDEX amendments ON records (generation) WHERE gap = -1;
CREATE TABLE checkpoint (generation INTEGER, head BLOB, totals BLOB, signature BLOB);
CREATE TABLE digests (generation INTEGER PRIMARY KEY, digest TEXT NOT NULL);
-- These stay empty in the folder of a node that is no relay.
CREATE TABLE members (key TEXT PRIMARY KEY, online INTEGER NOT NULL, fields TEXT NOT NULL);
CREATE TABLE invites (
    hash BLOB PRIMARY KEY, name TEXT NOT NULL UNIQUE, anchor INTEGER NOT NULL, uses INTEGER NOT NULL,
    expires REAL NOT NULL, revoked INTEGER NOT NULL
);
CREATE TABLE orders (number INTEGER PRIMARY KEY, action TEXT NOT NULL, key TEXT NOT NULL);
CREATE TABLE events (number INTEGER PRIMARY KEY, time REAL NOT NULL, text TEXT NOT NULL);
-- And these, in every node's. A moment is the run's age at a commit, and the nodes then online.
CREATE TABLE moments (generation INTEGER PRIMARY KEY, seconds REAL NOT NULL, nodes INTEGER NOT NULL);
CREATE TABLE reports (generation INTEGER PRIMARY KEY, figures TEXT NOT NULL);
-- Evaluations, of which each `data` ends in its CRC-32. `total` counts the bytes of all rounds so far.
CREATE TABLE rounds (
    generation INTEGER, number INTEGER, lowest REAL, total INTEGER, data BLOB, PRIMARY KEY (generation, number)
);
CREATE TABLE journal (number INTEGER PRIMARY KEY, data BLOB);
CREATE TABLE known (point BLOB PRIMARY KEY, data BLOB);
-- Only the latest rows are kept, so `count` says how many evaluations have failed up to this one.
CREATE TABLE failures (
    count INTEGER PRIMARY KEY, generation INTEGER, number INTEGER, unit INTEGER, row INTEGER, data BLOB
);
CREATE INDEX failures_by_round ON failures (generation, number);
"""


class Store:
    """The SQLite database of a run or a node: the chain, its digests, and notes.

    Notes are named JSON values: `role`, `run` (the public key), `lineage`, `genesis`, `local` and a role's own.
    """

    synchronous = "NORMAL"

    def __init__(self, path: Path | str, create: bool = True) -> None:
        self._path = path
        self.db = sqlite3.connect(path, isolation_level=None, timeout=30, check_same_thread=False)
        try:
            application, version = (self._pragma(name) for name in ("application_id", "user_version"))
            if application != _APPLICATION and self._pragma("schema_version"):
                raise UserError(f"{path} is not a seedswarm database")
            if version > VERSION:
                raise UserError(
                    f"{path} has format {version}, and this seedswarm reads up to {VERSION}; upgrade it"
                )
            self.is_new = not self._pragma("schema_version")
            """Whether the file was missing or empty."""
            if self.is_new and not create:
                raise UserError(f"{path} is empty; `seedswarm restore` rebuilds a run's, and `join` a node's")
            # Without this, macOS leaves a commit in the disk's cache.
            self.db.execute("PRAGMA fullfsync = ON")
            if create and isinstance(path, Path):
                self._choose_journal()
            if self.is_new:
                marks = f"PRAGMA application_id = {_APPLICATION}; PRAGMA user_version = {VERSION}"
                self.db.executescript(f"BEGIN; {_TABLES} {marks}; COMMIT")
            elif version < VERSION:
                self.db = upgraded_database(self.db, Path(path), _TABLES, VERSION, holds_lock=create)
            # Only a write-ahead log survives a power cut with less.
            logged = self.db.execute("PRAGMA journal_mode").fetchone()[0] == "wal"
            self.db.execute(f"PRAGMA synchronous = {self.synchronous if logged else 'EXTRA'}")
        except BaseException as error:
            self.db.close()
            if isinstance(error, sqlite3.Error | UnicodeDecodeError):
                raise UserError(f"cannot open {path}: {error}") from None
            raise

    @classmethod
    def existing(cls, folder: Path) -> Self:
        if not (folder / FILE).is_file():
            raise UserError(f"{folder} holds no run; give the folder that `serve --dir` or `join --dir` used")
        return cls(folder / FILE, create=False)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.db.close()

    def _choose_journal(self) -> None:
        """Use a write-ahead log, except on a network folder or in a tab, where its shared memory does not work."""
        mode = "WAL" if disks.can_share_memory(Path(self._path)) else "DELETE"
        # Refused while another process has the file open, which then stays as it is.
        with suppress(sqlite3.OperationalError):
            self.db.execute(f"PRAGMA journal_mode = {mode}")

    def _pragma(self, name: str) -> int:
        return int(self.db.execute(f"PRAGMA {name}").fetchone()[0])

    @contextmanager
    def transaction(self, write: bool = True) -> Iterator[None]:
        """Run the block as one transaction. Without `write`, it only reads one consistent view of a live run."""
        with self.db:
            self.db.execute("BEGIN IMMEDIATE" if write else "BEGIN")
            yield

    @contextmanager
    def checking(self, way_out: str) -> Iterator[None]:
        """Check the file's structure, and take any value that the block cannot make sense of for damage."""
        try:
            (verdict,) = self.db.execute("PRAGMA integrity_check(1)").fetchone()
            if verdict != "ok":
                raise ValueError(verdict)
            for (value,) in self.db.execute("SELECT value FROM notes").fetchall():
                json.loads(value)
            yield
        except (ValueError, TypeError, LookupError, AttributeError, ProtocolError, sqlite3.Error) as error:
            if isinstance(error, sqlite3.Error) and is_shortage(error):
                raise
            raise UserError(f"{self._path} is damaged ({printable(str(error), 200)}); {way_out}") from None

    def note(self, name: str, default: Any = None) -> Any:
        row = self.db.execute("SELECT value FROM notes WHERE name = ?", (name,)).fetchone()
        return json.loads(row[0]) if row else default

    def note_at(self, name: str, generation: int) -> dict[str, Any]:
        """A note if it is about this generation, and otherwise an empty one."""
        note: dict[str, Any] = self.note(name, {})
        return note if note.get("generation") == generation else {}

    def final_loss(self, generation: int) -> float | None:
        """The loss of the parameters on which the run ended, if it did at this generation. No record holds it."""
        return (self.note_at("final_loss", generation) or self.note_at("outcome", generation)).get("loss")

    def set_notes(self, **notes: object) -> None:
        rows = [(name, json.dumps(value)) for name, value in notes.items()]
        self.db.executemany("REPLACE INTO notes VALUES (?, ?)", rows)

    def genesis(self) -> Genesis | None:
        from seedswarm.core.chain.genesis import Genesis  # pydantic, which `status` does without.

        text = self.note("genesis")
        return None if text is None else Genesis.parse(text.encode())

    def amendment_data(self) -> list[bytes]:
        query = (
            "SELECT CAST(step AS BLOB) FROM records INDEXED BY amendments WHERE gap = -1 ORDER BY generation"
        )
        return [data for (data,) in self.db.execute(query)]

    def amendments(self) -> list[Amendment]:
        from seedswarm.core.chain.amendments import parse

        try:
            return list(map(parse, self.amendment_data()))
        except ValueError as error:
            raise UserError(f"in {self._path}, {error}") from None

    def stage(self) -> Genesis | None:
        """The genesis of the latest stage."""
        return amendments[-1].genesis if (amendments := self.amendments()) else self.genesis()

    def append(self, entries: Iterable[Entry]) -> None:
        for entry in entries:
            record = entry.record
            row = record.step, record.loss, record.gap, record.evaluations, entry.head, entry.signature
            self.db.execute("INSERT INTO records VALUES (?, ?, ?, ?, ?, ?, ?)", (entry.generation, *row))

    def entries(self, after: int = 0, until: int = 1 << 62) -> Iterator[Entry]:
        # One flipped bit makes text of a blob, which could not be decoded.
        query = (
            "SELECT generation, CAST(step AS BLOB), loss, gap, evaluations, CAST(head AS BLOB), "
            "CAST(signature AS BLOB) FROM records WHERE generation > ? AND generation <= ? ORDER BY generation"
        )
        for generation, *fields, head, signature in self.db.execute(query, (after, until)):
            yield Entry(generation, Record(*fields), head, signature)

    def last(self) -> Entry | None:
        generation = self.db.execute("SELECT max(generation) FROM records").fetchone()[0]
        return next(self.entries(generation - 1)) if generation else None

    def tip(self, genesis: Genesis) -> tuple[int, bytes]:
        """The generation and the hash that this copy has reached."""
        end = self.last() or self.checkpoint()
        return (end.generation, end.head) if end else (0, genesis.head)

    def checkpoint(self) -> Checkpoint | None:
        row = self.db.execute("SELECT * FROM checkpoint").fetchone()
        return Checkpoint(*row) if row else None

    def start_from(self, checkpoint: Checkpoint) -> None:
        """Replace the stored history with a checkpoint, from which later records follow on."""
        self.db.execute("DELETE FROM records")
        self.db.execute("DELETE FROM checkpoint")
        row = checkpoint.generation, checkpoint.head, checkpoint.totals, checkpoint.signature
        self.db.execute("INSERT INTO checkpoint VALUES (?, ?, ?, ?)", row)

    def cut(self, generation: int) -> None:
        """Drop everything after the last signed record or checkpoint that is no later than `generation`."""
        self.db.execute("DELETE FROM checkpoint WHERE generation > ?", (generation,))
        self.db.execute(
            "DELETE FROM records WHERE generation > "
            "(SELECT coalesce(max(generation), 0) FROM records WHERE generation <= ? AND length(signature))",
            (generation,),
        )
        for table in ("digests", "moments", "reports"):
            self.db.execute(f"DELETE FROM {table} WHERE generation > ?", (generation,))

    def keep_aside(self, folder: Path, epoch: int) -> Path:
        """Copy the database, before the restore of `epoch` takes steps from it. The first such copy stays."""
        aside = folder / f"before-restore-{epoch}.db"
        if not aside.exists():
            with closing(sqlite3.connect(partial := aside.with_suffix(".part"))) as copy:
                self.db.backup(copy)
            partial.replace(aside)
        return aside

    def digests(self) -> dict[int, str]:
        """The parameters' digests, or their first characters, at the generations where they are known."""
        return dict(self.db.execute("SELECT * FROM digests"))

    def add_digests(self, digests: dict[int, str]) -> None:
        self.db.executemany(
            "INSERT INTO digests VALUES (?, ?) ON CONFLICT (generation) DO UPDATE SET digest = excluded.digest "
            "WHERE length(excluded.digest) >= length(digest)",
            digests.items(),
        )
