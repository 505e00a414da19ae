"""Reads a column's text as numbers, in the ways that people write them, or as categories."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from seedswarm.core.arrays import Floats, Integers
from seedswarm.objectives.data.examples import DataError
from seedswarm.objectives.data.tables import key, text

Booleans = NDArray[np.bool_]

MARKS = {".": "point", ",": "comma"}
CURRENCIES = "$€£¥₹"
# What else may stand between thousands: spaces of three widths, and apostrophes.
GROUPING = " \u00a0\u202f'’"
# Text that begins like this is meant as a quantity, so it is never taken for a category unasked.
QUANTITY = rf"[-+−(<>~={GROUPING}{CURRENCIES}]*[.,]?[0-9０-９]"
# In lower case: nothing but dashes, dots or question marks, a database's word for it, or a spreadsheet's error.
MISSING = r"[-–—.?]*|[#<]?n/?a>?|nan|null|#[^ ]+[!?]"
# A number within text: one with a decimal or thousands mark, or one that is not joined to a letter.
INNER_NUMBER = re.compile(r"\d+(?:[.,]\d+)+|\b\d+")
# A column with more different texts holds names or free text rather than categories.
MAX_CATEGORIES = 256
# So does one whose texts hardly repeat, unless they are this few.
FEW_CATEGORIES = 8
# A column with more different numbers loses its meaning as categories, so no message advises that.
FEW_NUMBERS = 24


def fault(cells: pd.Series, bad: pd.Series | Booleans, complaint: str) -> DataError:
    place = int(np.argmax(bad))
    return DataError(
        f"row {cells.index[place]}, column {cells.name!r:.60}: {str(cells.iloc[place])!r:.60} {complaint}"
    )


def is_typed(cells: pd.Series) -> bool:
    return bool(cells.dtype.kind in "iuf")


def as_text(cells: pd.Series) -> pd.Series:
    if not is_typed(cells):
        return cells
    return text(cells.map(lambda value: "" if pd.isna(value) else str(value).removesuffix(".0")))


def is_missing(cells: pd.Series) -> Booleans:
    found = cells.isna() if is_typed(cells) else cells.str.lower().str.fullmatch(f"(?:{MISSING})")
    return np.asarray(found, bool)


def is_quantity(cells: pd.Series) -> Booleans:
    return np.asarray(cells.notna() if is_typed(cells) else cells.str.contains(f"^{QUANTITY}"), bool)


def _as_is(cells: pd.Series) -> str:
    """The advice for a column that is right as it stands. Categories are offered only where they would be few."""
    has_digits = 2 * cells.str.contains("[0-9]").sum() > len(cells)
    few = cells.nunique() <= (FEW_NUMBERS if has_digits else MAX_CATEGORIES)
    return "list the column in `categories` or `ignore`" if few else "list the column in `ignore`"


class Numbers:
    """A column, read with each decimal mark. The rows that a workbook `stored` as numbers suit both."""

    def __init__(self, cells: pd.Series, stored: Sequence[int] = ()) -> None:
        self._cells, self.missing = cells, is_missing(cells)
        self.readings: dict[str, Floats]
        """For each mark, the cells' values: NaN where one is missing, or is no number with that mark."""
        if is_typed(cells):
            self.readings = dict.fromkeys(MARKS, cells.to_numpy(np.float64, na_value=np.nan))
        elif (bare := _bare(cells.mask(self.missing, ""))).str.contains("[.,]").any():
            point = _parse(bare, ".")
            self.readings = {".": point, ",": np.where(cells.index.isin(stored), point, _parse(bare, ","))}
        else:
            self.readings = dict.fromkeys(MARKS, _parse(bare, "."))
        self._misfits = {mark: np.isnan(values) & ~self.missing for mark, values in self.readings.items()}
        self.marks = [mark for mark in MARKS if not self._misfits[mark].any()]
        """The decimal marks that suit every cell."""

    def check(self, required: bool) -> None:
        """Raise DataError unless one mark suits every cell. Where numbers are `required`, nothing else is advised."""
        cells = self._cells
        if (neither := self._misfits["."] & self._misfits[","]).any():
            if neither[0] and not neither[1:].any():
                units = "correct it, or delete the row if it holds units"
                raise fault(cells, neither, f"is not a number, unlike those below; {units}")
            if required:
                classes = "" if is_quantity(cells)[neither].all() else ', or for classes set use = "classify"'
                raise fault(cells, neither, f"is not a number; correct it{classes}")
            if (begins := is_quantity(cells)).sum() < (neither & ~begins).sum():
                complaint = f"begins like a number, unlike most; correct it, or {_as_is(cells)}"
                raise fault(cells, begins, complaint)
            raise fault(cells, neither, f"is not a number; correct it, or {_as_is(cells)}")
        if not self.marks:
            usual = min(MARKS, key=lambda mark: self._misfits[mark].sum())
            complaint = f"lacks the decimal {MARKS[usual]} of other rows; write all one way"
            raise fault(cells, self._misfits[usual], complaint)

    def values(self, preferred: str | None, implied: str | None) -> Floats:
        """Return the column's numbers, with NaN for those that are missing.

        If both marks suit it, that of the settings or the other columns is `preferred` to the one `implied` by the
        format.
        """
        cells = self._cells
        values = self.readings[self.marks[0]]
        if (differ := (values != self.readings[self.marks[-1]]) & ~self.missing).any():
            # Between commas 1.234 is plain, but a quoted "1,234" comes from spreadsheets of either kind.
            plain = None if cells.str.contains(",", regex=False).any() else implied
            if (mark := preferred or plain) is None:
                complaint = 'may have a decimal mark or a thousands mark; set decimal = "." or ","'
                raise fault(cells, differ, complaint)
            values = self.readings[mark]
        if (huge := np.abs(values) > np.finfo(np.float32).max).any():
            raise fault(cells, huge, "is beyond the range of float32; correct it or delete the row")
        return values

    def check_percentages(self, values: Floats) -> None:
        """Raise DataError if a plain number among percentages is too large to be a fraction like them."""
        if is_typed(self._cells) or not (signed := np.asarray(self._cells.str.contains("%"), bool)).any():
            return
        if (bare := np.abs(values) > max(1, 2 * np.abs(values[signed]).max())).any():
            raise fault(self._cells, bare, "lacks the % of other rows; write all one way")

    @property
    def is_money(self) -> bool:
        return not is_typed(self._cells) and bool(self._cells.str.contains(f"[{CURRENCIES}]").any())

    def check_mark(self, values: Floats, mark: str) -> None:
        """Raise DataError if the column's own decimal mark gave a cell another value than the settings' would."""
        if (overruled := np.abs(self.readings[mark] - values) > 0).any():
            other = self._cells[self._misfits[mark]].iloc[0]
            complaint = (
                f'is in doubt, since decimal = "{mark}" but the column has {other!r:.60}; write all one way'
            )
            raise fault(self._cells, overruled, complaint)


