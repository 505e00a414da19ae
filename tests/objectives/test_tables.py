"""`classify` and `regress` on CSV and Parquet."""

import gzip
import io
import json
import re
import sys

import numpy as np
import pandas as pd
import pytest

from seedswarm.core.errors import UserError
from seedswarm.objectives.builtin.supervised.classify import Classify
from seedswarm.objectives.builtin.supervised.regress import Regress
from seedswarm.objectives.data import datasets, tables
from seedswarm.objectives.data.examples import Columns
from seedswarm.runs.in_process import InProcessRun
from seedswarm.runs.runfile import RunFile
from support import ROOT, exported

CLEAN = """mass,rate,soil,wet,kind
1234.5,0.25,clay,true,oak
-2,0.5,sand,false,élm
3.125,1,loam,true,oak
4,0,clay,false,élm
"""
X = [[1234.5, 0.25, 1, 0, 0, 1], [-2, 0.5, 0, 0, 1, 0], [3.125, 1, 0, 1, 0, 1], [4, 0, 1, 0, 0, 0]]
EUROPEAN = CLEAN.replace(",", ";").replace(".", ",")


@pytest.fixture
def read(tmp_path):
    def read(content, target="kind", numeric=False, **keys):
        (tmp_path / "table").write_bytes(content if isinstance(content, bytes) else content.encode())
        return datasets.read(tmp_path / "table", 0.25, Columns(target, **keys), numeric)

    return read


def inputs(data):
    return sorted([*data.train.x[:, 0].tolist(), *data.test.x[:, 0].tolist()])


def test_a_table_equals_the_arrays_that_it_stands_for(read, tmp_path):
    np.savez(tmp_path / "same.npz", x=X, y=[0, 1, 0, 1])
    data = read(CLEAN)
    assert data.digest() == datasets.read(tmp_path / "same.npz", 0.25).digest()
    assert data.inputs == ["mass", "rate", "soil=clay", "soil=loam", "soil=sand", "wet=true"]
    assert data.outputs == ["oak", "élm"]


FRAME = pd.read_csv(io.StringIO(CLEAN))
SAVED = {
    "semicolons and decimal commas": EUROPEAN,
    "all at once": "\ufeffTrees, by kind;;;;\r\n;;;;\r\n" + EUROPEAN.replace("\n", "\r\n;;;;\r\n\r\n"),
    "a title that names the target": "kind\n\n" + CLEAN,
    "a header on every page": CLEAN.replace("\n3.125", "\nmass,rate,soil,wet,kind\n3.125"),
    "two files joined": CLEAN.replace("\n4,", '\n\ufeff"Mass",Rate,Soil,Wet,Kind\n4,'),
    "a sep line": "sep=;\n" + EUROPEAN,
    "tabs": CLEAN.replace(",", "\t"),
    "old Mac line ends": CLEAN.replace("\n", "\r"),
    "spaces": CLEAN.replace(",", " , "),
    "trailing separators": CLEAN.replace("\n", ",,\n"),
    "an empty first column": "," + CLEAN.replace("\n", "\n,"),
    "thousands": CLEAN.replace("1234.5", '"1,234.50"'),
    "European thousands": EUROPEAN.replace("1234,5", "1.234,5"),
    "French thousands": EUROPEAN.replace("1234,5", "1\u202f234,5").replace("-2", "−2"),
    "other spellings": CLEAN.replace("0.25", "+.25").replace("0.5", "5E-1").replace("\n4,", "\n4.,"),
    "percent": CLEAN.replace("0.25", "25%").replace("0.5", "50 %"),
    "currency": CLEAN.replace("1234.5", "$1234.5").replace("-2", "-$2"),
    "an accountant's negative": CLEAN.replace("-2", "(2.00)"),
    "units": CLEAN.replace("kind\n", "kind\nkg,-,,,\n"),
    "units in brackets": EUROPEAN.replace("kind\n", "kind\n(1000 t);[%];-;-;class\n"),
    "units in two files joined": CLEAN.replace("kind\n", "kind\nkg,1/s,,,\n").replace(
        "\n4,", "\nmass,rate,soil,wet,kind\nkg,1/s,,,\n4,"
    ),
    "numbered columns": CLEAN.replace("kind\n", "kind\n(1),(2),(3),(4),(5)\n"),
    "capitals": CLEAN.replace("true", "TRUE").replace("false", "FALSE").replace("kind", "Kind "),
    "decomposed accents": CLEAN.replace("é", "e\u0301"),
    "moved columns": FRAME.iloc[:, ::-1].to_csv(index=False, quoting=1),
    "pandas' row numbers": FRAME.to_csv(),
    "Parquet": FRAME.to_parquet(),
    "Parquet with other types": FRAME.astype(
        {"mass": "float32", "soil": "category", "rate": str}
    ).to_parquet(),
}


