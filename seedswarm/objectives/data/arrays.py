"""Reads arrays of examples: an .npz file, or a folder of IDX files."""

from __future__ import annotations

import gzip
import math
import zipfile
import zlib
from pathlib import Path

import numpy as np

from seedswarm.objectives.data.examples import Array, DataError, Found, Parts

# Names in an .npz file, in lower case and without separators.
INPUT_NAMES = ("x", "images", "inputs", "features", "data")
LABEL_NAMES = ("y", "labels", "targets", "target")
IDX_TYPES = {0x08: "u1", 0x09: "i1", 0x0B: ">i2", 0x0C: ">i4", 0x0D: ">f4", 0x0E: ">f8"}
# What NumPy, zipfile and gzip raise for a file that is cut short or corrupt.
DAMAGE = (OSError, EOFError, ValueError, RuntimeError, zipfile.BadZipFile, zlib.error)


def read(path: Path) -> Found:
    return Found(_read_folder(path) if path.is_dir() else _read_npz(path))


def _read_npz(path: Path) -> Parts:
    try:
        with path.open("rb") as file:
            if file.read(2) != b"PK":
                raise DataError(
                    "the file is not an .npz file; for a table, name the column to predict in `target`"
                    if file.tell()
                    else "the file is empty; copy or save it again"
                )
            file.seek(0)
            with np.load(file, allow_pickle=False) as archive:
                return [(_member(archive, x), _member(archive, y)) for x, y in _npz_names(archive.files)]
    except (FileNotFoundError, PermissionError):
        raise
    except DAMAGE as error:
        raise DataError(f"the file is truncated or damaged ({error}); copy or save it again") from error


def _member(archive: np.lib.npyio.NpzFile, name: str) -> Array:
    try:
        return np.asarray(archive[name])
    except ValueError as error:
        if "allow_pickle" not in str(error):
            raise
        raise DataError(
            f"{name} holds pickled objects, which could run code; save it as an array of numbers or text"
        ) from error


def _npz_names(names: list[str]) -> list[tuple[str, str]]:
    if "xl/workbook.xml" in names:
        raise DataError("the file is a workbook; name the column to predict in `target`")
    plain = {"".join(filter(str.isalnum, name.lower())): name for name in names}

    def find(kinds: tuple[str, ...], part: str) -> str | None:
        keys = (key for kind in kinds for key in (kind + part, part + kind))
        return next((plain[key] for key in keys if key in plain), None)

    train, whole, test = (
        (find(INPUT_NAMES, part), find(LABEL_NAMES, part)) for part in ("train", "", "test")
    )
    wanted = [train if any(train) else whole, *([test] if any(test) else [])]
    found = [(x, y) for x, y in wanted if x and y]
    if found != wanted:
        raise DataError(
            f"its arrays {names} do not pair inputs with labels; "
            "name them x and y, or x_train, y_train, x_test and y_test"
        )
    return found


def _read_folder(folder: Path) -> Parts:
    parts = []
    for part in ("train", "t10k"):
        images = _find_idx(folder, f"{part}-images", "idx3-ubyte")
        labels = _find_idx(folder, f"{part}-labels", "idx1-ubyte")
        if images and labels:
            parts.append((_read_idx(images), _read_idx(labels)))
        elif images or labels or not parts:
            missing = f"{part}-labels-idx1-ubyte" if images else f"{part}-images-idx3-ubyte"
            raise DataError(f"the folder has no {missing}, gzipped or not; add it, or give an .npz file")
    return parts


def _find_idx(folder: Path, stem: str, kind: str) -> Path | None:
    paths = (folder / f"{stem}{joint}{kind}{suffix}" for suffix in ("", ".gz") for joint in "-.")
    return next(filter(Path.is_file, paths), None)


def _read_idx(path: Path) -> Array:
    try:
        content = path.read_bytes()
        return _parse_idx(gzip.decompress(content) if path.suffix == ".gz" else content)
    except DAMAGE as error:
        raise DataError(f"{path.name} is truncated or unreadable ({error}); copy it again") from error


def _parse_idx(content: bytes) -> Array:
    """Parse IDX: two zero bytes, the type, the number of axes, their big-endian lengths, then the values."""
    if len(content) < 4 or content[:2] != b"\0\0" or content[2] not in IDX_TYPES:
        raise ValueError("it has no IDX header" if content else "it is empty")
    dtype, start = np.dtype(IDX_TYPES[content[2]]), 4 + 4 * content[3]
    shape = np.frombuffer(content, ">u4", content[3], 4).tolist()
    expected = start + math.prod(shape) * dtype.itemsize
    if len(content) != expected:
        raise ValueError(f"it holds {len(content):,} bytes and its header promises {expected:,}")
    return np.frombuffer(content, dtype, offset=start).reshape(shape)
