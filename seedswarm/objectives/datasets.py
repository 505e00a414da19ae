"""Labelled data, read from disk into one form whatever way it was saved."""

from __future__ import annotations

import gzip
import hashlib
import importlib.util
import math
import zipfile
import zlib
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from seedswarm import extras
from seedswarm.arrays import Integers
from seedswarm.errors import UserError, printable

Array = NDArray[Any]
# Inputs and labels as they were read: of the training set, then of the test set if there is one.
Parts = list[tuple[Array, Array]]

# Names in an .npz file, in lower case and without separators.
INPUT_NAMES = ("x", "images", "inputs", "features", "data")
LABEL_NAMES = ("y", "labels", "targets", "target")
IDX_TYPES = {0x08: "u1", 0x09: "i1", 0x0B: ">i2", 0x0C: ">i4", 0x0D: ">f4", 0x0E: ">f8"}
# What NumPy, zipfile and gzip raise for a file that is cut short or corrupt.
DAMAGE = (OSError, EOFError, ValueError, zipfile.BadZipFile, zlib.error)


@dataclass(frozen=True)
class Examples:
    """Rows of uint8 where that holds the values, else of float32, and the class number of each."""

    x: Array
    y: Integers


@dataclass(frozen=True)
class Dataset:
    train: Examples
    test: Examples
    classes: int

    def digest(self) -> str:
        digest = hashlib.sha256()
        for array in (self.train.x, self.train.y, self.test.x, self.test.y):
            little = np.ascontiguousarray(array, array.dtype.newbyteorder("<"))
            digest.update(f"{little.dtype.str}{little.shape}".encode())
            digest.update(little.data)
        return digest.hexdigest()


class _Unusable(Exception):
    """The cause and the next step; `read` puts the path in front."""


def words(label: bytes, count: int) -> NDArray[np.uint64]:
    """Random words that, unlike those of NumPy's generators, no version or machine can change."""
    return np.frombuffer(hashlib.shake_128(label).digest(8 * count), "<u8")


def digits(holdout: float) -> Dataset:
    """scikit-learn's 8 × 8 digits, read from its data file because importing it takes a second."""
    spec = importlib.util.find_spec("sklearn")
    if spec is None or spec.origin is None:
        raise extras.missing('dataset = "digits"', "digits")
    table = np.loadtxt(Path(spec.origin).parent / "datasets/data/digits.csv.gz", np.uint8, delimiter=",")
    return _assemble([(table[:, :-1], table[:, -1])], holdout)


def read(path: Path, holdout: float) -> Dataset:
    """An .npz file or a folder of IDX files. Without a test set, `holdout` of the examples become one."""
    try:
        return _assemble(_read_folder(path) if path.is_dir() else _read_npz(path), holdout)
    except _Unusable as fault:
        raise UserError(printable(f"data = {str(path)!r}: {fault}", 1000)) from fault


def _read_npz(path: Path) -> Parts:
    try:
        with path.open("rb") as file:
            if file.read(2) != b"PK":
                kind = "not an .npz file" if file.tell() else "empty"
                raise _Unusable(f"the file is {kind}; give an .npz file or a folder of IDX files")
            file.seek(0)
            with np.load(file, allow_pickle=False) as archive:
                return [(_member(archive, x), _member(archive, y)) for x, y in _npz_names(archive.files)]
    except OSError as error:
        raise _Unusable(f"cannot be read ({error.strerror or error}); check the path") from error
    except DAMAGE as error:
        raise _Unusable(f"the file is truncated or damaged ({error}); copy or save it again") from error


def _member(archive: np.lib.npyio.NpzFile, name: str) -> Array:
    try:
        return np.asarray(archive[name])
    except ValueError as error:
        if "allow_pickle" not in str(error):
            raise
        raise _Unusable(
            f"{name} holds pickled objects, which could run code; save it as an array of numbers or text"
        ) from error


