"""Labelled data: as a reader finds it, and in the one form that it takes whatever way it was saved."""

from __future__ import annotations

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
# Inputs and labels as they were read: of the training set, then of the test set if there is one.
Parts = list[tuple[Array, Array]]


class DataError(Exception):
    """A fault in a data file. The message gives the cause and the next step; `datasets.read` adds the path."""


@dataclass(frozen=True)
class Columns:
    """The settings that say how to read a table."""

    target: str
    ignore: Sequence[str] = ()
    categories: Sequence[str] = ()
    decimal: str | None = None
    missing: str | None = None
    encoding: str = "utf-8"


@dataclass(frozen=True)
class Found:
    """What a reader found in a file, before it is checked."""

    parts: Parts
    inputs: list[str] | None = None
    outputs: list[str] | None = None
    """The names of the inputs and of the outputs, where the file has them."""
    fill: dict[str, float] = field(default_factory=dict)
    """For each input that had missing numbers, the value that took their place."""
    gaps: dict[str, Array] = field(default_factory=dict)
    """For each of those inputs, whether each example lacked it."""


@dataclass(frozen=True)
class Examples:
    """Inputs and their labels, one row an example.

    `x` is uint8 where that holds the values, and otherwise float32. `y` holds class numbers or float32 targets.
    """

    x: Array
    y: Array
    gaps: dict[str, Array] = field(default_factory=dict)
    """As in `Found`."""

    def select(self, rows: Array) -> Examples:
        return Examples(self.x[rows], self.y[rows], {name: gaps[rows] for name, gaps in self.gaps.items()})


@dataclass(frozen=True)
class Dataset:
    train: Examples
    test: Examples
    inputs: list[str]
    outputs: list[str]
    """Names of the classes or targets. No name is in the digest, since none changes a loss."""
    fill: dict[str, float] = field(default_factory=dict)

    def refilled(self, fill: dict[str, float]) -> Dataset:
        """The same examples, with other values in place of some inputs' missing numbers."""

        def refill(examples: Examples) -> Examples:
            names = [name for name in examples.gaps if fill.get(name, self.fill[name]) != self.fill[name]]
            x = examples.x.astype(np.float32) if names else examples.x
            for name in names:
                x[examples.gaps[name], self.inputs.index(name)] = fill[name]
            return replace(examples, x=x)

        return replace(self, train=refill(self.train), test=refill(self.test), fill=self.fill | fill)

    def digest(self) -> str:
        digest = hashlib.sha256()
        for array in (self.train.x, self.train.y, self.test.x, self.test.y):
            little = np.ascontiguousarray(array, array.dtype.newbyteorder("<"))
            digest.update(f"{little.dtype.str}{little.shape}".encode())
            digest.update(little.data)
        return digest.hexdigest()
