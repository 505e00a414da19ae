"""Classification of vectors, images or the rows of a table."""

from __future__ import annotations

from pathlib import Path
from typing import Literal

import numpy as np

from seedswarm.core.arrays import Floats
from seedswarm.core.errors import UserError
from seedswarm.core.settings import checked
from seedswarm.objectives import mlp
from seedswarm.objectives.builtin.supervised.objective import Batch, Holdout, Mark, Missing, Supervised, table
from seedswarm.objectives.data import datasets
from seedswarm.objectives.data.examples import Array


class Classify(Supervised):
    """Trains a classifier by minimising its mean cross-entropy."""

    @checked
    def __init__(
        self,
        *,
        dataset: Literal["digits"] | None = None,
        data: str | None = None,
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
        if (dataset is None) == (data is None):
            raise UserError(
                f"classify got {'both dataset and' if dataset else 'neither dataset nor'} data; "
                'give either dataset = "digits" or data = "a table, an .npz file or a folder of IDX files"'
            )
        columns = table(
            target, ignore=ignore, categories=categories, decimal=decimal, missing=missing, encoding=encoding
        )
        if columns and dataset:
            raise UserError(f"target names a column of `data`; leave it out with dataset = {dataset!r}")
        if data is None:
            found = datasets.digits(holdout)
        else:
            found = datasets.read(Path(data), holdout, columns, reader=self.read_table)
        super().__init__(found, hidden, batch)

    def report(self, params: Floats) -> dict[str, float]:
        correct, loss, count = 0, 0.0, len(self._data.test.y)
        for logits, y in self._tested(params):
            correct += int(np.count_nonzero(logits.argmax(axis=0) == y))
            loss += float(self._error(logits, y)) * len(y)
        return {"accuracy": correct / count, "loss": loss / count}

    def _error(self, outputs: Floats, y: Array) -> Floats:
        outputs -= outputs.max(axis=-2, keepdims=True)
        right = outputs[..., y, np.arange(len(y))]
        each = np.log(np.exp(outputs, out=outputs).sum(axis=-2)) - right
        # Summing in float64 keeps the small difference within a mirrored pair.
        return each.sum(axis=-1, dtype=np.float64) / len(y)

    def _error_gradient(self, outputs: Floats, y: Array) -> Floats:
        delta: Floats = np.exp(outputs - outputs.max(axis=0))
        delta /= delta.sum(axis=0)
        delta[y, np.arange(len(y))] -= 1
        return delta / len(y)
