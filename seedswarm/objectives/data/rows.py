"""Finds the rows of a table that are no examples: a repeated header, and totals."""

from __future__ import annotations

import math
from collections.abc import Collection, Iterable, Mapping

import numpy as np
import pandas as pd

from seedswarm.objectives.data import cells, tables
from seedswarm.objectives.data.cells import Numbers
from seedswarm.objectives.data.examples import DataError
from seedswarm.util.arrays import Floats

# Totals are looked for in the first row, and in this many at the end, where counts and notes may follow them.
LAST_ROWS = 5
# A row holds totals if an example would look so much like them only with a smaller chance than this.
MAX_CHANCE = 1e-4
# A match that is likelier than this says nothing, since columns often rise and fall together.
WEAK = 0.03
# Rounding changes a total by at most this share.
ROUNDING = 0.02
# A last number that is this many times any other may be a total that is out of date, by up to this share.
DWARFS = 4
STALE = 0.2
# In a small table no match of numbers is beyond chance, and only such a label tells totals from an example.
LABEL = r"(?:(?:grand |sub)?totals?|sum|average|mean):?"
# A subtotal's label has its group's name beside it. A longer text is a note.
GROUP_LABEL = rf"(?:\S+ ){{0,2}}{LABEL}(?: \S+){{0,2}}"
# So many rows with a label are looked at.
MAX_LABELLED = 100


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
    """The rows at either end, or with a label, that hold the sums or the means of the rest, or of the group above."""
    index, labelled = next(iter(columns.values())).index, _labelled(columns.values(), LABEL)
    found: list[int] = []
    for place in [*range(max(len(index) - LAST_ROWS, 2), len(index)), 0]:
        # Means leave out the totals above them, and a total of subtotals does not.
        rests = [slice(end) for end in (place, *found[:1])] if place else [slice(1, min(found, default=None))]
        if (
            any(_is_total(columns.values(), numbers, place, rest, MAX_CHANCE) for rest in rests)
            or _is_subtotal(columns.values(), numbers, place, MAX_CHANCE)
            or (place in labelled and any(_is_roughly(numbers, place, rest) for rest in rests))
        ):
            found.append(place)
    labelled = _labelled(columns.values(), GROUP_LABEL)
    found += [place for place in labelled if _is_subtotal(columns.values(), numbers, place, 1)]
    return list(index[sorted(set(found))])


def _is_subtotal(
    columns: Iterable[pd.Series], numbers: Collection[Numbers], place: int, limit: float
) -> bool:
    size = _group_size(numbers, place)
    # The group is chosen to suit the row, so a match says less.
    return size > 2 and _is_total(columns, numbers, place, slice(place - size, place), limit / size**2)


def _labelled(columns: Iterable[pd.Series], pattern: str) -> list[int]:
    """The places of the rows with a text that matches, and that no other row of its column has."""
    places: set[int] = set()
    for column in columns:
        if (
            not cells.is_typed(column)
            and (has := np.asarray(column.str.lower().str.fullmatch(pattern), bool)).any()
        ):
            places.update(np.flatnonzero(has)[~column[has].duplicated(keep=False)].tolist())
    return sorted(places)[-MAX_LABELLED:]


def _is_roughly(numbers: Iterable[Numbers], place: int, rest: slice) -> bool:
    """Whether any number of a row is roughly the sum or the mean of the `rest`."""
    with np.errstate(all="ignore"):
        return any(
            np.isclose(values[place], others.sum() / np.array([1, len(others)]), rtol=STALE).any()
            for column in numbers
            for values in column.readings.values()
            if len(others := values[rest][np.isfinite(values[rest])])
        )


def _group_size(numbers: Iterable[Numbers], place: int) -> int:
    """How many of the rows above a row come nearest to adding up to its largest number."""
    filled = [
        values for column in numbers for values in column.readings.values() if np.isfinite(values[place])
    ]
    if not (filled and place):
        return 0
    values = max(filled, key=lambda values: abs(values[place]))
    with np.errstate(all="ignore"):
        return 1 + int(np.abs(np.nancumsum(values[place - 1 :: -1]) - values[place]).argmin())


