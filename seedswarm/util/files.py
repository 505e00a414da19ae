"""Writes a file whole or not at all, digests files, and says why one cannot be read or written."""

from __future__ import annotations

import hashlib
import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from seedswarm.core.errors import UserError
from seedswarm.util import disks

# Windows writes these into a folder that is merely looked at, and hides them.
_EXPLORER_FILES = ("thumbs.db", "ehthumbs.db", "desktop.ini")


@contextmanager
def replacing(path: Path, secret: bool = False) -> Iterator[BinaryIO]:
    """Open a file that replaces `path` when the block ends. A crash leaves either the old file or the new one."""
    temporary = path.with_name(f".{path.name}.part")
    mode = 0o600 if secret else 0o666
    try:
        with open(temporary, "wb", opener=lambda name, flags: os.open(name, flags, mode)) as file:
            yield file
            file.flush()
            disks.sync(file.fileno())
        temporary.replace(path)
        disks.sync_folder(path.parent)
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
def writing_folder(path: Path) -> Iterator[Path]:
    """Give a folder whose files go into `path` when the block ends. That must be empty, or old files would mix in."""
    try:
        if path.exists() and any(path.iterdir()):
            raise UserError(f"cannot write {path}: it is a folder with files in it; name a new or empty one")
        with tempfile.TemporaryDirectory(".part", ".", path.resolve().parent) as temporary:
            yield Path(temporary)
            path.mkdir(exist_ok=True)
            for child in Path(temporary).iterdir():
                child.rename(path / child.name)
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


def tidy(path: Path) -> Path:
    """Make a path absolute and free of `..`, leaving any links as they are."""
    return Path(os.path.normpath(path.absolute()))


def is_environment(folder: Path) -> bool:
    """Whether a folder is a Python or conda environment, whose programs work only where they are."""
    return any(os.path.lexists(folder / mark) for mark in ("pyvenv.cfg", "conda-meta"))


def digest_path(path: Path, as_text: bool = False) -> str:
    """Digest a file's content, or a folder's names and contents. As text, the kind of line end does not count."""
    if not path.is_file():
        listing = "".join(f"{child.name}/{digest_path(child, as_text)}" for child in contents(path))
        return hashlib.sha256(listing.encode()).hexdigest()
    if as_text:
        state = hashlib.sha256()
        with path.open(encoding="latin-1") as text:
            while block := text.read(1 << 20):
                state.update(block.encode("latin-1"))
        return state.hexdigest()
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def contents(folder: Path) -> list[Path]:
    """List a folder in order, without the hidden files and caches that systems and Python leave behind."""
    names = (child.name for child in folder.iterdir() if child.name.lower() not in _EXPLORER_FILES)
    return [folder / name for name in sorted(names) if not name.startswith(".") and name != "__pycache__"]
