"""Finds the rows of a table that are no examples: a repeated header, units, and totals."""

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
# A word for a total, in lower case. A subtotal's may have its group's name before it.
WORD = r"(?:(?:.+ |sub)?totals?|sum|average|mean):?"
# Each row that is looked at costs a pass over the table.
MAX_WORDED_ROWS = 100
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


def column_numbers(columns: Mapping[str, pd.Series], heads: pd.Index) -> list[int]:
    """Those of the `heads` that number the columns (1), (2) and so on, which would be read as negative values."""
    numbers = {f"({number})" for number in range(1, len(columns) + 1)}
    found = zip(heads, *(column[heads] for column in columns.values()), strict=True)
    return [row for row, *texts in found if set(texts) == numbers]


def units(columns: Mapping[str, pd.Series], asked: Collection[str], heads: pd.Index) -> list[int]:
    """Those of the `heads`, the rows just under a header, that give the columns' units.

    A row of units has a word and no number in the columns of numbers. In the others it fills fewer cells, and with
    no text that another row has. The columns that are `asked` to be categories hold no numbers.
    """
    numeric = {name for name in columns if name not in asked and _holds_numbers(columns[name].drop(heads))}
    tops = {name: cells.as_text(column[heads]) for name, column in columns.items()}
    if all(cells.is_quantity(tops[name]).all() for name in numeric):
        return []
    above_numbers, above_texts = np.zeros((2, len(heads)), int)
    has_word, is_example = np.zeros((2, len(heads)), bool)
    for name, top in tops.items():
        # A name that is merged down from the header says nothing.
        filled = ~cells.is_missing(top) & np.asarray(top != top.name, bool)
        if name in numeric:
            above_numbers += filled
            has_word |= filled & ~cells.is_quantity(top)
            is_example |= np.isfinite(list(Numbers(top).readings.values())).any(axis=0)
        else:
            above_texts += filled
            is_example |= filled & np.asarray(top.isin(cells.as_text(columns[name].drop(heads))), bool)
    return list(heads[has_word & (above_numbers > above_texts) & ~is_example])


def _holds_numbers(column: pd.Series) -> bool:
    is_quantity = cells.is_quantity(column)
    return bool(is_quantity.sum() > (~cells.is_missing(column[~is_quantity])).sum())


def totals(columns: Mapping[str, pd.Series], numbers: Collection[Numbers]) -> list[int]:
    """The rows in which most numbers are the sums of the rows above, or of their group; in the first row, below.

    In a row with a label, half of them will do, and means and rough sums count too. Only rows with a word for a total,
    and a few at the ends, are looked at.
    """
    index = next(iter(columns.values())).index
    worded, labelled, odd = np.any([_marks(column) for column in columns.values()], axis=0)
    with_numbers = np.flatnonzero(np.any([~column.missing for column in numbers], axis=0)).tolist()
    places = {*np.flatnonzero(worded)[-MAX_WORDED_ROWS:].tolist(), *with_numbers[-LAST_ROWS:]}
    is_example = np.ones(len(index), bool)
    # The first row comes last, once any other totals are known.
    for place in (*sorted(places - {0}), 0):
        others = np.flatnonzero(is_example[:place]) if place else np.flatnonzero(is_example)[1:]
        groups = [others]
        if odd[place] and place:
            # Odd rows above may be subtotals, which end a group and are no part of the total.
            start = np.flatnonzero(odd[:place]).max(initial=-1) + 1
            groups += [np.arange(start, place), others[~odd[others]]]
        is_example[place] = not any(_sums_up(numbers, place, group, labelled[place]) for group in groups)
    return list(index[~is_example])


def _marks(column: pd.Series) -> Booleans:
    """Three rows of flags: which cells are a word for a total, which are a label, and which are odd.

    A cell is odd if it is such a word, or if no other row has it and it is empty or among categories. A label is an odd
    cell that is the only one in its column, or such a word that is not repeated, since `average` may be a category.
    """
    if cells.is_typed(column):
        return np.zeros((3, len(column)), bool)
    text = column.mask(cells.is_missing(column), "")
    is_unique, is_text = ~text.duplicated(keep=False).to_numpy(), cells.is_quantity(text).mean() < 0.5
    worded = np.asarray(text.str.lower().str.fullmatch(WORD), bool)
    odd = worded | (is_unique & is_text & (np.asarray(text == "", bool) | (is_unique.mean() < 0.5)))
    return np.array([worded, (worded & is_unique) | (odd & (odd.sum() == 1)), odd])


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
