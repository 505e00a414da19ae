"""The digests of the kits that this user has lately packed or served. The user's runs sign them."""

from __future__ import annotations

import hashlib
from contextlib import suppress
from pathlib import Path

from seedswarm.core.limits import MAX_SIGNED_KITS
from seedswarm.util import folders
from seedswarm.util.files import reading

# In the user's own folder. It has an empty file for each kit, named after its digest.
_FOLDER = "packed"


def digest_of(kit: Path) -> bytes:
    with reading(kit), kit.open("rb") as file:
        return hashlib.file_digest(file, "sha256").digest()


def remember(kit: Path) -> None:
    """Add a kit, and forget the oldest. Without a folder to write to, only `serve --kit` has a run sign it."""
    with suppress(OSError):
        (folder := folders.home() / _FOLDER).mkdir(parents=True, exist_ok=True)
        (folder / digest_of(kit).hex()).touch()
        for old in _latest_first()[MAX_SIGNED_KITS:]:
            old.unlink()


def digests() -> list[bytes]:
    with suppress(OSError):
        return [bytes.fromhex(path.name) for path in _latest_first()]
    return []


def _latest_first() -> list[Path]:
    paths = (folders.home() / _FOLDER).glob("[0-9a-f]" * 64)
    return sorted(paths, key=lambda path: path.stat().st_mtime_ns, reverse=True)
