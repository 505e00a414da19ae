"""Turns a table's columns into inputs and labels."""

from __future__ import annotations

import difflib
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import TypeGuard

import numpy as np
import pandas as pd

from seedswarm.core.arrays import Floats
from seedswarm.objectives.data import cells, rows, tables
from seedswarm.objectives.data.cells import MAX_CATEGORIES, Booleans, Categories, Numbers
from seedswarm.objectives.data.examples import Array, Columns, DataError, Found

# Categories multiply a table's size.
MAX_INPUT_VALUES = 1 << 28
# A message lists so many faults, or columns with missing values, and counts the rest.
MAX_LISTED = 8


class TableReader:
    """Takes the rows that are examples, and then reads each column. It goes on past a fault, to find the others.

    Inputs are in the order of their columns' names, so that moving a column changes nothing.
    """

    def __init__(self, path: Path, wanted: Columns, numeric: bool) -> None:
        sheet = tables.read(path, wanted.target, wanted.encoding)
        self._sheet, self._wanted, self._numeric = sheet, wanted, numeric
        self._columns = sheet.columns
        self._faults: list[str] = []
        (self._target,) = self._keys("target", [wanted.target])
        ignored = self._keys("ignore", wanted.ignore)
        self._asked = self._keys("categories", wanted.categories)
        if self._target in ignored or (numeric and self._target in self._asked):
            raise DataError(f"{wanted.target!r} is the target; take it out of `ignore` and `categories`")
        self._used = [name for name in sheet.columns if name not in ignored]
        if len(self._used) < 2:
            raise DataError("no column is left for the inputs; ignore fewer")

    def read(self) -> Found:
        """Read the table as inputs and labels, or raise a DataError that lists its faults."""
        self._keep_examples()
        shown, read = self._shown_mark(), {}
        for name in self._used:
            try:
                read[name] = self._column(name, shown)
            except DataError as fault:
                self._faults.append(str(fault))
        if self._faults:
            raise self._refusal()
        labels = read.pop(self._target)
        y, classes = (labels.codes, labels.names) if isinstance(labels, Categories) else (labels, None)
        inputs = {str(self._columns[name].name): values for name, values in read.items()}
        gappy = {name: values for name, values in inputs.items() if _has_gaps(values)}
        fill = {name: float(np.nanmedian(values)) for name, values in gappy.items()}
        x, names = _inputs(inputs, fill, len(y))
        outputs = [str(self._columns[self._target].name)] if self._numeric else classes
        return Found(
            [(x, y)], names, outputs, fill, {name: np.isnan(values) for name, values in gappy.items()}
        )

    def _keys(self, setting: str, names: Sequence[str]) -> set[str]:
        for name in names:
            if tables.key(name) not in self._columns:
                close = difflib.get_close_matches(tables.key(name), self._columns, n=3, cutoff=0)
                self._faults.append(
                    f"`{setting}` names {name!r:.60}, which is no column; the closest are {close}"
                )
                if setting == "target":
                    raise self._refusal()
        return set(map(tables.key, names))

    @cached_property
    def _numbers(self) -> dict[str, Numbers]:
        return {
            name: Numbers(self._columns[name], self._sheet.stored.get(name, ()))
            for name in self._used
            if name not in self._asked
            and (cells.is_quantity(self._columns[name]).any() or (self._numeric and name == self._target))
        }

    def _drop(self, unwanted: pd.Index | list[int]) -> None:
        if len(unwanted) == len(self._columns[self._target]):
            self._faults.append("no row has both a value of the target and an input")
            raise self._refusal()
        if len(unwanted):
            kept = ~self._columns[self._target].index.isin(unwanted)
            self._columns = {name: column[kept] for name, column in self._columns.items()}
            vars(self).pop("_numbers", None)

    def _keep_examples(self) -> None:
        index = self._columns[self._target].index
        headers = rows.repeated_headers(self._columns)
        self._drop(headers)
        self._skip_under_headers(index[np.append(True, index.isin(headers)[:-1])].difference(headers))
        self._refuse_totals()
        self._handle_missing()

    def _skip_under_headers(self, heads: pd.Index) -> None:
        used = {name: self._columns[name] for name in self._used}
        self._drop(rows.column_numbers(self._columns, heads) or rows.units(used, self._asked, heads))

    def _refuse_totals(self) -> None:
        found = rows.totals(self._columns, self._numbers.values())
        self._faults += [
            f"row {row} holds the totals or means of other rows; delete it and any subtotals, "
            "or if it is an example, move it elsewhere in the middle"
            for row in found
        ]
        self._drop(found)

    def _handle_missing(self) -> None:
        """Drop rows, or note the fault. A row without a target, or without any input, cannot be filled."""
        index, policy = self._columns[self._target].index, self._wanted.missing
        gaps = {name: self._gaps(name) for name in self._used}
        incomplete = np.any(list(gaps.values()), axis=0)
        if policy == "drop" and not incomplete.all():
            self._drop(index[incomplete])
            return
        if policy != "fill" and incomplete.any():
            self._faults.append(self._describe_missing(gaps, incomplete))
        self._drop(index[gaps.pop(self._target) | np.all(list(gaps.values()), axis=0)])

    def _gaps(self, name: str) -> Booleans:
        if name in self._asked:
            return np.zeros(len(self._columns[name]), bool)
        return self._numbers[name].missing if name in self._numbers else cells.is_missing(self._columns[name])

    def _describe_missing(self, gaps: dict[str, Booleans], incomplete: Booleans) -> str:
        missing = [self._columns[name][gap] for name, gap in gaps.items() if gap.any()]
        places = [
            f"{len(found):,} in {found.name!r:.60} (row {found.index[0]} has {str(found.iloc[0])!r:.20})"
            for found in sorted(missing, key=len, reverse=True)
        ]
        left, total = int((~incomplete).sum()), len(incomplete)
        drop = f', or missing = "drop" to keep {left:,} of {total:,} rows' if left else ""
        return (
            f'values are missing: {", ".join(_first(places))}; set missing = "fill"{drop}, or `ignore` columns, '
            "or name them in `categories` if such text is a real value"
        )

    def _shown_mark(self) -> str | None:
        """The decimal mark of the columns that only one mark suits, if they all have the same."""
        marks = {column.marks[0] for column in self._numbers.values() if len(column.marks) == 1}
        return marks.pop() if len(marks) == 1 else None

    def _values(self, numbers: Numbers, shown: str | None) -> Floats:
        # An amount of money with three decimals is more likely one of thousands, whatever the format.
        implied = None if numbers.is_money else self._sheet.decimal
        values = numbers.values(self._wanted.decimal or shown, implied)
        numbers.check_percentages(values)
        if self._wanted.decimal:
            numbers.check_mark(values, self._wanted.decimal)
        return values

    def _categories(self, column: pd.Series, is_input: bool) -> Categories:
        column = cells.as_text(column).mask(cells.is_missing(column), "")
        (found := Categories.of(column)).check(column, is_input)
        return found

    def _column(self, name: str, shown: str | None) -> Floats | Categories:
        column, is_input = self._columns[name], name != self._target
        if numbers := self._numbers.get(name):
            numbers.check(required=self._numeric and not is_input)
            values = self._values(numbers, shown)
            if not (is_input or self._numeric) and (broken := values != np.floor(values)).any():
                raise cells.fault(column, broken, 'is no class; to predict a quantity, set use = "regress"')
            return values
        found = Categories.of(column) if name in self._asked else self._categories(column, is_input)
        if is_input and len(found.names) > MAX_CATEGORIES:
            raise DataError(
                f"column {column.name!r:.60} has {len(found.names):,} categories, and the limit is "
                f"{MAX_CATEGORIES}; list it in `ignore`"
            )
        if not is_input and len(found.names) < 2:
            raise DataError(f"every label is {found.names[0]!r:.60}; give examples of two classes or more")
        return found

    def _refusal(self) -> DataError:
        if len(self._faults) == 1:
            return DataError(self._sheet.where + self._faults[0])
        numbered = [f"({number}) {fault}." for number, fault in enumerate(self._faults, 1)]
        listed = " ".join(_first(numbered))
        return DataError(f"{self._sheet.where}the table has {len(numbered):,} faults. {listed}")


