"""What `minimize` returns."""

from __future__ import annotations

import os
from collections.abc import Iterator, MutableMapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from seedswarm.core.arithmetic.space import Space, digest
from seedswarm.core.arrays import Floats
from seedswarm.core.chain.genesis import Genesis
from seedswarm.core.chain.records import Record
from seedswarm.runs.in_process import InProcessRun
from seedswarm.search.error_bars import ErrorBars
from seedswarm.storage.candidate_path import CandidatePath, Probe, probed
from seedswarm.storage.seeds_file import SeedsFile


@dataclass(frozen=True)
class Point:
    """Parameters with their place in a chain, which may grow further."""

    position: Floats
    space: Space
    genesis: Genesis
    records: Sequence[Record]
    generation: int
    head: bytes
    candidate_path: CandidatePath

    @classmethod
    def of(cls, run: InProcessRun, candidate_path: CandidatePath | None = None) -> Point:
        """A run's current parameters, or a candidate around them."""
        search, space, path = run.search, run.problem.space, candidate_path or CandidatePath()
        position = path.position(run.parameters, search.genesis.contents.seed)
        return cls(position, space, search.genesis, run.records, search.generation, search.head, path)

    @cached_property
    def x(self) -> Floats:
        if not self.space.scaled:
            return self.position
        self.space.to_parameters(values := self.position.copy())
        return values

    def then(self, probe: Probe) -> Point:
        position = probed(self.position, self.genesis.contents.seed, probe)
        return replace(self, position=position, candidate_path=self.candidate_path.then(probe))

    def save(self, path: str | os.PathLike[str]) -> None:
        steps = (record.step for record in self.records[: self.generation])
        model = SeedsFile.of_steps(self.genesis, steps, self.head)
        replace(model, digest=digest(self.x), candidate_path=self.candidate_path).save(Path(path))


@dataclass(eq=False)
class Result(MutableMapping[str, Any]):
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
    stderr: Floats | None = None
    correlations: Floats | None = None
    undetermined: list[int] | None = None
    on_bound: list[int] | None = None

    def with_error_bars(self, found: ErrorBars | None, space: Space) -> Result:
        if not found:
            return self
        return replace(self, **vars(replace(found, stderr=found.stderr * space.scales())))

    def __getitem__(self, name: str) -> Any:
        return self._fields()[name]

    def __setitem__(self, name: str, value: Any) -> None:
        setattr(self, name, value)

    def __delitem__(self, name: str) -> None:
        del vars(self)[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._fields())

    def __len__(self) -> int:
        return len(self._fields())

    # A mapping's own comparison would compare arrays.
    __eq__, __hash__ = object.__eq__, object.__hash__

    def _fields(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_point"}

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the steps that lead from `x0` to `x` as a `.seeds` file."""
        self._point.save(path)
