"""`classify` and `regress` on .xlsx workbooks."""

import datetime
import io
import sys
import zipfile

import openpyxl
import pytest

from seedswarm.core.errors import UserError
from seedswarm.objectives.data import datasets
from seedswarm.objectives.data.examples import Columns

CSV = """mass,rate,soil,wet,kind
1234.5,25%,clay,true,oak
-2,50%,clay,false,élm
3.125,100%,loam,true,oak
4,0%,sand,false,élm
"""
ROWS = [
    ["mass", "rate", "soil", "wet", "kind"],
    [1234.5, 0.25, "clay", True, "oak"],
    [-2, 0.5, "clay", False, "élm"],
    [3.125, 1, "loam", True, "oak"],
    [4, 0, "sand", False, "élm"],
]
BOOK, SHEET = "xl/workbook.xml", "xl/worksheets/sheet1.xml"


@pytest.fixture
def read(tmp_path):
    def read(content, **keys):
        (tmp_path / "table").write_bytes(content)
        return datasets.read(tmp_path / "table", 0.25, Columns("kind", **keys))

    return read


@pytest.fixture(scope="module")
def csv_digest(tmp_path_factory):
    (path := tmp_path_factory.mktemp("csv") / "table").write_bytes(CSV.encode())
    return datasets.read(path, 0.25, Columns("kind")).digest()


def workbook(rows=ROWS, *, before=None, after=None, hidden=(), merged=(), formats=None, **cells):
    """A workbook whose sheet Plots has these rows, with some cells replaced, between other sheets."""
    book = openpyxl.Workbook()
    book.remove(book.active)
    for title, content in {**(before or {}), "Plots": rows, **(after or {})}.items():
        sheet = book.create_sheet(title)
        sheet.sheet_state = "hidden" if title in hidden else "visible"
        for row in content:
            sheet.append(row)
    for place, value in cells.items():
        book["Plots"][place] = value
    for place, pattern in (formats or {}).items():
        book["Plots"][place].number_format = pattern
    for span in merged:
        book["Plots"].merge_cells(span)
    book.save(file := io.BytesIO())
    return file.getvalue()


def archive(parts, method=zipfile.ZIP_DEFLATED):
    with zipfile.ZipFile(file := io.BytesIO(), "w", method) as packed:
        for name, content in parts.items():
            packed.writestr(name, content)
    return file.getvalue()


def parts_of(content):
    with zipfile.ZipFile(io.BytesIO(content)) as packed:
        return {name: packed.read(name).decode() for name in packed.namelist()}


def edited(content, old, new, part=SHEET):
    parts = parts_of(content)
    assert old in parts[part]
    return archive(parts | {part: parts[part].replace(old, new)})


def calculated(content, value):
    """As a spreadsheet saves a formula: with its value, and without asking to be calculated."""
    content = edited(content, "<v />", f"<v>{value}</v>")
    return edited(content, ' fullCalcOnLoad="1"', "", BOOK)


def last(xml):
    return edited(workbook(), "</sheetData>", f"{xml}</sheetData>")


SAVED = {
    "plain": workbook,
    "a merged title, and empty rows and columns": lambda: workbook(
        [["kind"], [], *([None, *row] for row in ROWS)], merged=["A1:F1"]
    ),
    "units": lambda: workbook([ROWS[0], ["kg", "%"], *ROWS[1:]]),
    "units under merged names": lambda: workbook([ROWS[0], ["kg", "%"], *ROWS[1:]], merged=["E1:E2"]),
    "a repeated header": lambda: workbook([*ROWS[:3], ROWS[0], *ROWS[3:]]),
    "a category merged down its rows": lambda: workbook(merged=["C2:C3"]),
    "formats": lambda: workbook(formats={"A2": "#,##0", "A3": "0.00;(0.00)", "B2": "0%", "B3": "0.0%"}),
    "numbers as text": lambda: workbook(A2="1,234.5", A3="(2)", B2=" 25% "),
    "text with decimal commas among numbers": lambda: workbook(A2="1.234,5", B3="0,5"),
    "a formula": lambda: calculated(workbook(A5="=2+2"), 4),
    "a formula that gives zero": lambda: calculated(workbook(B5="=2-2"), 0),
    "a formula that gives no text": lambda: edited(workbook(F2='=""'), 'r="F2"', 'r="F2" t="str"'),
    "an empty sheet and notes first": lambda: workbook(before={"Empty": [], "Notes": [["By", "=A1"]]}),
    "a hidden sheet first": lambda: workbook(before={"Old": ROWS[:3]}, hidden=["Old"]),
    "a stated size that is too small": lambda: edited(workbook(), "A1:E5", "A1:B2"),
    "a stated size that is huge": lambda: edited(workbook(), "A1:E5", "A1:XFD1048576"),
    "a huge merged range": lambda: edited(workbook(merged=["A9:B9"]), "A9:B9", "A9:XFD1048576"),
}


@pytest.mark.parametrize("name", SAVED)
def test_a_workbook_gives_the_examples_of_its_table_in_csv(read, csv_digest, name):
    assert read(SAVED[name]()).digest() == csv_digest


def test_settings_for_text_do_not_change_a_workbooks_numbers(read, csv_digest):
    assert read(workbook(), decimal=",", encoding="utf-16").digest() == csv_digest


def test_a_workbooks_numbers_do_not_settle_the_mark_of_its_text(read):
    content = workbook(A2="1.234")
    with pytest.raises(UserError, match=r"row 2, column 'mass': '1.234' may have .* set decimal"):
        read(content)
    assert read(content, decimal=",").digest() == read(CSV.replace("1234.5", "1234").encode()).digest()


