"""The digests of the kits that this user has lately packed. The user's runs sign them."""

from __future__ import annotations

import hashlib
import json
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path

from seedswarm.core.errors import UserError
from seedswarm.core.limits import MAX_SIGNED_KITS
from seedswarm.kits.confinement import Permissions
from seedswarm.util import folders
from seedswarm.util.files import reading

# In the user's own folder. Each kit has a file there, named after its digest, with its permissions.
_FOLDER = "packed"


def digest_of(kit: Path) -> bytes:
    with reading(kit), kit.open("rb") as file:
        return hashlib.file_digest(file, "sha256").digest()


def remember(kit: Path, permissions: Permissions) -> None:
    """Add a kit, and forget the oldest. Without a folder to write to, only `serve --kit` has a run sign it."""
    with suppress(OSError):
        (folder := folders.home() / _FOLDER).mkdir(parents=True, exist_ok=True)
        (folder / digest_of(kit).hex()).write_text(json.dumps(asdict(permissions)), "ascii")
        for old in _latest_first()[MAX_SIGNED_KITS:]:
            old.unlink()


def needs_of(kit: Path) -> Permissions:
    """What a kit was allowed as it was packed, if that was here."""
    with suppress(OSError, ValueError, UserError):
        return Permissions(**json.loads((folders.home() / _FOLDER / digest_of(kit).hex()).read_bytes()))
    return Permissions()


def digests() -> list[bytes]:
    with suppress(OSError):
        return [bytes.fromhex(path.name) for path in _latest_first()]
    return []


def _latest_first() -> list[Path]:
    paths = (folders.home() / _FOLDER).glob("[0-9a-f]" * 64)
    return sorted(paths, key=lambda path: path.stat().st_mtime_ns, reverse=True)
