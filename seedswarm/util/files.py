"""Writes a file whole or not at all, digests files, and says why one cannot be read or written."""

from __future__ import annotations

import hashlib
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from seedswarm.errors import UserError


@contextmanager
def replacing(path: Path, secret: bool = False) -> Iterator[BinaryIO]:
    """Open a file that replaces `path` when the block ends. A crash leaves either the old file or the new one."""
    temporary = path.with_name(f".{path.name}.part")
    mode = 0o600 if secret else 0o666
    try:
        with open(temporary, "wb", opener=lambda name, flags: os.open(name, flags, mode)) as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        temporary.replace(path)
    finally:
        temporary.unlink(missing_ok=True)


@contextmanager
def writing(path: Path) -> Iterator[BinaryIO]:
    """Use `replacing` on a file that the user named, and turn any OSError into a UserError."""
    if path.is_dir():
        raise UserError(f"cannot write {path}: it is a folder; name a file")
    try:
        with replacing(path) as file:
            yield file
    except OSError as error:
        raise UserError(f"cannot write {path}: {error.strerror}") from None


@contextmanager
def reading(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise UserError(f"cannot read {path}: {error.strerror}") from None
    except UnicodeDecodeError:
        raise UserError(f"{path} is not UTF-8 text; save it as UTF-8") from None


def digest_path(path: Path) -> str:
    """Digest a file's content, or a folder's names and contents."""
    if path.is_file():
        with path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
    listing = "".join(f"{child.name}/{digest_path(child)}" for child in contents(path))
    return hashlib.sha256(listing.encode()).hexdigest()


def contents(folder: Path) -> list[Path]:
    """List a folder in order, without the hidden files and caches that systems and Python leave behind."""
    names = (child.name for child in folder.iterdir())
    return [folder / name for name in sorted(names) if not name.startswith(".") and name != "__pycache__"]
