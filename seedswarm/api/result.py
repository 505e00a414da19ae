"""What `minimize` returns."""

from __future__ import annotations

import os
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from seedswarm.chain.genesis import Genesis
from seedswarm.chain.records import Record
from seedswarm.parameters.space import digest
from seedswarm.runs.in_process import InProcessRun
from seedswarm.runs.seeds_file import SeedsFile
from seedswarm.util.arrays import Floats


@dataclass(frozen=True)
class Point:
    """Parameters with their place in a chain, which may grow further."""

    x: Floats
    genesis: Genesis
    records: Sequence[Record]
    generation: int
    head: bytes

    @classmethod
    def of(cls, run: InProcessRun) -> Point:
        search = run.search
        return cls(run.parameters.current(), search.genesis, run.records, search.generation, search.head)

    def save(self, path: str | os.PathLike[str]) -> None:
        steps = (record.step for record in self.records[: self.generation])
        replace(SeedsFile.of_steps(self.genesis, steps, self.head), digest=digest(self.x)).save(Path(path))


@dataclass(eq=False)
class Result:
    """The outcome of `minimize`, with the fields of SciPy's `OptimizeResult`. SciPy's own callers assign to them."""

    x: Floats
    fun: float
    nfev: int
    njev: int
    nit: int
    success: bool
    status: int
    message: str
    _point: Point = field(repr=False)

    def __getitem__(self, name: str) -> Any:
        return vars(self)[name]

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the steps that lead from `x0` to `x` as a `.seeds` file."""
        self._point.save(path)
