"""Reads a CSV, .xlsx or Parquet file into named columns, whatever a spreadsheet has put around them."""

from __future__ import annotations

import codecs
import csv
import io
import logging
import re
import unicodedata
from collections import Counter
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import islice, pairwise
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from seedswarm.objectives.data.examples import DataError
from seedswarm.util import extras

log = logging.getLogger("seedswarm")

# A table is held as text first, which takes several times its size.
MAX_FILE_BYTES = 1 << 28
MAX_CELLS = 1 << 27
MAX_COLUMNS = 1 << 14
# The header must be among this many rows.
HEAD_ROWS = 100
DELIMITERS = ",;\t|"
TEXT = "string[pyarrow]"
# How files begin. Excel's old format also holds any workbook that has a password.
PARQUET, ZIP, OLD_EXCEL = b"PAR1", b"PK\x03\x04", b"\xd0\xcf\x11\xe0"
# Python's text codecs that are not for files. Punycode takes time that grows with the square of the length.
SPECIAL_CODECS = {"idna", "punycode", "raw-unicode-escape", "undefined", "unicode-escape"}


@dataclass(frozen=True)
class Sheet:
    """A table's columns, as they were read from a file."""

    columns: dict[str, pd.Series]
    """The columns by `key` of the name, sorted. Each holds numbers or stripped text, indexed by row number."""
    decimal: str | None
    """The decimal mark that the format implies."""
    stored: Mapping[str, list[int]] = field(default_factory=dict)
    """For each column of a workbook, the rows whose text spells a stored number, with a decimal point."""
    where: str = ""
    """What begins a message about the table, to say which of a workbook's sheets it is."""


def key(name: str) -> str:
    """Normalise a name, so that names which look the same are equal."""
    return " ".join(unicodedata.normalize("NFC", name).casefold().split())


def read(path: Path, target: str, encoding: str) -> Sheet:
    """Read a table. Only CSV needs the `encoding`, since the other formats have their own.

    The header is the first row that names the target, so that no title can be taken for it.
    """
    _check_encoding(encoding)
    with path.open("rb") as file:
        if path.stat().st_size > MAX_FILE_BYTES:
            raise DataError(f"the file is over the limit of {MAX_FILE_BYTES:,} bytes; save it as .npz")
        content = file.read(MAX_FILE_BYTES)
    if content.startswith(OLD_EXCEL):
        raise DataError("the file is an .xls workbook, or has a password; save it as .xlsx, with no password")
    if content.startswith(PARQUET):
        sheet = _read_parquet(content)
    elif content.startswith(ZIP):
        sheet = _read_workbook(content, target)
    else:
        sheet = _read_text(content, target, encoding)
    if not any(map(len, sheet.columns.values())):
        raise DataError(f"{sheet.where}the table has no rows below its header")
    return sheet


def _check_encoding(encoding: str) -> None:
    with suppress(LookupError, ValueError):
        # Encoding a letter fails for a codec that is not for text, such as zlib.
        if codecs.lookup(encoding).name not in SPECIAL_CODECS and "a".encode(encoding):
            return
    raise DataError(
        f'encoding = {encoding!r:.60} is not the name of an encoding; give one such as "cp1252" or "utf-16"'
    )


def _read_parquet(content: bytes) -> Sheet:
    try:
        file = pq.ParquetFile(pa.BufferReader(content))
        _check_size(file.metadata.num_rows, file.metadata.num_columns)
        frame = file.read(use_threads=False).to_pandas()
    except (pa.ArrowException, OSError, ValueError, KeyError, TypeError) as error:
        raise DataError(f"the Parquet file is truncated or damaged ({error}); copy it again") from error
    frame.index = range(1, len(frame) + 1)
    columns = [
        (str(name), cells if cells.dtype.kind in "iuf" else text(cells)) for name, cells in frame.items()
    ]
    return Sheet(_by_name(columns), ".")


def _read_workbook(content: bytes, target: str) -> Sheet:
    """Read the first visible sheet that has a header."""
    extras.require("a workbook", "tables", "openpyxl", "defusedxml")
    from seedswarm.objectives.data import workbooks  # It needs openpyxl.

    sheets, found = workbooks.visible_sheets(content), []
    widest: list[str] = []
    for each in sheets:
        named = _names(each.head(HEAD_ROWS))
        widest = max([widest, *named], key=len)
        if (header := _header(named, target)) is not None:
            found.append((each, header))
    if not found:
        raise DataError(
            f"no visible sheet has a row that names the target {target!r:.60} beside other columns; the widest "
            f"holds {widest!r:.200}; correct `target`, or unhide the table's sheet"
        )
    (sheet, header), *later = found
    if later:
        log.warning(
            "Only sheet %.60r is read, though %.60r also names the target.", sheet.title, later[0][0].title
        )
    where = f"in sheet {sheet.title!r:.60}, the first that names the target, " if len(sheets) > 1 else ""
    try:
        rows = {number: texts for number, texts in sheet.rows().items() if number > header}
        columns = workbooks.by_column(rows)
        _check_size(len(rows), len(columns))
        stored = {
            key(texts.get(header + 1, "")): [
                number for number, cell in texts.items() if isinstance(cell, workbooks.StoredNumber)
            ]
            for texts in columns.values()
        }
        return Sheet(_below_header(pd.DataFrame(columns, list(rows), dtype=TEXT)), None, stored, where)
    except DataError as fault:
        raise DataError(f"{where}{fault}") from None


