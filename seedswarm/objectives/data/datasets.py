"""Reads labelled data, checks it, and holds out a test set."""

from __future__ import annotations

import importlib.util
from collections.abc import Callable
from pathlib import Path

import numpy as np

from seedswarm.core.errors import UserError, printable
from seedswarm.objectives.data import arrays, batches
from seedswarm.objectives.data.examples import Array, Columns, DataError, Dataset, Examples, Found
from seedswarm.objectives.mlp import MAX_WIDTH
from seedswarm.util import extras

# In scikit-learn's folder. A tab is sent this file alone.
DIGITS_FILE = "datasets/data/digits.csv.gz"


def digits(holdout: float) -> Dataset:
    """scikit-learn's 8 × 8 digits, read from its data file because importing it takes a second."""
    spec = importlib.util.find_spec("sklearn")
    if spec is None or not spec.submodule_search_locations:
        raise extras.missing('dataset = "digits"', "digits")
    table = np.loadtxt(
        Path(next(iter(spec.submodule_search_locations)), DIGITS_FILE), np.uint8, delimiter=","
    )
    return _assemble(Found([(table[:, :-1], table[:, -1])]), holdout, numeric=False)


def read_table(path: Path, wanted: Columns, numeric: bool) -> Found:
    from seedswarm.objectives.data.columns import TableReader  # It needs pandas.

    return TableReader(path, wanted, numeric).read()


def read(
    path: Path,
    holdout: float,
    table: Columns | None = None,
    numeric: bool = False,
    reader: Callable[[Path, Columns, bool], Found] = read_table,
) -> Dataset:
    """Read and check a data set.

    Labels are classes, or `numeric` targets. Without a test set, `holdout` of the examples become one.
    """
    try:
        if table is None:
            return _assemble(arrays.read(path), holdout, numeric)
        extras.require("a table", "tables", "pandas", "pyarrow")
        return _assemble(reader(path, table, numeric), holdout, numeric)
    except (DataError, OSError) as fault:
        cause = f"cannot be read ({fault.strerror}); check the path" if isinstance(fault, OSError) else fault
        raise UserError(printable(f"data = {str(path)!r}: {cause}", 3000)) from fault


def _assemble(found: Found, holdout: float, numeric: bool) -> Dataset:
    named = list(zip(("training", "test"), found.parts, strict=False))
    inputs = [_inputs(name, x) for name, (x, _) in named]
    _check_alike(inputs, "values")
    check, number = (_targets, _quantities) if numeric else (_labels, _classes)
    labels, outputs = number([check(name, y, len(x)) for name, (x, y) in named])
    if len(outputs) > MAX_WIDTH:
        raise DataError(f"there are {len(outputs):,} classes or targets, above the limit of {MAX_WIDTH:,}")
    sets = [Examples(x, y, found.gaps) for x, y in zip(inputs, labels, strict=True)]
    train, test = sets if len(sets) == 2 else _split(sets[0], holdout)
    return Dataset(train, test, found.inputs or _numbered(train.x), found.outputs or outputs, found.fill)


def _numbered(rows: Array) -> list[str]:
    return list(map(str, range(rows.shape[1])))


def _check_alike(sets: list[Array], what: str) -> None:
    if sets[0].shape[1] != sets[-1].shape[1]:
        raise DataError(
            f"training examples have {sets[0].shape[1]} {what} and test examples {sets[-1].shape[1]}; "
            "give both the same shape"
        )


def _classes(labels: list[Array]) -> tuple[list[Array], list[str]]:
    if (labels[0].dtype.kind == "U") != (labels[-1].dtype.kind == "U"):
        raise DataError("one set has text labels and the other numbers; label both the same way")
    classes = np.unique(np.concatenate(labels))
    if len(np.unique(labels[0])) < 2:
        raise DataError(f"every training label is {labels[0][0]}; give examples of two classes or more")
    names = [str(label) for label in (classes if classes.dtype.kind == "U" else map(int, classes))]
    return [np.searchsorted(classes, y).astype(np.int64) for y in labels], names


def _quantities(targets: list[Array]) -> tuple[list[Array], list[str]]:
    _check_alike(targets, "targets")
    if (targets[0] == targets[0][0]).all():
        raise DataError("every training example has the same target; give examples that differ")
    return targets, _numbered(targets[0])


def _inputs(name: str, x: Array) -> Array:
    if x.dtype == np.uint8 and x.ndim and x.size:
        return np.ascontiguousarray(x.reshape(len(x), -1))
    x = _rows(name, "inputs", x)
    small = x.clip(0, 255).astype(np.uint8)
    return small if np.array_equal(small, x) else x


def _targets(name: str, y: Array, count: int) -> Array:
    if y.shape[:1] != (count,):
        raise DataError(
            f"there are {count} {name} examples but their targets have shape {y.shape}; give a row each"
        )
    return _rows(name, "targets", y)


def _rows(name: str, what: str, x: Array) -> Array:
    if x.dtype.kind not in "biuf":
        raise DataError(f"the {name} {what} are {x.dtype}, not real numbers; convert them")
    if x.ndim == 0 or x.size == 0:
        raise DataError(f"the {name} {what} are empty (shape {x.shape}); give one row for each example")
    x = x.reshape(len(x), -1)
    with np.errstate(over="ignore"):
        # Adding zero turns −0 into 0, so that equal values have equal bytes.
        x = np.add(x, 0, dtype=np.float32, order="C", casting="unsafe")
    finite = np.isfinite(x).all(axis=1)
    if not finite.all():
        raise DataError(
            f"{name} example {finite.argmin()} holds NaN, infinity or a value beyond float32; fill or drop it"
        )
    return x


def _labels(name: str, y: Array, count: int) -> Array:
    if y.shape not in ((count,), (count, 1)):
        raise DataError(
            f"there are {count} {name} examples but their labels have shape {y.shape}; "
            "give one label for each example, not one-hot rows"
        )
    y = y.reshape(count)
    if y.dtype.kind == "S":
        return np.char.decode(y, "utf-8", "backslashreplace")
    if y.dtype.kind not in "biufU":
        raise DataError(f"the {name} labels are {y.dtype}; use whole numbers or text")
    if y.dtype.kind == "f":
        whole = np.isfinite(y) & (y == np.floor(y))
        if not whole.all():
            row = whole.argmin()
            value = "NaN" if np.isnan(y[row]) else y[row]
            raise DataError(f"{name} label {row} is {value}, which is no class; use whole numbers or text")
    return y


def _split(examples: Examples, holdout: float) -> tuple[Examples, Examples]:
    """Hold out a fixed, shuffled share, leaving at least one example on each side."""
    count = len(examples.y)
    order = batches.holdout_order(count)
    held = min(max(round(holdout * count), 1), count - 1)
    return examples.select(order[held:]), examples.select(order[:held])
