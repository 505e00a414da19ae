"""Reads a CSV or Parquet file into named columns, whatever a spreadsheet has put around them."""

from __future__ import annotations

import csv
import io
import re
import unicodedata
from codecs import BOM_BE, BOM_LE
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice, pairwise
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from seedswarm.objectives.data.examples import DataError

# A table is held as text first, which takes several times its size.
MAX_FILE_BYTES = 1 << 28
MAX_CELLS = 1 << 27
MAX_COLUMNS = 1 << 14
# The header must be among this many rows.
HEAD_ROWS = 100
DELIMITERS = ",;\t|"
TEXT = "string[pyarrow]"


@dataclass(frozen=True)
class Sheet:
    """A table's columns, as they were read from a file."""

    columns: dict[str, pd.Series]
    """The columns by `key` of the name, sorted. Each holds numbers or stripped text, indexed by row number."""
    decimal: str | None
    """The decimal mark that the format implies."""


def key(name: str) -> str:
    """Normalise a name, so that names which look the same are equal."""
    return " ".join(unicodedata.normalize("NFC", name).casefold().split())


def read(path: Path, target: str) -> Sheet:
    """Read a CSV or Parquet table.

    The header is the first row that names the target, so that no title can be taken for it.
    """
    with path.open("rb") as file:
        if path.stat().st_size > MAX_FILE_BYTES:
            raise DataError(f"the file is over the limit of {MAX_FILE_BYTES:,} bytes; save it as .npz")
        content = file.read(MAX_FILE_BYTES)
    try:
        sheet = _read_parquet(content) if content.startswith(b"PAR1") else _read_csv(content, target)
    except DataError:
        if re.search(rb"[\0-\x08]", content[:1024]) and not content.startswith((b"PAR1", BOM_LE, BOM_BE)):
            raise DataError(
                "`target` is for tables, and this is a compressed file, a workbook or other binary data; "
                "unpack it, or save a sheet as CSV UTF-8"
            ) from None
        raise
    if not any(map(len, sheet.columns.values())):
        raise DataError("the table has no rows below its header")
    return sheet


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


def _read_csv(content: bytes, target: str) -> Sheet:
    try:
        source = content.decode("utf-8-sig")
        delimiter, header, width = _find_header(source, target)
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
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise DataError(f"line {line} is not UTF-8 text; save the file as CSV UTF-8") from None
    except (pd.errors.ParserError, csv.Error) as error:
        cause = str(error).rpartition("C error: ")[2].strip()
        raise DataError(f"the rows do not line up ({cause}); look for a stray quote or separator") from None
    frame.index += 1
    frame = frame.iloc[header:].apply(text)
    names, body = frame.iloc[0], frame.iloc[1:]
    body = body[(body != "").any(axis=1)]
    columns = [(names[place], cells) for place, cells in body.items() if _is_used(place, names[place], cells)]
    return Sheet(_by_name(columns), "." if delimiter == "," else None)


def _find_header(source: str, target: str) -> tuple[str, int, int]:
    """The delimiter, the number of rows above the header, and the table's width."""
    found, tops = [], []
    for delimiter in DELIMITERS:
        head = io.StringIO(source[: 1 << 22], newline=None)
        reader = csv.reader(head, delimiter=delimiter, skipinitialspace=True)
        rows: list[list[str]] = []
        # With the wrong delimiter, a quote may open a field that never ends.
        with suppress(csv.Error):
            rows.extend(islice(reader, HEAD_ROWS))
        named = [[name for name in map(key, row) if name] for row in rows]
        tops.append(max(named, key=len, default=[]))
        headers = (number for number, names in enumerate(named) if len(names) > 1 and key(target) in names)
        if (header := next(headers, None)) is not None:
            found.append((header, -len(named[header]), delimiter, max(map(len, rows))))
    if not found:
        raise _no_header(max(tops, key=len), source, target)
    header, _, delimiter, width = min(found)
    return delimiter, header, width


def _no_header(widest: list[str], source: str, target: str) -> DataError:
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