@pytest.mark.parametrize("name", SAVED)
def test_a_table_saved_any_way_has_one_digest(read, name):
    assert read(SAVED[name]).digest() == read(CLEAN).digest()


@pytest.mark.parametrize(
    "content", ["a;kind\n1.234;x\n2;y\n", "a\tkind\n1,234\tx\n2\ty\n", 'a,kind\n"1,234",x\n2,y\n']
)
def test_an_ambiguous_number_is_not_guessed(read, content):
    with pytest.raises(UserError, match=r"row 2, column 'a': '1.234' may have .* set decimal"):
        read(content)
    mark, other = (".", ",") if "." in content else (",", ".")
    assert inputs(read(content, decimal=mark)) == pytest.approx([1.234, 2])
    assert inputs(read(content, decimal=other)) == [2, 1234]


def test_other_columns_and_the_format_settle_a_number(read):
    assert inputs(read("a;b;kind\n1.234;0,5;x\n2;1;y\n")) == [2, 1234]
    assert inputs(read("a,kind\n1.234,x\n2,y\n")) == pytest.approx([1.234, 2])


def test_the_decimal_key_is_never_overruled(read):
    assert inputs(read("a;b;kind\n1.234;0,5;x\n2;1;y\n", decimal=".")) == pytest.approx([1.234, 2])
    with pytest.raises(UserError, match=r"row 2, column 'a': '1.234' is in doubt.* has '0.5'"):
        read("a;kind\n1.234;x\n0.5;y\n", decimal=",")


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("(0.26)", -0.26),
        ("( 0,26 )", -0.26),
        ("($1,234.50)", -1234.5),
        ("$ (1,234.50)", -1234.5),
        ("(1.234,50 €)", -1234.5),
        ("(1\u202f234,50)\u00a0€", -1234.5),
        ("(12.5%)", -0.125),
        ("(12.5)%", -0.125),
    ],
)
def test_a_number_in_parentheses_is_negative(read, text, value):
    assert inputs(read(f"a;kind\n{text};x\n0;y\n")) == pytest.approx([value, 0])


@pytest.mark.parametrize("text", ["(-2)", "-(2)", "(2", "2)", "((2))", "1(2)", "(2%)%", "(2 kg)"])
def test_other_parentheses_are_refused(read, text):
    with pytest.raises(UserError, match=r"row 3, column 'mass': .* is not a number"):
        read(CLEAN.replace("-2", text))


def test_a_negative_is_checked_like_any_number(read):
    with pytest.raises(UserError, match=r"'\(1,234\)' may have a decimal mark or a thousands mark"):
        read("a;kind\n(1,234);x\n2;y\n")
    with pytest.raises(UserError, match="'6' lacks the %"):
        read("a;kind\n(5%);x\n6;y\n")
    with pytest.raises(UserError, match="row 6 holds the totals"):
        read("a,kind\n(1),x\n(2),y\n(3),x\n(4),y\n(10),Total\n")


@pytest.mark.parametrize("row", ["n.d.,n.d.,clay,,", "none,,,,ash", "2 kg,3 m,,,", "kg,1,,,oak"])
def test_a_first_row_that_may_be_an_example_is_not_skipped_as_units(read, row):
    content = CLEAN.replace("kind\n", f"kind\n{row}\n")
    with pytest.raises(UserError, match=r"row 2, column 'mass': .* delete the row if it holds units"):
        read(content, missing="fill", categories=["kind"])


@pytest.mark.parametrize(
    ("saved", "encoding"),
    [("cp1252", "Windows-1252"), ("utf-16", "utf-16"), ("utf-16-be", "utf-16-be"), ("utf-8-sig", "utf8")],
)
def test_a_table_is_read_in_its_encoding(read, saved, encoding):
    data = read(CLEAN.replace("1234.5", "1234.5 €").encode(saved), encoding=encoding)
    assert (data.digest(), data.inputs[0], data.outputs) == (read(CLEAN).digest(), "mass", ["oak", "élm"])
    assert read(SAVED["Parquet"], encoding=encoding).digest() == data.digest()


