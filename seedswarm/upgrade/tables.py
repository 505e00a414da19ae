"""Reads a table as earlier releases did, which accepted some that are now refused or read otherwise."""

from __future__ import annotations

import pandas as pd

from seedswarm.core.arrays import Floats
from seedswarm.objectives.data.cells import Categories, Numbers
from seedswarm.objectives.data.columns import TableReader


class Reader030(TableReader):
    """Release 0.3.0 skipped nothing under a header, and told totals by another rule, so a stage may hold any row."""

    def _skip_under_headers(self, heads: pd.Index) -> None:
        pass

    def _refuse_totals(self) -> None:
        pass


class Reader010(TableReader):
    """Releases 0.1.0 and 0.2.0 kept every row, and checked less."""

    def _keep_examples(self) -> None:
        pass

    def _values(self, numbers: Numbers, shown: str | None) -> Floats:
        return numbers.values(shown or self._wanted.decimal, self._sheet.decimal)

    def _categories(self, column: pd.Series, is_input: bool) -> Categories:
        return Categories.of(column)
