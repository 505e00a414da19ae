"""Reads the sheets of an .xlsx workbook as text, which then takes the same path as a CSV file's."""

from __future__ import annotations

import io
import re
import warnings
import zipfile
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime, time
from decimal import Decimal
from itertools import islice
from typing import Any

import openpyxl
from openpyxl.utils import range_boundaries
from openpyxl.utils.escape import unescape
from openpyxl.xml.constants import ARC_WORKBOOK, SHEET_MAIN_NS
from openpyxl.xml.functions import iterparse

from seedswarm.objectives.data.examples import DataError

# Every worker parses the XML, which takes far longer than the same table in CSV.
MAX_UNPACKED_BYTES = 1 << 26
# Empty cells count too, since a small file can place a cell at the far end of every row.
MAX_CELLS = 1 << 24
# Any number of cells may share one long text.
MAX_LETTERS = 1 << 26
# The first rows of each are read, to find the table.
MAX_SHEETS = 256
# Excel's own limit.
MAX_ROWS = 1 << 20
# What a spreadsheet shows of a number, and saves in CSV.
DIGITS = 15
# The format allows no others, and zipfile would unpack those without a bound.
METHODS = {zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED}
ROW, FORMULA, VALUE, MERGED = (f"{{{SHEET_MAIN_NS}}}{tag}" for tag in ("row", "f", "v", "mergeCell"))


class StoredNumber(str):
    """The text of a cell that holds a number. It has a decimal point, whatever the writer's language."""


# The cells that are not empty: by row number, and then by place in the row, from 0.
Rows = dict[int, dict[int, str]]


def visible_sheets(content: bytes) -> list[Worksheet]:
    with _reading(), zipfile.ZipFile(io.BytesIO(content)) as archive:
        parts = archive.infolist()
        if ARC_WORKBOOK not in archive.namelist() or any(part.compress_type not in METHODS for part in parts):
            raise DataError(
                "the file is a zip archive, but no .xlsx workbook; unpack it, "
                "or if it is an .ods or .xlsb file, save it as .xlsx"
            )
        _check_limit(sum(part.file_size for part in parts), MAX_UNPACKED_BYTES, "bytes when unpacked")
        with archive.open(ARC_WORKBOOK) as part:
            index = part.read(MAX_UNPACKED_BYTES)
        _check_limit(len(re.findall(rb"[<:]sheet\s", index)), MAX_SHEETS, "sheets")
        from_script = bool(re.search(rb'fullCalcOnLoad="(1|true)"', index))
        book = openpyxl.load_workbook(io.BytesIO(content), read_only=True, data_only=True, keep_links=False)
        if not book.worksheets:
            raise DataError(
                "the workbook has no sheet that can be read; save it as a plain .xlsx, not as Strict Open XML"
            )
        return [Worksheet(sheet, from_script) for sheet in book.worksheets if sheet.sheet_state == "visible"]


class Worksheet:
    """One sheet of a workbook, which is parsed only as far as it is read."""

    def __init__(self, sheet: Any, from_script: bool) -> None:
        # The size that a file states is often wrong.
        sheet.reset_dimensions()
        self._sheet, self.title = sheet, str(sheet.title)
        self._from_script = from_script
        """Whether the workbook asks to be calculated when it is opened. A script then saves 0 for a formula."""

    def head(self, count: int) -> list[list[str]]:
        """The texts in each of the first rows."""
        with _reading():
            return [list(texts.values()) for _, texts in islice(self._each_row(), count)]

    def rows(self) -> Rows:
        """The whole sheet. A cell that is merged down several rows gives its value to each."""
        with _reading():
            rows = {number: texts for number, texts in self._each_row() if texts}
            places = {place for texts in rows.values() for place in texts}
            _check_limit(len(rows) * len(places), MAX_CELLS, "cells")
            last, letters = max(rows, default=0), 0
            for left, top, _, bottom in map(range_boundaries, self._check_formulas_and_find_merges()):
                if text := rows.get(top, {}).get(left - 1):
                    below = range(top + 1, min(bottom, last) + 1)
                    _check_limit(letters := letters + len(below) * len(text), MAX_LETTERS, "letters")
                    for number in filter(rows.__contains__, below):
                        rows[number][left - 1] = text
            return rows

    def _each_row(self) -> Iterator[tuple[int, dict[int, str]]]:
        passed = letters = 0
        for number, row in enumerate(self._sheet.iter_rows(), 1):
            _check_limit(number, MAX_ROWS, "rows")
            _check_limit(passed := passed + len(row), MAX_CELLS, "cells")
            filled = {place: cell for place, cell in enumerate(row) if cell.value is not None}
            letters += sum(len(cell.value) for cell in filled.values() if isinstance(cell.value, str))
            _check_limit(letters, MAX_LETTERS, "letters")
            yield number, {place: text for place, cell in filled.items() if (text := _text(cell))}

    def _check_formulas_and_find_merges(self) -> list[str]:
        """Look in the XML for what openpyxl leaves out of a sheet's values: formulas, and merged ranges."""
        with self._sheet._get_source() as source:
            xml = source.read(MAX_UNPACKED_BYTES)
        # Most sheets have neither, and need not be parsed again.
        if not re.search(rb"[<:](f|mergeCell)\b", xml):
            return []
        merges = []
        for _, element in iterparse(io.BytesIO(xml)):
            if element.tag == MERGED:
                merges.append(element.get("ref"))
            elif element.tag == ROW:
                if (cell := next(filter(self._is_uncalculated, element), None)) is not None:
                    raise DataError(
                        f"cell {cell.get('r')} has a formula that was never calculated; "
                        "open the workbook in a spreadsheet, recalculate it and save it"
                    )
                element.clear()
        return merges

    def _is_uncalculated(self, cell: Any) -> bool:
        if cell.find(FORMULA) is None or cell.get("t") == "str":
            return False
        value = cell.findtext(VALUE)
        return not value or (self._from_script and value == "0")


def by_column(rows: Rows) -> dict[int, dict[int, str]]:
    """The same cells by their place in a row, in order, and then by row number."""
    columns: dict[int, dict[int, str]] = defaultdict(dict)
    for number, texts in rows.items():
        for place, text in texts.items():
            columns[place][number] = text
    return dict(sorted(columns.items()))


def _text(cell: Any) -> str:
    """Spell a cell's value. A number keeps its digits, even where its format rounds it."""
    value = cell.value
    if isinstance(value, bool):
        return str(value).upper()
    if isinstance(value, int | float):
        digits = f"{value:.{DIGITS}g}"
        is_percentage = cell.number_format.endswith(("0%", "0 %"))
        return StoredNumber(f"{Decimal(digits).scaleb(2):f}%" if is_percentage else digits)
    if isinstance(value, datetime) and value.time() == time():
        return str(value.date())
    return unescape(str(value)).strip()


def _check_limit(count: int, limit: int, what: str) -> None:
    if count > limit:
        raise DataError(f"the workbook is over the limit of {limit:,} {what}; save the table's sheet as CSV")


@contextmanager
def _reading() -> Iterator[None]:
    """Report any failure of openpyxl as damage, since it has no error of its own. Its warnings are about saving."""
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    except (DataError, MemoryError):
        raise
    except Exception as error:
        cause = str(error.__cause__ or error)
        raise DataError(
            f"the workbook is truncated or damaged ({cause:.200}); copy it again, or open it and save it as .xlsx"
        ) from error
