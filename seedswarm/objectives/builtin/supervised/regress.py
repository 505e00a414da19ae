"""Regression: predicting one quantity or several from vectors or the rows of a table."""

from __future__ import annotations

from pathlib import Path

import numpy as np

from seedswarm.core.arrays import Floats
from seedswarm.core.settings import checked
from seedswarm.objectives import mlp
from seedswarm.objectives.builtin.supervised.objective import Batch, Holdout, Mark, Missing, Supervised, table
from seedswarm.objectives.data import datasets
from seedswarm.objectives.data.examples import Array


class Regress(Supervised):
    """Minimises the mean squared error of the standardised targets. Predicting their mean has a loss of one."""

    _units: mlp.Units

    @checked
    def __init__(
        self,
        *,
        data: str,
        target: str | None = None,
        ignore: list[str] | None = None,
        categories: list[str] | None = None,
        decimal: Mark | None = None,
        missing: Missing | None = None,
        encoding: str | None = None,
        hidden: mlp.Hidden | None = None,
        batch: Batch = 64,
        holdout: Holdout = 0.2,
    ) -> None:
        columns = table(
            target, ignore=ignore, categories=categories, decimal=decimal, missing=missing, encoding=encoding
        )
        found = datasets.read(Path(data), holdout, columns, numeric=True, reader=self.read_table)
        super().__init__(found, hidden, batch)
        deviation = found.train.y.std(axis=0, dtype=np.float64)
        self._units = mlp.Units(
            found.train.y.mean(axis=0, dtype=np.float64), np.where(deviation > 0, deviation, 1)
        )

    def report(self, params: Floats) -> dict[str, float]:
        """Measure the test set's errors in the targets' own units. `r2` needs test targets that differ."""
        errors = np.hstack([outputs - self._standardised(y) for outputs, y in self._tested(params)])
        errors *= self._units.size[:, None]
        squares, variance = np.mean(errors**2), self._data.test.y.var(axis=0, dtype=np.float64).mean()
        figures = {"rmse": float(np.sqrt(squares)), "mae": float(np.abs(errors).mean())}
        return figures | ({"r2": float(1 - squares / variance)} if variance else {})

    def _error(self, outputs: Floats, y: Array) -> Floats:
        outputs -= self._standardised(y).astype(outputs.dtype)
        # Summing in float64 keeps the small difference within a mirrored pair.
        return np.square(outputs, out=outputs).mean(axis=(-2, -1), dtype=np.float64)

    def _error_gradient(self, outputs: Floats, y: Array) -> Floats:
        return (outputs - self._standardised(y).astype(outputs.dtype)) * (2 / y.size)

    def _standardised(self, y: Array) -> Floats:
        return ((y - self._units.offset) / self._units.size).T
