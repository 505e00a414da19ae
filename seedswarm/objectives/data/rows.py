"""Finds the rows of a table that are no examples: a repeated header, and totals."""

from __future__ import annotations

from collections.abc import Collection, Mapping

import numpy as np
import pandas as pd

from seedswarm.core.arrays import Floats, Integers
from seedswarm.objectives.data import cells, tables
from seedswarm.objectives.data.cells import Booleans, Numbers
from seedswarm.objectives.data.examples import DataError

# Totals are looked for in the first row, and in this many at the end, such as sums, means and counts.
LAST_ROWS = 3
# In lower case. A subtotal's label has its group's name before it.
LABEL = r"(?:(?:.+ |sub)?totals?|sum|average|mean):?"
# A total that was typed in may be out of date, by up to this share.
STALE = 0.2
# Any sum or mean of fewer rows is too often met by chance.
FEWEST_ROWS = 3


def repeated_headers(columns: Mapping[str, pd.Series]) -> list[int]:
    """The rows that hold the columns' names again, as files that were joined end to end do."""
    names = tables.text(pd.Series(list(columns)))
    if any(map(cells.is_typed, columns.values())) or cells.is_quantity(names).all():
        return []

    def name(text: str) -> str:
        # A later file's byte-order mark stays, and keeps the quotes after it from being read as such.
        return tables.key(text.lstrip("\ufeff").strip('"'))

    found = next(iter(columns.values())).index
    for column in columns.values():
        left = column[found]
        found = left.index[left.isin([text for text in left.unique() if name(text) in columns])]
    headers = []
    for row, *texts in zip(found, *(column[found] for column in columns.values()), strict=True):
        if (keys := list(map(name, texts))) == list(columns):
            headers.append(row)
        elif set(keys) == set(columns):
            raise DataError(
                f"row {row} is a header with the columns in another order; give all rows one order"
            )
    return headers


def totals(columns: Mapping[str, pd.Series], numbers: Collection[Numbers]) -> list[int]:
    """The rows in which most numbers are the sums of the other rows, or of a group above.

    In a row with a label, half of them will do, and means and rough sums count too. Only rows with a label, and a few
    at the ends, are looked at.
    """
    index = next(iter(columns.values())).index
    labelled, odd = np.any([_labels(column) for column in columns.values()], axis=0)
    with_numbers = np.flatnonzero(np.any([~column.missing for column in numbers], axis=0)).tolist()
    is_example = np.ones(len(index), bool)
    # The first row comes last, once any other totals are known.
    for place in (*sorted({*np.flatnonzero(labelled).tolist(), *with_numbers[-LAST_ROWS:]} - {0}), 0):
        others = np.flatnonzero(is_example[:place]) if place else np.flatnonzero(is_example)[1:]
        groups = [others]
        if odd[place] and place:
            # Odd rows above may be subtotals, which end a group and are no part of the total.
            start = np.flatnonzero(odd[:place]).max(initial=-1) + 1
            groups += [np.arange(start, place), others[~odd[others]]]
        is_example[place] = not any(_sums_up(numbers, place, group, labelled[place]) for group in groups)
    return list(index[~is_example])


def _labels(column: pd.Series) -> tuple[Booleans, Booleans]:
    """Which cells are labels, and which are odd.

    A text that no other row has is odd if it is empty, or among categories. It is a label if it is a word for a total,
    or the column's only odd text.
    """
    if cells.is_typed(column):
        return (nothing := np.zeros(len(column), bool)), nothing
    text = column.mask(cells.is_missing(column), "")
    is_number, is_unique = cells.is_quantity(text), ~text.duplicated(keep=False).to_numpy()
    named = is_unique & np.asarray(text.str.lower().str.fullmatch(LABEL), bool)
    odd = is_unique & (is_number.mean() < 0.5) & (np.asarray(text == "", bool) | (is_unique.mean() < 0.5))
    return named | (odd & (odd.sum() == 1)), named | odd


def _sums_up(numbers: Collection[Numbers], place: int, group: Integers, is_labelled: bool) -> bool:
    matches = [
        any(_matches(values[place], values[group], is_labelled) for values in column.readings.values())
        for column in numbers
        if not column.missing[place]
    ]
    share = sum(matches) / max(1, len(matches))
    return share >= 0.5 if is_labelled else share > 0.5


def _matches(value: float, others: Floats, is_labelled: bool) -> bool:
    """Whether a number is the sum of the others, to its last digit; or beside a label, nearly so, or their mean."""
    others = others[np.isfinite(others)]
    if np.count_nonzero(others) < FEWEST_ROWS or value in others:
        return False
    decimals = len(np.format_float_positional(value, precision=6, fractional=False).partition(".")[2])
    rounding = 0.5 * 10.0**-decimals + 1e-5 * abs(value)
    with np.errstate(all="ignore"):
        miss = abs(value - others.sum())
        if is_labelled and min(miss, abs(value - others.mean())) <= rounding:
            return True
        # An example among numbers of both signs often equals their sum.
        return abs(value) > np.abs(others).max() and miss <= (STALE * abs(value) if is_labelled else rounding)
