"""Reads a column's text as numbers, in the ways that people write them, or as categories."""

from __future__ import annotations

import unicodedata
from dataclasses import dataclass

import numpy as np
import pandas as pd

from seedswarm.objectives.data.examples import DataError
from seedswarm.objectives.data.tables import key
from seedswarm.util.arrays import Floats, Integers

MARKS = {".": "point", ",": "comma"}
CURRENCIES = "$€£¥₹"
# What else may stand between thousands: spaces of three widths, and apostrophes.
GROUPING = " \u00a0\u202f'’"
# Text that begins like this is meant as a quantity, so it is never taken for a category unasked.
QUANTITY = rf"[-+−(<>~={GROUPING}{CURRENCIES}]*[.,]?[0-9０-９]"
MISSING = ("", "-", "?", "na", "n/a", "nan", "null", "#n/a", "#value!", "#div/0!", "#ref!", "#num!", "#name?")
AS_IS = "list the column in `categories` or `ignore`"


def fault(cells: pd.Series, bad: pd.Series | Integers, complaint: str) -> DataError:
    place = int(np.argmax(bad))
    return DataError(
        f"row {cells.index[place]}, column {cells.name!r:.60}: {str(cells.iloc[place])!r:.60} {complaint}"
    )


def check_filled(cells: pd.Series) -> None:
    missing = cells.isna() if is_typed(cells) else cells.str.lower().isin(MISSING)
    if missing.any():
        raise fault(cells, missing, f"is a missing value; fill it in, delete the row, or {AS_IS}")


def is_typed(cells: pd.Series) -> bool:
    return bool(cells.dtype.kind in "iuf")


def is_numeric(cells: pd.Series) -> bool:
    return is_typed(cells) or bool(cells.str.contains(f"^{QUANTITY}").any())


class Numbers:
    """A column, read with each decimal mark that suits all of its cells."""

    def __init__(self, cells: pd.Series) -> None:
        self._cells = cells
        if is_typed(cells):
            self._readings = dict.fromkeys(MARKS, cells.to_numpy(np.float64))
            return
        bare = _bare(cells)
        fits = {mark: bare.str.fullmatch(_pattern(mark)).to_numpy(bool) for mark in MARKS}
        if (neither := ~fits["."] & ~fits[","]).any():
            raise fault(cells, neither, f"is not a number; correct it, or {AS_IS}")
        self._readings = {mark: _parse(bare, mark) for mark in MARKS if fits[mark].all()}
        if not self._readings:
            odd = max(MARKS, key=lambda mark: fits[mark].sum())
            raise fault(cells, ~fits[odd], f"lacks the decimal {MARKS[odd]} of other rows; write all one way")

    @property
    def mark(self) -> str | None:
        """The decimal mark, if this column shows which it is."""
        return next(iter(self._readings)) if len(self._readings) == 1 else None

    def values(self, shown: str | None, implied: str | None) -> Floats:
        """Return the column's numbers, choosing a decimal mark if both suit it.

        `shown` is the mark that other columns or the settings show; `implied` that of the format.
        """
        first, *others = self._readings.values()
        if others and (differ := first != others[0]).any():
            # Between commas 1.234 is plain, but a quoted "1,234" comes from spreadsheets of either kind.
            plain = None if self._cells.str.contains(",", regex=False).any() else implied
            if (mark := shown or plain) is None:
                raise fault(
                    self._cells,
                    differ,
                    'may have a decimal mark or a thousands mark; set decimal = "." or ","',
                )
            first = self._readings[mark]
        if (huge := ~(np.abs(first) <= np.finfo(np.float32).max)).any():
            raise fault(self._cells, huge, "is beyond the range of float32; correct it or delete the row")
        return first


def _bare(cells: pd.Series) -> pd.Series:
    """Drop a currency sign, which every cell must share, and write a percentage as an exponent."""
    if cells.str.fullmatch(r"[-+.,\deE]*").all():
        return cells
    space = "[ \u00a0\u202f]*"
    bare = cells.str.replace("−", "-").str.replace(f"{space}%$", "e-2", regex=True)
    sign = next((sign for sign in CURRENCIES if sign in cells.iloc[0]), None)
    return bare.str.replace(f"{space}[{sign}]{space}", "", regex=True) if sign else bare


def _grouping(mark: str) -> str:
    return GROUPING + ("," if mark == "." else ".")


def _pattern(mark: str) -> str:
    whole = rf"(?:[0-9]+|[1-9][0-9]{{0,2}}(?:[{_grouping(mark)}][0-9]{{3}})+)"
    return rf"[-+]?(?:{whole}(?:[{mark}][0-9]*)?|[{mark}][0-9]+)(?:[eE][-+]?[0-9]+)?"


def _parse(bare: pd.Series, mark: str) -> Floats:
    if bare.str.contains(f"[{_grouping(mark)}]").any():
        bare = bare.str.replace(f"[{_grouping(mark)}]", "", regex=True)
    # Arrow rounds correctly, which pandas' own parser does not, so the digest is the same with any version.
    return bare.str.replace(mark, ".", regex=False).astype("float64[pyarrow]").to_numpy(np.float64)


@dataclass(frozen=True)
class Categories:
    """A column of categories: their names, and for each row the index of its name."""

    names: list[str]
    """The names, sorted without regard to case, so that TRUE and true take the same place."""
    codes: Integers

    @classmethod
    def of(cls, cells: pd.Series, asked: bool) -> Categories:
        """Read a column as categories.

        `asked` says that the settings list this column, so that whatever it holds is meant.
        """
        if is_typed(cells):
            cells = cells.map(lambda value: "" if pd.isna(value) else str(value).removesuffix(".0"))
        codes, found = pd.factorize(cells)
        spelled = [" ".join(unicodedata.normalize("NFC", text).split()) for text in found]
        names = sorted(set(spelled), key=lambda name: (key(name), name))
        if (broken := cells.str.contains("\n", regex=False)).any() and not asked:
            raise fault(cells, broken, f"spans lines; look for a stray quote, or {AS_IS}")
        first: dict[str, str] = {}
        for code, name in enumerate(spelled):
            if first.setdefault(_loose_spelling(name), name) != name and not asked:
                complaint = f"is nearly {first[_loose_spelling(name)]!r:.60}; spell both one way, or {AS_IS}"
                raise fault(cells, codes == code, complaint)
        places = {name: place for place, name in enumerate(names)}
        return cls(names, np.array([places[name] for name in spelled], np.int64)[codes])


def _loose_spelling(name: str) -> str:
    """Drop what is more often a slip than a meaning: case, width, unseen characters and a full stop."""
    return "".join(filter(str.isprintable, key(unicodedata.normalize("NFKC", name)))).rstrip(".")
