"""Upgrades a `chain.db` of format 1 or 2, in one transaction."""

from __future__ import annotations

import json
import re
import sqlite3
import zlib
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from seedswarm.core.errors import UserError
from seedswarm.util import folders


def upgraded_database(
    db: sqlite3.Connection, path: Path, tables: str, version: int, holds_lock: bool
) -> sqlite3.Connection:
    """Give a database today's `tables` and `version`. One that cannot be written is upgraded as a copy in memory."""
    if not holds_lock and folders.in_use(path.parent):
        # That process would go on writing rows of its own format.
        raise UserError(f"{path.parent} is in use by an earlier release of seedswarm; stop that one first")
    try:
        _upgrade(db, tables, version)
    except sqlite3.OperationalError as error:
        if error.sqlite_errorcode & 0xFF != sqlite3.SQLITE_READONLY:
            raise
        db.backup(copy := sqlite3.connect(":memory:", isolation_level=None, check_same_thread=False))
        db.close()
        _upgrade(db := copy, tables, version)
        db.execute("PRAGMA query_only = ON")
    return db


def _upgrade(db: sqlite3.Connection, tables: str, version: int) -> None:
    with db:
        # Tables and an index were added only once they were needed.
        db.executescript("BEGIN IMMEDIATE;" + re.sub(r"CREATE (TABLE|INDEX)", r"\g<0> IF NOT EXISTS", tables))
        _rewrite(db, "members", "fields", _member)
        _rewrite(db, "notes", "value", _profile, where="name = 'profile'")
        _rewrite(db, "journal", "data", _journal_entry)
        db.execute(f"PRAGMA user_version = {version}")


def _rewrite(
    db: sqlite3.Connection, table: str, column: str, change: Callable[[bytes], str | bytes], where: str = "1"
) -> None:
    for row, value in db.execute(
        f"SELECT rowid, CAST({column} AS BLOB) FROM {table} WHERE {where}"
    ).fetchall():
        # A damaged row stays as it is, for its reader to deal with.
        with suppress(ValueError, TypeError):
            db.execute(f"UPDATE {table} SET {column} = ? WHERE rowid = ?", (change(value), row))


def _without(key: str, text: bytes | str) -> dict[str, object]:
    return {name: value for name, value in dict(json.loads(text)).items() if name != key}


def _member(fields: bytes) -> str:
    return json.dumps(_without("errors", fields))


def _profile(note: bytes) -> str:
    return json.dumps(json.dumps(_without("tidied", json.loads(note))))


def _journal_entry(data: bytes) -> bytes:
    """An answer had one error for its whole lease, where it now has one for each failed evaluation."""
    if zlib.crc32(data[:-4]) != int.from_bytes(data[-4:], "little"):
        return data
    entry = json.dumps({"errors": []} | _without("error", data[:-4])).encode()
    return entry + zlib.crc32(entry).to_bytes(4, "little")
