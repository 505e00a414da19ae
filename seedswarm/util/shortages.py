"""Tells a shortage, which is worth waiting out, from any other failure of the system or the database."""

from __future__ import annotations

import errno
import sqlite3

NO_ROOM = {errno.ENOSPC, errno.EDQUOT, errno.EFBIG}
_SYSTEM = NO_ROOM | {errno.EAGAIN, errno.ENOMEM, errno.EMFILE, errno.ENFILE}
# SQLite gives a quota as an I/O error, and a lack of descriptors as a file that it cannot open.
_DATABASE = {sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR, sqlite3.SQLITE_CANTOPEN, sqlite3.SQLITE_BUSY}


def is_shortage(error: OSError | sqlite3.Error) -> bool:
    """Whether disk space, memory, processes or descriptors ran out, or the database was busy."""
    if isinstance(error, OSError):
        return error.errno in _SYSTEM
    # The low byte is the primary code. Errors of Python's own module have none.
    return getattr(error, "sqlite_errorcode", 0) & 0xFF in _DATABASE