def _is_total(
    columns: Iterable[pd.Series], numbers: Collection[Numbers], place: int, rest: slice, limit: float
) -> bool:
    """Whether a row's numbers and its label are too much like totals of the `rest` for that to be chance."""
    found = [
        np.min([_chances(values[place], values[rest], STALE if place else 0) for values in readings], axis=0)
        for column in numbers
        if (readings := [values for values in column.readings.values() if np.isfinite(values[place])])
    ]
    if not found:
        return False
    sums, either = np.array(found)[:, 0], np.min(found, axis=1)
    # Many an example is near a few means, and the centre point of an experiment is at all but the target's.
    matching = np.mean(either < 1)
    labelled, bare = (_combined(either if matching >= least else sums) for least in (0.5, 1))
    # A row without a label holds totals only if no example is below it.
    below = np.sum([~column.missing[place + 1 :] for column in numbers], axis=0)
    if bare < limit and not (place and (below >= len(found)).any()):
        return True
    return labelled < 0.5 and (label := _label_chance(columns, place, rest)) < 1 and label * labelled < limit


def _combined(chances: Floats) -> float:
    """The chance of the best few matches together. The more columns there are, the likelier it is that some match."""
    counts = np.arange(1, len(chances) + 1)
    log_choices = np.log(counts[::-1] / counts).cumsum()
    return math.exp((log_choices + counts * np.log(np.sort(chances))).min())


def _chances(value: float, others: Floats, staleness: float) -> tuple[float, float]:
    """The chances that an example is as near as `value` to the others' sum, and to their mean. One means no match."""
    others = others[np.isfinite(others)]
    if len(others) < 2 or not value or value in others:
        return 1, 1
    digit = 10.0 ** -len(np.format_float_positional(value, precision=6, fractional=False).partition(".")[2])
    with np.errstate(all="ignore"):
        total, largest = others.sum(), others[np.abs(others).argmax()]
        rounding = max(digit / 2, min(digit * len(others) ** 0.5, ROUNDING * abs(value)))
        stale = staleness * abs(value) * (abs(value) > DWARFS * abs(largest))
        # Below subtotals, a total is half of the sum.
        sums = [
            _near(value, total, rounding + stale, digit, others),
            _near(value, total / 2, rounding, digit, others),
        ]
        # In a series such as 1, 2, 4, 8, every number is about the same multiple of the sum before it.
        is_series = math.isclose(value / total, largest / (total - largest), rel_tol=0.02)
        return 1 if is_series else min(sums), _near(value, total / len(others), 0.6 * digit, digit, others)


def _near(value: float, wanted: float, slack: float, digit: float, others: Floats) -> float:
    """The chance that a number like the others is this near to `wanted`, from how densely they lie around it."""
    if not (miss := abs(value - wanted)) <= slack + 1e-5 * abs(value):
        return 1
    nearest = math.isqrt(len(others))
    reach = np.partition(np.abs(others - wanted), nearest - 1)[nearest - 1]
    chance = max(miss, digit / 2) / reach * nearest / len(others)
    return float(chance) if chance < WEAK else 1


def _label_chance(columns: Iterable[pd.Series], place: int, rest: slice) -> float:
    """The chance that an example has a text as unusual as this row's: a blank, or a word that no other row has."""
    least = 1.0
    for column in columns:
        own = cells.as_text(column.iloc[[place]])
        if cells.is_quantity(own).any():
            continue
        others = cells.as_text(column.iloc[rest])
        if not others.isin(own).any():
            as_odd = ~others.duplicated(keep=False) & ~cells.is_quantity(others) & (own.iloc[0] != "")
            least = min(least, (1 + as_odd.sum()) / (1 + len(others)))
    return least