def _npz_names(names: list[str]) -> list[tuple[str, str]]:
    plain = {"".join(filter(str.isalnum, name.lower())): name for name in names}

    def find(kinds: tuple[str, ...], part: str) -> str | None:
        return next(
            (plain[key] for kind in kinds for key in (kind + part, part + kind) if key in plain), None
        )

    train, whole, test = (
        (find(INPUT_NAMES, part), find(LABEL_NAMES, part)) for part in ("train", "", "test")
    )
    wanted = [train if any(train) else whole, *([test] if any(test) else [])]
    found = [(x, y) for x, y in wanted if x and y]
    if found != wanted:
        raise _Unusable(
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
            raise _Unusable(f"the folder has no {missing}, gzipped or not; add it, or give an .npz file")
    return parts


def _find_idx(folder: Path, stem: str, kind: str) -> Path | None:
    paths = (folder / f"{stem}{joint}{kind}{suffix}" for suffix in ("", ".gz") for joint in "-.")
    return next(filter(Path.is_file, paths), None)


def _read_idx(path: Path) -> Array:
    try:
        content = path.read_bytes()
        return _parse_idx(gzip.decompress(content) if path.suffix == ".gz" else content)
    except DAMAGE as error:
        raise _Unusable(f"{path.name} is truncated or unreadable ({error}); copy it again") from error


def _parse_idx(content: bytes) -> Array:
    """Two zero bytes, the type, the number of axes, their big-endian lengths, then the values."""
    if len(content) < 4 or content[:2] != b"\0\0" or content[2] not in IDX_TYPES:
        raise ValueError("it has no IDX header" if content else "it is empty")
    dtype, start = np.dtype(IDX_TYPES[content[2]]), 4 + 4 * content[3]
    shape = np.frombuffer(content, ">u4", content[3], 4).tolist()
    expected = start + math.prod(shape) * dtype.itemsize
    if len(content) != expected:
        raise ValueError(f"it holds {len(content):,} bytes and its header promises {expected:,}")
    return np.frombuffer(content, dtype, offset=start).reshape(shape)


def _assemble(parts: Parts, holdout: float) -> Dataset:
    named = list(zip(("training", "test"), parts, strict=False))
    inputs = [_inputs(name, x) for name, (x, _) in named]
    labels = [_labels(name, y, len(x)) for name, (x, y) in named]
    if inputs[0].shape[1] != inputs[-1].shape[1]:
        raise _Unusable(
            f"training examples have {inputs[0].shape[1]} values and test examples {inputs[-1].shape[1]}; "
            "give both the same shape"
        )
    if (labels[0].dtype.kind == "U") != (labels[-1].dtype.kind == "U"):
        raise _Unusable("one set has text labels and the other numbers; label both the same way")
    classes = np.unique(np.concatenate(labels))
    if len(np.unique(labels[0])) < 2:
        raise _Unusable(f"every training label is {labels[0][0]}; give examples of two classes or more")
    sets = [
        Examples(x, np.searchsorted(classes, y).astype(np.int64)) for x, y in zip(inputs, labels, strict=True)
    ]
    train, test = sets if len(sets) == 2 else _split(sets[0], holdout)
    return Dataset(train, test, len(classes))


def _inputs(name: str, x: Array) -> Array:
    if x.dtype.kind not in "biuf":
        raise _Unusable(f"the {name} inputs are {x.dtype}, not real numbers; convert them")
    if x.ndim == 0 or x.size == 0:
        raise _Unusable(f"the {name} inputs are empty (shape {x.shape}); give one row for each example")
    x = x.reshape(len(x), -1)
    if x.dtype == np.uint8:
        return np.ascontiguousarray(x)
    with np.errstate(over="ignore"):
        # Adding zero turns −0 into 0, so that equal values have equal bytes.
        x = np.add(x, 0, dtype=np.float32, order="C", casting="unsafe")
    finite = np.isfinite(x).all(axis=1)
    if not finite.all():
        raise _Unusable(
            f"{name} example {finite.argmin()} holds NaN, infinity or a value beyond float32; fill or drop it"
        )
    small = x.clip(0, 255).astype(np.uint8)
    return small if np.array_equal(small, x) else x


def _labels(name: str, y: Array, count: int) -> Array:
    if y.shape not in ((count,), (count, 1)):
        raise _Unusable(
            f"there are {count} {name} examples but their labels have shape {y.shape}; "
            "give one label for each example, not one-hot rows"
        )
    y = y.reshape(count)
    if y.dtype.kind == "S":
        return np.char.decode(y, "utf-8", "backslashreplace")
    if y.dtype.kind not in "biufU":
        raise _Unusable(f"the {name} labels are {y.dtype}; use whole numbers or text")
    if y.dtype.kind == "f":
        whole = np.isfinite(y) & (y == np.floor(y))
        if not whole.all():
            row = whole.argmin()
            value = "NaN" if np.isnan(y[row]) else y[row]
            raise _Unusable(f"{name} label {row} is {value}, which is no class; use whole numbers or text")
    return y


def _split(examples: Examples, holdout: float) -> tuple[Examples, Examples]:
    """Hold out a fixed, shuffled share, leaving at least one example on each side."""
    count = len(examples.y)
    order = np.argsort(words(b"holdout", count), kind="stable")
    held = min(max(round(holdout * count), 1), count - 1)
    train, test = order[held:], order[:held]
    return Examples(examples.x[train], examples.y[train]), Examples(examples.x[test], examples.y[test])
