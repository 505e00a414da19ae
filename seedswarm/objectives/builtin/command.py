"""Any program as the objective: it reads named values from a line, and prints their loss."""

from __future__ import annotations

import hashlib
import json
import re
from pathlib import Path
from typing import Annotated, Any, BinaryIO, ClassVar

import numpy as np
from pydantic import ConfigDict, Field, InstanceOf, validate_call

from seedswarm.errors import UserError
from seedswarm.limits import MAX_METRICS, MAX_NAME_BYTES
from seedswarm.objectives.builtin.programs import Program
from seedswarm.objectives.builtin.ranges import Range
from seedswarm.objectives.code import read_source
from seedswarm.objectives.local import Named
from seedswarm.util.arrays import Floats

# Settings from a coordinator must not hold a worker for ever.
MAX_TIMEOUT_SECONDS = 86_400
# Nothing that could split a line, or mean something to a script that reads it.
NAME = re.compile(rf"[A-Za-z_][A-Za-z0-9_]{{0,{MAX_NAME_BYTES - 1}}}")


class Command:
    """Minimises the number that a program prints for some named values.

    The parameters are places in the ranges, from 0 to 1, in the order of their names.

    Names and values come from the coordinator, so they reach the program on its standard input alone: never in
    an argument, the environment or a file's name.
    """

    local: ClassVar[tuple[str, ...]] = ("program", "source")
    named: ClassVar[tuple[str, ...]] = ("program",)
    exports: ClassVar[tuple[str, ...]] = (".json",)

    @validate_call(config=ConfigDict(strict=True, allow_inf_nan=False))
    def __init__(
        self,
        *,
        program: InstanceOf[Named],
        parameters: Annotated[dict[str, Any], Field(min_length=1, max_length=MAX_METRICS)],
        source: str | None = None,
        keep_running: bool = False,
        timeout: Annotated[float, Field(gt=0, le=MAX_TIMEOUT_SECONDS)] = 60.0,
    ) -> None:
        for name in parameters:
            if not NAME.fullmatch(name) or name == "sample":
                raise UserError(
                    f"objective.parameters: {name!r:.60} cannot be a name; use up to {MAX_NAME_BYTES} ASCII "
                    "letters, digits and _, with no digit first, and not `sample`"
                )
        # The genesis sorts keys, so the order in the run file must not matter.
        self._ranges = {name: Range.named(name, parameters[name]) for name in sorted(parameters)}
        self._program = Program(program, keep_running, timeout)
        self._source = source

    def initial(self, seed: int) -> Floats:
        return np.array([span.first_place() for span in self._ranges.values()])

    def bounds(self) -> tuple[float, float]:
        return 0.0, 1.0

    def grains(self) -> list[float]:
        return [span.grain() for span in self._ranges.values()]

    def loss(self, params: Floats, sample: int) -> float:
        values = self.report(params) | {"sample": sample}
        return self._program.ask(" ".join(f"{name}={value}" for name, value in values.items()))

    def report(self, params: Floats) -> dict[str, float]:
        pairs = zip(self._ranges.items(), params.tolist(), strict=True)
        return {name: span.value(place) for (name, span), place in pairs}

    def export(self, params: Floats, file: BinaryIO, suffix: str) -> None:
        file.write(json.dumps(self.report(params), indent=2).encode() + b"\n")

    def digests(self) -> dict[str, str]:
        """Digest `source`, if it is given. The program has no digest: each system has its own build of it."""
        if self._source is None:
            return {}
        return {"source": hashlib.sha256(read_source(Path(self._source))).hexdigest()}
