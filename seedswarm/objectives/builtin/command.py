"""Any program as the objective: it reads named values from a line, and prints their loss."""

from __future__ import annotations

import hashlib
import json
import re
import time
from pathlib import Path
from typing import Annotated, Any, BinaryIO, ClassVar

from pydantic import Field, InstanceOf

from seedswarm.errors import UserError
from seedswarm.limits import MAX_METRICS, MAX_NAME_BYTES
from seedswarm.objectives.builtin.programs import Program
from seedswarm.objectives.builtin.ranges import Ranges
from seedswarm.objectives.code import read_source
from seedswarm.objectives.local import Named
from seedswarm.util.arrays import Floats
from seedswarm.util.settings import checked

# Settings from a coordinator must not hold a worker for ever.
MAX_TIMEOUT_SECONDS = 86_400
# Without a time-out of the owner's, the first answer may take the first of these. Later ones may take the second
# times as long as the slowest so far, and at least the third.
FIRST_TIMEOUT_SECONDS, TIMEOUT_FACTOR, LEAST_TIMEOUT_SECONDS = 21_600.0, 30.0, 60.0
# Nothing that could split a line, or mean something to a script that reads it.
NAME = re.compile(rf"[A-Za-z_][A-Za-z0-9_]{{0,{MAX_NAME_BYTES - 1}}}")


class Command:
    """Minimises the number that a program prints for some named values, or that it prints to `compare` two sets.

    The parameters are places in the ranges, from 0 to 1, in the order of their names.

    Names and values come from the coordinator, so they reach the program on its standard input alone: never in
    an argument, the environment or a file's name.
    """

    local: ClassVar[tuple[str, ...]] = ("program", "source")
    named: ClassVar[tuple[str, ...]] = ("program",)
    exports: ClassVar[tuple[str, ...]] = (".json",)

    @checked
    def __init__(
        self,
        *,
        program: InstanceOf[Named],
        parameters: Annotated[dict[str, Any], Field(min_length=1, max_length=MAX_METRICS)],
        source: str | None = None,
        keep_running: bool = False,
        timeout: Annotated[float, Field(gt=0, le=MAX_TIMEOUT_SECONDS)] | None = None,
        compare: bool = False,
    ) -> None:
        for name in parameters:
            if not NAME.fullmatch(name) or name == "sample":
                raise UserError(
                    f"objective.parameters: {name!r:.60} cannot be a name; use up to {MAX_NAME_BYTES} ASCII "
                    "letters, digits and _, with no digit first, and not `sample`"
                )
        self._ranges = Ranges(parameters)
        self._program = Program(program, keep_running)
        self._source, self._timeout = source, timeout
        self._longest: float | None = None
        """The seconds of the slowest evaluation that has succeeded here."""
        if compare:
            self.compare = self._compare
        else:
            self.loss = self._loss

    def initial(self, seed: int) -> Floats:
        return self._ranges.start

    def bounds(self) -> tuple[float, float]:
        return 0.0, 1.0

    def grains(self) -> list[float]:
        return self._ranges.grains

    def by_name(self, params: Floats) -> dict[str, float]:
        return self._ranges.values(params)

    report = by_name

    def _loss(self, params: Floats, sample: int) -> float:
        return self._ask(self.by_name(params), sample)

    def _compare(self, a: Floats, b: Floats, sample: int) -> float:
        sides = ("a", self.by_name(a)), ("b", self.by_name(b))
        return self._ask(
            {f"{side}.{name}": value for side, values in sides for name, value in values.items()}, sample
        )

    def _ask(self, values: dict[str, float], sample: int) -> float:
        question = " ".join(f"{name}={value}" for name, value in (values | {"sample": sample}).items())
        usual = FIRST_TIMEOUT_SECONDS if self._longest is None else TIMEOUT_FACTOR * self._longest
        began = time.monotonic()
        answer = self._program.ask(
            question, self._timeout or min(max(usual, LEAST_TIMEOUT_SECONDS), MAX_TIMEOUT_SECONDS)
        )
        self._longest = max(self._longest or 0.0, time.monotonic() - began)
        return answer

    def export(self, params: Floats, file: BinaryIO, suffix: str) -> None:
        file.write(json.dumps(self.report(params), indent=2).encode() + b"\n")

    def imported(self, path: Path) -> Floats:
        return self._ranges.places(json.loads(path.read_bytes()))

    def digests(self) -> dict[str, str]:
        """Digest `source`, if it is given. The program has no digest: each system has its own build of it."""
        if self._source is None:
            return {}
        return {"source": hashlib.sha256(read_source(Path(self._source))).hexdigest()}