def _read_text(content: bytes, target: str, encoding: str) -> Sheet:
    try:
        return _read_csv(content.decode(encoding).removeprefix("\ufeff"), target, encoding)
    except (DataError, UnicodeError) as fault:
        if re.search("[\0-\x08]", content[:1024].decode(encoding, "ignore")):
            raise DataError(
                f"the file is not {encoding} text; if it is a compressed file, unpack it, "
                'and if it is Excel\'s Unicode Text, set encoding = "utf-16"'
            ) from None
        if isinstance(fault, DataError):
            raise
        where = "the file"
        if isinstance(fault, UnicodeDecodeError):
            before = fault.object[: fault.start].decode(encoding, "ignore")
            breaks = before.count("\n") or before.count("\r")
            where = f"line {breaks + 1}"
        raise DataError(
            f"{where} is not {encoding} text; set `encoding` to the file's own, such as "
            '"cp1252" for Excel in western Europe and the Americas, or save it as CSV UTF-8'
        ) from None


def _read_csv(source: str, target: str, encoding: str) -> Sheet:
    try:
        delimiter, header, width = _find_header(source, target, encoding)
        _check_size(source.count("\n") or source.count("\r"), width)
        frame = pd.read_csv(
            io.StringIO(source, newline=None),
            sep=delimiter,
            names=range(width),
            dtype=TEXT,
            na_filter=False,
            skip_blank_lines=False,
            skipinitialspace=True,
        )
    except (pd.errors.ParserError, csv.Error) as error:
        cause = str(error).rpartition("C error: ")[2].strip()
        raise DataError(f"the rows do not line up ({cause}); look for a stray quote or separator") from None
    frame.index += 1
    return Sheet(_below_header(frame.iloc[header:]), "." if delimiter == "," else None)


def _below_header(frame: pd.DataFrame) -> dict[str, pd.Series]:
    """The columns of a grid of text whose first row is the header, without empty rows."""
    frame = frame.apply(text)
    names, body = frame.iloc[0], frame.iloc[1:]
    body = body[(body != "").any(axis=1)]
    return _by_name(
        [(names[place], cells) for place, cells in body.items() if _is_used(place, names[place], cells)]
    )


def _names(rows: list[list[str]]) -> list[list[str]]:
    return [[name for name in map(key, row) if name] for row in rows]


def _header(named: list[list[str]], target: str) -> int | None:
    """The number of rows above the first that names the target beside other columns."""
    return next((above for above, names in enumerate(named) if len(names) > 1 and key(target) in names), None)


def _find_header(source: str, target: str, encoding: str) -> tuple[str, int, int]:
    """The delimiter, the number of rows above the header, and the table's width."""
    found, tops = [], []
    for delimiter in DELIMITERS:
        head = io.StringIO(source[: 1 << 22], newline=None)
        reader = csv.reader(head, delimiter=delimiter, skipinitialspace=True)
        rows: list[list[str]] = []
        # With the wrong delimiter, a quote may open a field that never ends.
        with suppress(csv.Error):
            rows.extend(islice(reader, HEAD_ROWS))
        named = _names(rows)
        tops.append(max(named, key=len, default=[]))
        if (header := _header(named, target)) is not None:
            found.append((header, -len(named[header]), delimiter, max(map(len, rows))))
    if not found:
        raise _no_header(max(tops, key=len), source, target, encoding)
    header, _, delimiter, width = min(found)
    return delimiter, header, width


def _no_header(widest: list[str], source: str, target: str, encoding: str) -> DataError:
    """Say why no header was found, given the row that some delimiter split into the most cells."""
    lines = [key(line) for line in source[: 1 << 16].splitlines() if line.strip()][:HEAD_ROWS]
    for line, below in pairwise(lines):
        alike = len(widest) < 2 or len(line.split()) == len(below.split()) > 1
        if alike and key(target) in line and line != key(target) and not set(line) & set(DELIMITERS):
            return DataError(
                f"the columns of {line!r:.100} are separated by spaces or another sign; "
                "separate them with commas, semicolons, tabs or |"
            )
    seen = f"the widest holds {widest!r:.200}" if widest else "the file is empty"
    if encoding != "utf-8":
        seen += "; check `encoding`"
    return DataError(f"no row names the target {target!r:.60} beside other columns; {seen}")


def _is_used(place: int, name: str, cells: pd.Series) -> bool:
    """Whether to keep a column. pandas and R number the rows in a first column with no name, which is dropped."""
    if name:
        return True
    filled = cells[cells != ""]
    if filled.empty or (place == 0 and cells.is_unique and cells.str.isdigit().all()):
        return False
    raise DataError(
        f"row {filled.index[0]} has {filled.iloc[0]!r:.60} in column {place + 1}, which has no name; "
        "name the column or clear it, and quote any value that holds the separator"
    )


def text(cells: pd.Series) -> pd.Series:
    return cells.astype(TEXT).fillna("").str.strip()


def _by_name(columns: list[tuple[str, pd.Series]]) -> dict[str, pd.Series]:
    for name, count in Counter(key(name) for name, _ in columns).most_common(1):
        if count > 1:
            raise DataError(f"{count} columns are named {name!r:.60}; give each its own name")
    return dict(sorted((key(name), cells.rename(name)) for name, cells in columns))


def _check_size(rows: int, columns: int) -> None:
    if columns > MAX_COLUMNS or rows * columns > MAX_CELLS:
        raise DataError(
            f"the table has {rows:,} rows of {columns:,} columns, and the limits are {MAX_COLUMNS:,} columns "
            f"and {MAX_CELLS:,} cells; save it as .npz"
        )