def _first(texts: list[str]) -> list[str]:
    more = len(texts) - MAX_LISTED
    return [*texts[:MAX_LISTED], f"and {more:,} more"] if more > 0 else texts


def _has_gaps(values: Floats | Categories) -> TypeGuard[Floats]:
    """Whether a column has missing numbers. Its median takes their place."""
    return not isinstance(values, Categories) and bool(np.isnan(values).any())


def _inputs(
    columns: dict[str, Floats | Categories], fill: dict[str, float], count: int
) -> tuple[Array, list[str]]:
    """Build the inputs and their names. Each category is one input, but a column of two needs only the second."""
    sources: list[tuple[str, Array, int | None]] = []
    for name, values in columns.items():
        if isinstance(values, Categories):
            codes = [1] if len(values.names) == 2 else range(len(values.names))
            sources += [(f"{name}={values.names[code]}", values.codes, code) for code in codes]
        else:
            sources.append((name, np.nan_to_num(values, nan=fill[name]) if name in fill else values, None))
    if count * len(sources) > MAX_INPUT_VALUES:
        raise DataError(
            f"{count:,} rows of {len(sources):,} inputs are over the limit of {MAX_INPUT_VALUES:,} values; "
            "ignore some columns"
        )
    x = np.empty((count, len(sources)), np.float32)
    for place, (_, source, code) in enumerate(sources):
        x[:, place] = source if code is None else source == code
    return x, [name for name, _, _ in sources]