@pytest.mark.parametrize("encoding", ["western", "zlib", "rot13", "punycode", "unicode_escape", "a\0"])
def test_a_name_that_is_no_encoding_of_files_is_refused(read, encoding):
    with pytest.raises(UserError, match=r'encoding = .* is not .* such as "cp1252"'):
        read(CLEAN, encoding=encoding)


@pytest.mark.parametrize(
    ("content", "encoding", "cause"),
    [
        (CLEAN.encode("utf-16"), "cp1252", 'not cp1252 text.*encoding = "utf-16"'),
        (CLEAN.replace("\n", "\r").encode(), "ascii", "line 3 is not ascii text; set `encoding`"),
        (CLEAN.encode("utf-16")[:-1], "utf-16", "line 5 is not utf-16 text"),
        (b"mass,kind\n", "utf-16", "no row names the target.* check `encoding`"),
        (b"a,kind\n1,+2AA-\n", "utf-7", "not utf-7 text"),
        (CLEAN.replace("rate", "mass").encode("utf-16"), "utf-16", "2 columns are named 'mass'"),
    ],
    ids=range(6),
)
def test_a_fault_in_another_encoding_has_its_own_cause(read, content, encoding, cause):
    with pytest.raises(UserError, match=cause):
        read(content, encoding=encoding)


def repeating(texts):
    return "a\tkind\n" + "".join(f"{text}\t{kind}\n" for kind in "xyz" for text in texts.split(";"))


@pytest.mark.parametrize(
    "texts",
    ["CHF 10.00;CHF 20.00", "R$ 5;R$ 80;R$ 120", "zł1,50;zł2,50", "Mar 1, 2024;Mar 2, 2024", "Jan-24;Feb-24"],
)
def test_amounts_and_dates_are_categories_only_on_request(read, texts):
    with pytest.raises(UserError, match=r"column 'a': .* has a number within text, as amounts and dates do"):
        read(repeating(texts))
    assert f"a={max(texts.split(';'))}" in read(repeating(texts), categories=["a"]).inputs


@pytest.mark.parametrize(
    "texts", ["Q1;Q2;Q4", "site 9;site 10;site 11", "A320;B737;E190", "type 1;type 7;none", "a;kind;None"]
)
def test_names_with_numbers_are_categories(read, texts):
    assert sorted(read(repeating(texts)).inputs) == sorted(f"a={text}" for text in texts.split(";"))


GAPS = "age,port,kind\n20,S,x\n?,C,y\n30,NA,y\n70,S,x\n50,C,\n,,x\n40,C,y\n"


def test_rows_with_missing_values_can_be_dropped(read):
    assert read(GAPS, missing="drop").digest() == read("age,port,kind\n20,S,x\n70,S,x\n40,C,y\n").digest()


def test_missing_values_can_be_filled_and_the_export_says_how(read, tmp_path):
    by_hand = read("age,port,kind\n20,S,x\n35,C,y\n30,,y\n70,S,x\n40,C,y\n", categories=["port"])
    for content in (pd.read_csv(io.StringIO(GAPS), na_values="?").to_parquet(), GAPS):
        assert read(content, missing="fill").digest() == by_hand.digest()
    objective = Classify(data=str(tmp_path / "table"), target="kind", missing="fill")
    model = json.load(exported(objective, objective.initial(0), ".json"))
    assert (model["inputs"], model["fill"]) == (["age", "port=", "port=C", "port=S"], {"age": 35})


