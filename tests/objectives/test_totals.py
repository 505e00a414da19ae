"""Rows of totals are refused, and examples that only resemble them are read."""

import re

import numpy as np
import pandas as pd
import pytest

from seedswarm.core.errors import UserError
from seedswarm.objectives.data import datasets, rows
from seedswarm.objectives.data.cells import Numbers
from seedswarm.objectives.data.examples import Columns

RANDOM = np.random.default_rng(0)
SHOPS = pd.DataFrame(
    {
        "id": [f"P{number}" for number in range(24)],
        "shop": np.repeat(["N", "S", "W"], 8),
        "size": RANDOM.uniform(1, 6, 24).round(2),
        "sales": RANDOM.integers(100, 900, 24),
    }
)
NUMBERS = SHOPS[["size", "sales"]]
SUMS, MEANS = NUMBERS.sum().round(2), NUMBERS.mean().round(2)


def row(numbers, **labels):
    return pd.DataFrame([{**numbers, **labels}])


def grouped(label="in all"):
    for shop, group in SHOPS.groupby("shop"):
        yield from (group, row(group[list(NUMBERS)].sum().round(2), shop=f"{shop} {label}"))


def read(tmp_path, parts, **form):
    table = pd.concat(parts)
    table.to_csv(tmp_path / "table", index=False, **form)
    wanted = Columns("sales", ignore=["id"] * ("id" in table), missing="fill")
    return datasets.read(tmp_path / "table", 0.25, wanted, numeric=True)


TOTALS = {
    "in any language": ([SHOPS, row(SUMS, id="合計")], [26]),
    "named in another column": ([SHOPS, row(SUMS, shop="Summe")], [26]),
    "with no label": ([NUMBERS, row(SUMS)], [26]),
    "of one column": ([SHOPS, row({"sales": SUMS["sales"]})], [26]),
    "beside a rate": ([SHOPS, row(SUMS, size=3.3, id="All")], [26]),
    "rounded": ([SHOPS, row(SUMS.round(), id="All")], [26]),
    "out of date": ([SHOPS, row((SUMS * 1.1).round(), id="All")], [26]),
    "means": ([SHOPS, row(MEANS, id="Moyenne")], [26]),
    "rounded means of a small table": ([SHOPS[:5], row(NUMBERS[:5].mean().round(), id="Average:")], [7]),
    "sums and means": ([SHOPS, row(SUMS, id="Sum"), row(MEANS, id="Mean")], [26, 27]),
    "at the top": ([row(SUMS, id="World"), SHOPS], [2]),
    "above a note": ([NUMBERS, row(SUMS), row({}, id="Source: the tills")], [26]),
    "subtotals": ([*grouped()], [28]),
    "labelled subtotals": ([*grouped("Total")], [10, 19, 28]),
    # These are examples, but to six digits a large power of two is the sum of those before it.
    "sizes that double": (
        [pd.DataFrame({"size": 2 ** np.arange(21), "sales": 3 * 2 ** np.arange(21)})],
        [20],
    ),
    "subtotals with one label": (
        [part if len(part) > 1 else part.assign(shop="Subtotal") for part in grouped()]
        + [row(SUMS, shop="Total")],
        [10, 19, 28, 29],
    ),
    "at the top and the bottom": ([row(SUMS, id="Total"), SHOPS, row(SUMS, id="Total")], [2, 27]),
    "below subtotals": ([*grouped(), row(SUMS, shop="All")], [28, 29]),
}


@pytest.mark.parametrize("form", [{}, {"sep": ";", "decimal": ","}], ids=["points", "commas"])
@pytest.mark.parametrize("name", TOTALS)
def test_totals_are_refused_by_their_row(tmp_path, name, form):
    parts, expected = TOTALS[name]
    with pytest.raises(UserError) as error:
        read(tmp_path, parts, **form)
    assert list(map(int, re.findall(r"row (\d+) holds the totals", str(error.value)))) == expected


CORNERS = pd.DataFrame({"heat": [100, 200] * 4, "time": [10, 10, 30, 30] * 2, "sales": range(50, 90, 5)})
EXAMPLES = {
    "a centre point": [CORNERS, row({"heat": 150, "time": 20, "sales": 81})],
    "a share of one half": [SHOPS.assign(size=[50, *[2] * 21, 4, 4])],
    "a named centre point in the middle": [
        CORNERS.assign(kind="corner"),
        row({"heat": 150, "time": 20, "sales": 81}, kind="centre"),
        CORNERS.assign(kind="corner"),
    ],
    "a category named average": [SHOPS.assign(shop=["good", "poor", "good", "poor", "good", "average"] * 4)],
    "a giant": [SHOPS, row({"size": 400, "sales": 30_000}, id="Giant", shop="E")],
    "a shop named Total": [SHOPS, row({"size": 2.5, "sales": 310}, id="Total", shop="W")],
    "a category named mean": [SHOPS.assign(shop=["sum", "mean"] * 12)],
    "films": [
        SHOPS.replace(
            {"P5": "Total Recall", "P9": "Mean Girls", "P14": "The Sum of Us", "P23": "An average day"}
        )
    ],
    "totals in the middle": [SHOPS[:12], row(SUMS, id="All", shop="N"), SHOPS[12:]],
}


@pytest.mark.parametrize("name", EXAMPLES)
def test_examples_that_resemble_totals_are_all_read(tmp_path, name):
    data = read(tmp_path, EXAMPLES[name])
    assert len(data.train.y) + len(data.test.y) == sum(map(len, EXAMPLES[name]))


DRAWS = {
    "sparse counts": lambda random, shape: random.geometric(0.3, shape) * (random.random(shape) < 0.15),
    "ratings": lambda random, shape: random.integers(1, 6, shape),
    "measurements": lambda random, shape: random.normal(size=shape).round(2),
    "counts that rise together": lambda random, shape: random.poisson(
        random.exponential(5, (shape[0], 1)), shape
    ),
}


@pytest.mark.parametrize("name", DRAWS)
def test_many_columns_do_not_match_by_chance(name):
    for seed in range(12):
        table = pd.DataFrame(DRAWS[name](np.random.default_rng(seed), (24, 30)))
        assert rows.totals(dict(table.items()), [Numbers(column) for _, column in table.items()]) == []


@pytest.mark.parametrize("ascending", [True, False])
def test_a_sorted_table_whose_largest_row_dwarfs_the_rest_is_read(ascending):
    for seed in range(100):
        table = pd.DataFrame(np.random.default_rng(seed).pareto(1, (30, 1)) * [100, 250]).round(1)
        table = table.sort_values(0, ascending=ascending)
        assert rows.totals(dict(table.items()), [Numbers(column) for _, column in table.items()]) == []