def test_numbers_as_categories_are_named_as_a_spreadsheet_shows_them(read):
    data = read(workbook(A2=0.1 + 0.7), categories=["mass"], ignore=["rate", "soil"])
    assert data.inputs == ["mass=-2", "mass=0.8", "mass=3.125", "mass=4", "wet=TRUE"]


def test_a_later_sheet_with_the_target_is_left_out_with_a_warning(read, csv_digest, caplog):
    assert read(workbook(after={"Notes": [["By", "me"]]})).digest() == csv_digest
    assert not caplog.text
    assert read(workbook(after={"2025": ROWS[:3]})).digest() == csv_digest
    assert "Only sheet 'Plots' is read, though '2025'" in caplog.text


UNCALCULATED = "cell A5 has a formula that was never calculated; open .* save"
FAULTS = {
    "a formula with no value": (lambda: workbook(A5="=2+2"), UNCALCULATED),
    "a formula with a script's zero": (
        lambda: edited(workbook(A5="=2+2"), "<v />", "<v>0</v>"),
        UNCALCULATED,
    ),
    "an error": (
        lambda: workbook([["Trees"], [], *ROWS], A5="#DIV/0!"),
        r"missing: 1 in 'mass' \(row 5 has '#DIV/0!'",
    ),
    "a date": (lambda: workbook(A3=datetime.date(2024, 2, 1)), "row 3, column 'mass': '2024-02-01' is not a"),
    "a time": (lambda: workbook(A3=datetime.time(12, 30)), "row 3, column 'mass': '12:30:00' is not a"),
    "a boolean among numbers": (lambda: workbook(A3=True), "row 3, column 'mass': 'TRUE' is not a"),
    "no percentage": (
        lambda: workbook(B3=50, formats={"B2": "0%"}),
        "row 3, column 'rate': '50' lacks the %",
    ),
    "totals": (lambda: workbook([*ROWS, [1239.625, 1.75]]), "row 6 holds the totals"),
    "a note": (lambda: workbook(H3="check"), "row 3 has 'check' in column 8, which has no name"),
    "a key to the columns first": (
        lambda: workbook(before={"Key": [["mass", "kg"], ["kind", "a tree"]]}),
        "in sheet 'Key', the first that names the target, the table has no rows",
    ),
    "a fault in one of two sheets": (lambda: workbook(before={"Empty": []}, A3="x"), "sheet 'Plots'.*row 3"),
    "no target": (lambda: workbook(E1="sort"), "no visible sheet .* names the target 'kind'.*'wet', 'sort'"),
    "a hidden table": (
        lambda: workbook(before={"Empty": []}, hidden=["Plots"]),
        "no visible sheet .* unhide",
    ),
    ".xls, or a password": (lambda: bytes.fromhex("d0cf11e0a1b11ae1") + bytes(600), r"\.xls .* password"),
    ".ods": (lambda: archive({"content.xml": ""}), r"no \.xlsx workbook.*\.ods"),
    "Strict Open XML": (
        lambda: edited(workbook(), "schemas.openxmlformats.org/officeDocument/2006", "purl.oclc.org", BOOK),
        "no sheet that can be read; .*Strict",
    ),
    "cut short": (lambda: workbook()[:-99], "truncated or damaged"),
    "a damaged sheet": (lambda: last("<row>"), "truncated or damaged"),
    "a missing text": (lambda: last('<row><c t="s"><v>99</v></c></row>'), "truncated or damaged"),
    "an entity": (
        lambda: edited(workbook(), "<worksheet", '<!DOCTYPE a [<!ENTITY b "c">]><worksheet'),
        "damaged",
    ),
    "a method with no bound": (lambda: archive(parts_of(workbook()), zipfile.ZIP_BZIP2), r"no \.xlsx"),
}


@pytest.mark.parametrize("name", FAULTS)
def test_a_bad_workbook_gets_one_line_with_the_cause_and_the_row(read, name):
    content, cause = FAULTS[name]
    with pytest.raises(UserError, match=cause) as error:
        read(content())
    assert str(error.value).isprintable()


@pytest.mark.parametrize(
    ("limit", "value", "content"),
    [
        ("MAX_UNPACKED_BYTES", 10**5, lambda: last(" " * 10**5)),
        ("MAX_ROWS", 1000, lambda: last('<row r="999999999999"/>')),
        ("MAX_CELLS", 1000, lambda: last('<row r="6"><c r="XFD6"/></row>')),
        ("MAX_CELLS", 1000, lambda: workbook([ROWS[0] * 9, *[[1]] * 40])),
        ("MAX_SHEETS", 1, lambda: workbook(after={"Notes": []})),
        ("MAX_LETTERS", 1000, lambda: workbook(C2="a" * 600, C3="a" * 600)),
        (
            "MAX_LETTERS",
            1000,
            lambda: edited(
                workbook(merged=["C2:C5"]), "<mergeCell ", '<mergeCell ref="C2:C5"/>' * 400 + "<mergeCell "
            ),
        ),
    ],
)
def test_a_workbook_past_a_limit_is_refused(read, monkeypatch, limit, value, content):
    monkeypatch.setattr(f"seedswarm.objectives.data.workbooks.{limit}", value)
    with pytest.raises(UserError, match=r"limit.* CSV"):
        read(content())


def test_a_workbook_needs_its_target_and_its_extra(read, tmp_path, monkeypatch):
    content = workbook()
    monkeypatch.setitem(sys.modules, "openpyxl", None)
    with pytest.raises(UserError, match=r'a workbook needs .*pip install "\.\[tables\]"'):
        read(content)
    with pytest.raises(UserError, match="name the column to predict in `target`"):
        datasets.read(tmp_path / "table", 0.25)
    assert read(CSV.encode()).outputs == ["oak", "élm"]