def test_all_faults_come_at_once_and_their_advice_works(read):
    lines = (f"n{i},{i * 7 if i % 9 else ''},CHF {i * i}.50,{i % 3 + 1}rd,{i % 2}\n" for i in range(40))
    content = "name,age,fare,deck,kind\n" + "".join(lines)
    with pytest.raises(UserError) as error:
        read(content, ignore=["naem"])
    faults = re.split(r" \(\d\) ", str(error.value))
    assert faults[0].endswith("the table has 5 faults.")
    assert faults[1].startswith("`ignore` names 'naem'")
    assert "5 in 'age' (row 2 has '')" in faults[2] and "keep 35 of 40 rows" in faults[2]
    advice = {re.search(r"column '(\w+)'", fault)[1]: "`categories`" in fault for fault in faults[3:]}
    assert advice == {"deck": True, "fare": False, "name": False}
    data = read(content, ignore=["name", "fare"], categories=["deck"], missing="fill")
    assert data.inputs == ["age", "deck=1rd", "deck=2rd", "deck=3rd"]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("", "the file is empty"),
        (CLEAN.partition("\n")[0], "no rows below its header"),
        (CLEAN.replace("kind", "sort"), "no row names the target 'kind'.*'wet', 'sort'"),
        (CLEAN.encode("cp1252"), 'line 3 is not utf-8 text; set `encoding` .*"cp1252"'),
        (CLEAN.encode("utf-16"), 'not utf-8 text.*encoding = "utf-16"'),
        (gzip.compress(CLEAN.encode(), mtime=0), "a compressed file.*unpack it"),
        (CLEAN.replace(",", "  "), "'mass rate soil wet kind' are separated by spaces"),
        (
            CLEAN + FRAME.iloc[:, ::-1].to_csv(index=False),
            "row 6 is a header with the columns in another order",
        ),
        (CLEAN.replace("sand", "4WD"), "row 3, column 'soil': '4WD' begins like a number, unlike most"),
        ("a,kind\n1,\n2,?\n", "no row has both a value of the target and an input"),
        ("Title\n\n" + CLEAN.replace("-2", ""), r"missing: 1 in 'mass' \(row 5 has ''"),
        (CLEAN.replace("sand", "#N/A"), r"missing: 1 in 'soil' \(row 3 has '#N/A'"),
        (CLEAN.replace(",false,élm\n3", "\n3"), r"missing: 1 in 'kind' \(row 3 .* 1 in 'wet'"),
        (CLEAN.replace("-2", "2 kg"), "row 3, column 'mass': '2 kg' is not a number"),
        (CLEAN.replace("-2", "\x1b[2J"), r"row 3.*'\\x1b\[2J' is not a number"),
        ("rate,kind\n5%,a\n7%,b\n6,a\n", "row 4, column 'rate': '6' lacks the %"),
        ("price,kind\n149.519 €,a\n97.200 €,b\n", "row 2, column 'price'.* decimal mark or a thousands mark"),
        (CLEAN.replace("-2", "1e39"), "row 3.*beyond the range"),
        (CLEAN.replace("-2", '"2,5"'), "row 3, column 'mass': '2,5' lacks the decimal point"),
        (CLEAN.replace("4,0,", "4,0,5,"), "row 5 has 'élm' in column 6, which has no name"),
        (CLEAN + "1,1,clay,true,oak\n" * 200 + "1,1,1,clay,true,oak\n", "line 206"),
        (CLEAN.replace("sand", '"sand'), "stray quote"),
        (CLEAN + "1239.625,1.75,,,\n", "row 6 holds the totals"),
        (CLEAN.replace("rate", "Mass"), "2 columns are named 'mass'"),
        (
            CLEAN.replace("true,oak\n4", "true,Oak\n4"),
            "row 4, column 'kind': 'Oak' is nearly 'oak'",
        ),
        (CLEAN.replace("loam", "ｃｌａｙ."), "row 4, column 'soil'.* is nearly 'clay'"),
        ("day,kind\n01/02/2024,a\n02/02/2024,b\n", "row 2, column 'day'.* not a number.*`ignore`"),
        (
            "name,kind\n" + "".join(f"n{i},{i % 2}\n" for i in range(9)),
            "column 'name' has 9 different texts.*`ignore`",
        ),
        ("a,kind\n1,1\n2,2.5\n", "row 3, column 'kind': '2.5' is no class.*regress"),
        ("a,kind\n1,x\n2,x\n", "every label is 'x'"),
        (FRAME.to_parquet()[:-9], "truncated"),
        (FRAME.assign(rate=[1, 2, None, 3]).to_parquet(), r"missing: 1 in 'rate' \(row 3 has 'nan'"),
    ],
    ids=lambda value: value[-30:] if isinstance(value, str) else "bytes",
)
def test_a_bad_table_gets_one_line_with_the_cause_and_the_row(read, content, cause):
    with pytest.raises(UserError, match=cause) as error:
        read(content)
    assert str(error.value).isprintable()