def _bare(cells: pd.Series) -> pd.Series:
    """Drop a currency sign, which every cell must share. Write parentheses as a minus, and % as an exponent."""
    if cells.str.fullmatch(r"[-+.,\deE]*").all():
        return cells
    space = "[ \u00a0\u202f]*"
    bare = cells.str.replace("−", "-").str.replace(f"{space}%([)]?)$", r"e-2\1", regex=True)
    first = cells.iloc[np.argmax(cells != "")]
    sign = next((sign for sign in CURRENCIES if sign in first), None)
    if sign:
        bare = bare.str.replace(f"{space}[{sign}]{space}", "", regex=True)
    return bare.str.replace(f"^[(]{space}([^()]*?){space}[)](e-2)?$", r"-\1\2", regex=True)


def _grouping(mark: str) -> str:
    return GROUPING + ("," if mark == "." else ".")


def _pattern(mark: str) -> str:
    whole = rf"(?:[0-9]+|[1-9][0-9]{{0,2}}(?:[{_grouping(mark)}][0-9]{{3}})+)"
    return rf"[-+]?(?:{whole}(?:[{mark}][0-9]*)?|[{mark}][0-9]+)(?:[eE][-+]?[0-9]+)?"


def _parse(bare: pd.Series, mark: str) -> Floats:
    bare = bare.where(bare.str.fullmatch(_pattern(mark)))
    if bare.str.contains(f"[{_grouping(mark)}]").any():
        bare = bare.str.replace(f"[{_grouping(mark)}]", "", regex=True)
    bare = bare.str.replace(mark, ".", regex=False)
    # Arrow rounds correctly, which pandas' own parser does not, so the digest is the same with any version.
    return bare.astype("float64[pyarrow]").to_numpy(np.float64, na_value=np.nan)


@dataclass(frozen=True)
class Categories:
    """A column of categories: their names, and for each row the index of its name."""

    names: list[str]
    """The names, sorted without regard to case, so that TRUE and true take the same place."""
    codes: Integers

    @classmethod
    def of(cls, cells: pd.Series) -> Categories:
        codes, found = pd.factorize(as_text(cells))
        spelled = [" ".join(unicodedata.normalize("NFC", each).split()) for each in found]
        names = sorted(set(spelled), key=lambda name: (key(name), name))
        places = {name: place for place, name in enumerate(names)}
        return cls(names, np.array([places[name] for name in spelled], np.int64)[codes])

    def check(self, cells: pd.Series, is_input: bool) -> None:
        """Raise DataError if these cells, which the settings do not call categories, seem to be something else."""
        if is_input and (measured := _measured(self.names)):
            complaint = (
                f"has a number within text, as amounts and dates do; write plain numbers, or {_as_is(cells)}"
            )
            raise fault(cells, np.isin(self.codes, measured), complaint)
        if is_input and len(self.names) > max(FEW_CATEGORIES, min(MAX_CATEGORIES, len(cells) // 2)):
            raise DataError(
                f"column {cells.name!r:.60} has {len(self.names):,} different texts in {len(cells):,} rows, "
                f"as names or notes do; {_as_is(cells)}"
            )
        if (broken := cells.str.contains("\n", regex=False)).any():
            raise fault(cells, broken, f"spans lines; look for a stray quote, or {_as_is(cells)}")
        first: dict[str, str] = {}
        for code in pd.unique(self.codes):
            name = self.names[code]
            if (other := first.setdefault(_loose_spelling(name), name)) != name:
                complaint = f"is nearly {other!r:.60}; spell both one way, or {_as_is(cells)}"
                raise fault(cells, self.codes == code, complaint)


def _measured(names: list[str]) -> list[int]:
    """The places of the names that hold amounts or dates, if most do.

    Numbers that only tell categories apart do not count: a single digit, or one each that counts up.
    """
    found = {place: numbers for place, name in enumerate(names) if (numbers := INNER_NUMBER.findall(name))}
    serial = {
        int(first) for first, *more in found.values() if not more and first.isdecimal() and len(first) < 20
    }
    if len(serial) == len(found) > 1 and max(serial) - min(serial) < 2 * len(serial):
        return []
    places = [place for place, numbers in found.items() if max(map(len, numbers)) > 1]
    return places if places and 2 * len(found) > len(names) > 1 else []


def _loose_spelling(name: str) -> str:
    """Drop what is more often a slip than a meaning: case, width, unseen characters and a full stop."""
    return "".join(filter(str.isprintable, key(unicodedata.normalize("NFKC", name)))).rstrip(".")
