"""Turns a table's columns into inputs and labels."""

from __future__ import annotations

import difflib
from collections.abc import Iterable
from pathlib import Path

import numpy as np
import pandas as pd

from seedswarm.objectives.data import cells, tables
from seedswarm.objectives.data.cells import Categories, Numbers
from seedswarm.objectives.data.examples import Array, Columns, DataError, Found
from seedswarm.util.arrays import Floats

# A column with more different texts holds names or free text rather than categories.
MAX_CATEGORIES = 256
# So does one whose texts hardly repeat, unless they are this few.
FEW_CATEGORIES = 8
# Categories multiply a table's size.
MAX_INPUT_VALUES = 1 << 28


def read(path: Path, wanted: Columns, numeric: bool) -> Found:
    """Read a table as inputs and labels.

    Inputs are in the order of their columns' names, so that moving a column changes nothing.
    """
    sheet = tables.read(path, wanted.target)
    (target,) = _keys(sheet, "target", [wanted.target])
    ignored, asked = _keys(sheet, "ignore", wanted.ignore), _keys(sheet, "categories", wanted.categories)
    if target in ignored or (numeric and target in asked):
        raise DataError(f"{wanted.target!r} is the target; take it out of `ignore` and `categories`")
    used = {name: column for name, column in sheet.columns.items() if name not in ignored}
    if len(used) < 2:
        raise DataError("no column is left for the inputs; ignore fewer")
    plain = {name: column for name, column in used.items() if name not in asked}
    for column in plain.values():
        cells.check_filled(column)
    numbers = {
        name: Numbers(column)
        for name, column in plain.items()
        if cells.is_numeric(column) or (numeric and name == target)
    }
    marks = {column.mark for column in numbers.values()} - {None}
    shown = marks.pop() if len(marks) == 1 else wanted.decimal
    read: dict[str, Floats | Categories] = {
        name: numbers[name].values(shown, sheet.decimal)
        if name in numbers
        else Categories.of(column, name in asked)
        for name, column in used.items()
    }
    y, classes = _labels(used[target], read.pop(target), numeric)
    x, inputs = _inputs([(used[name], values, name in asked) for name, values in read.items()])
    return Found([(x, y)], inputs, [str(used[target].name)] if numeric else classes)


def _keys(sheet: tables.Sheet, setting: str, names: Iterable[str]) -> set[str]:
    for name in names:
        if tables.key(name) not in sheet.columns:
            close = difflib.get_close_matches(tables.key(name), sheet.columns, n=8, cutoff=0)
            raise DataError(f"`{setting}` names {name!r:.60}, which is no column; the closest are {close}")
    return set(map(tables.key, names))


def _labels(column: pd.Series, values: Floats | Categories, numeric: bool) -> tuple[Array, list[str] | None]:
    if isinstance(values, Categories):
        if len(values.names) < 2:
            raise DataError(f"every label is {values.names[0]!r:.60}; give examples of two classes or more")
        return values.codes, values.names
    if not numeric and (broken := values != np.floor(values)).any():
        raise cells.fault(column, broken, 'is no class; to predict a quantity, set use = "regress"')
    return values, None


def _inputs(columns: list[tuple[pd.Series, Floats | Categories, bool]]) -> tuple[Array, list[str]]:
    """Build the inputs and their names. Each category is one input, but a column of two needs only the second."""
    sources: list[tuple[str, Array, int | None]] = []
    for column, values, asked in columns:
        if not isinstance(values, Categories):
            sources.append((str(column.name), values, None))
            continue
        count = len(values.names)
        if count > MAX_CATEGORIES or (not asked and count > max(FEW_CATEGORIES, len(column) // 2)):
            raise DataError(
                f"column {column.name!r:.60} has {count:,} different texts in {len(column):,} rows, as names "
                f"or notes do; list it in `ignore`, or with up to {MAX_CATEGORIES} in `categories`"
            )
        sources += [
            (f"{column.name}={values.names[code]}", values.codes, code) for code in range(count == 2, count)
        ]
    rows = len(columns[0][0])
    if rows * len(sources) > MAX_INPUT_VALUES:
        raise DataError(
            f"{rows:,} rows of {len(sources):,} inputs are over the limit of {MAX_INPUT_VALUES:,} values; "
            "ignore some columns"
        )
    x = np.empty((rows, len(sources)), np.float32)
    for place, (_, source, code) in enumerate(sources):
        x[:, place] = source if code is None else source == code
    return x, [name for name, _, _ in sources]