def test_columns_can_be_ignored_or_taken_as_categories(read):
    content = "day,zip,kind\n1 May,2,1st\n,10,NA\n3 May,,1st\n"
    data = read(content, ignore=["Day"], categories=["zip", "kind"])
    assert (data.inputs, data.outputs) == (["zip=", "zip=10", "zip=2"], ["1st", "NA"])
    parquet = pd.DataFrame({"zip": [2, 10, None], "kind": ["1st", "NA", "1st"]}).to_parquet()
    assert read(parquet, categories=["zip", "kind"]).digest() == data.digest()
    with pytest.raises(UserError, match=r"`ignore` names 'dya', which is no column; the closest are \['day'"):
        read(content, ignore=["dya"])


@pytest.mark.parametrize("limit", ["MAX_FILE_BYTES", "MAX_CELLS", "MAX_COLUMNS"])
@pytest.mark.parametrize("content", [CLEAN, SAVED["Parquet"]], ids=["CSV", "Parquet"])
def test_a_table_past_a_limit_is_refused(read, monkeypatch, limit, content):
    monkeypatch.setattr(tables, limit, 4)
    with pytest.raises(UserError, match="limit"):
        read(content)


def test_a_table_needs_its_target_and_its_extra(monkeypatch):
    data = str(ROOT / "examples/plants.csv")
    with pytest.raises(UserError, match="name the column to predict in `target`"):
        Classify(data=data)
    monkeypatch.setitem(sys.modules, "pyarrow", None)
    with pytest.raises(UserError, match=r'pip install "\.\[tables\]"'):
        Classify(data=data, target="variety")


def predictions(objective, params, table):
    """From the exported file alone."""
    model = json.load(exported(objective, params, ".json"))
    x = pd.get_dummies(table, prefix_sep="=")[model["inputs"]].to_numpy(float)
    x = (x - model["centre"]) * model["scale"]
    for depth, layer in enumerate(model["layers"]):
        x = (np.maximum(x, 0) if depth else x) @ np.transpose(layer["weights"]) + layer["biases"]
    return pd.DataFrame(x, columns=model["outputs"])


def test_the_examples_learn_and_their_exports_predict():
    table, found = pd.read_csv(ROOT / "examples/plants.csv"), {}
    for name in ("plants", "harvest"):
        run = RunFile.read(ROOT / f"examples/{name}.toml")
        solo = InProcessRun.of(run).run(run.stop)
        objective, params = solo.problem.objective, solo.parameters.current()
        found |= objective.report(params) | {name: predictions(objective, params, table)}
    assert found["accuracy"] > 0.9 and found["r2"] > 0.9
    assert (found["plants"].idxmax(axis=1) == table["variety"]).mean() > 0.9
    assert (found["harvest"]["harvest"] - table["harvest"]).abs().mean() < 0.3 * table["harvest"].std()


def test_regression_equals_a_calculation_by_hand(tmp_path):
    # Inputs and targets standardise to −1 and 1, so the identity predicts 100 and 500 for the test set.
    np.savez(tmp_path / "a.npz", x_train=[10, 20], y_train=[100, 300], x_test=[10, 30], y_test=[130, 460])
    objective = Regress(data=str(tmp_path / "a.npz"), hidden=[])
    assert objective.losses(np.array([[1, 0], [0, 0], [1, 2]], np.float32), 0).tolist() == [0, 1, 4]
    assert objective.report(np.array([1, 0], np.float32)) == pytest.approx(
        {"rmse": 1250**0.5, "mae": 35, "r2": 1 - 1250 / 165**2}
    )


def test_the_gradient_of_several_targets_equals_finite_differences(tmp_path):
    random = np.random.default_rng(0)
    np.savez(tmp_path / "a.npz", x=random.normal(size=(30, 3)), y=random.normal(size=(30, 2)) * [1, 1e6])
    objective = Regress(data=str(tmp_path / "a.npz"), hidden=[4], batch=8)
    params = random.normal(size=len(objective.initial(0)))
    steps = 1e-6 * np.eye(len(params))
    slopes = (objective.losses(params + steps, 4) - objective.losses(params - steps, 4)) / 2e-6
    assert objective.gradient(params, 4) == pytest.approx(slopes, abs=1e-6)


def test_regression_refuses_a_target_of_text(read):
    with pytest.raises(UserError, match="row 2, column 'kind': 'oak' is not a number"):
        read(CLEAN, numeric=True)
