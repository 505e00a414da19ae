"""Any program as the objective: it reads named values from a line, and prints their loss."""

from __future__ import annotations

import json
import logging
import re
import threading
import time
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any, BinaryIO, ClassVar

import numpy as np
from pydantic import Field, InstanceOf

from seedswarm.core.arrays import Floats
from seedswarm.core.errors import UserError
from seedswarm.core.limits import MAX_METRICS, MAX_NAME_BYTES, SAMPLE_RANGE
from seedswarm.core.settings import checked
from seedswarm.objectives.choices import Value, spelled
from seedswarm.objectives.compare import MODEL_FILES
from seedswarm.objectives.local import Named
from seedswarm.objectives.programs.command_line import CommandLine
from seedswarm.objectives.programs.model_files import ModelFiles
from seedswarm.objectives.programs.output import Answer
from seedswarm.objectives.programs.preflight import Preflight
from seedswarm.objectives.programs.process import Program, ProgramError
from seedswarm.objectives.ranges import Ranges

log = logging.getLogger("seedswarm")

# The owner is told of a check of the files that takes this long.
SLOW_CHECK_SECONDS = 10.0
# That check is made so far from the start, as a share of each range.
TRIAL_OFFSET = 0.01
# Settings from a coordinator must not hold a worker for ever.
MAX_TIMEOUT_SECONDS = 86_400
# Without a time-out of the owner's, the first answer may take this long.
FIRST_TIMEOUT_SECONDS = 21_600.0
# A later one may take this many times as long as the slowest so far,
TIMEOUT_FACTOR = 30.0
# and at least this long.
LEAST_TIMEOUT_SECONDS = 60.0
# Nothing that could split a line, or mean something to a script that reads it.
NAME = re.compile(rf"[A-Za-z_][A-Za-z0-9_]{{0,{MAX_NAME_BYTES - 1}}}")


class Command:
    """Minimises the number that a program prints for some named values, or that it prints to `compare` two sets.

    The parameters are places in the ranges, from 0 to 1, in the order of their names.

    Names and values come from the coordinator, so they reach the program on its standard input alone: never in
    an argument, the environment or a file's name.
    """

    local: ClassVar[tuple[str, ...]] = ("program", "files", "source")
    named: ClassVar[tuple[str, ...]] = local
    lists: ClassVar[tuple[str, ...]] = ("files",)
    exports: ClassVar[tuple[str, ...]] = (".json",)
    exports_need: ClassVar[tuple[str, ...]] = ("start",)

    @checked
    def __init__(
        self,
        *,
        program: InstanceOf[Named],
        parameters: Annotated[dict[str, Any], Field(min_length=1, max_length=MAX_METRICS)],
        files: InstanceOf[Named] | None = None,
        source: InstanceOf[Named] | None = None,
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
        self.model_files = ModelFiles(CommandLine.read(program), files, source)
        self._program = Program(self.model_files, keep_running)
        self._has_figures: bool | None = None
        """Whether the program prints figures for the report. None until it has answered here."""
        self._timeout = timeout
        self._longest: float | None = None
        """The seconds of the slowest evaluation that has succeeded here."""
        if compare:
            self.compare = self._compare
        else:
            self.loss = self._loss

    def preflight(self, params: Floats, known: Mapping[str, str]) -> None:
        """Refuse a program whose files could give wrong losses, unless the `known` digests are of the same files."""
        if MODEL_FILES in known and known[MODEL_FILES] == self.model_files.digests()[MODEL_FILES]:
            return
        # Output of a run by hand may be that of the start, and must not pass for this point's.
        values = self.by_name(np.where(params > 0.5, params - TRIAL_OFFSET, params + TRIAL_OFFSET))
        question = _question(values if hasattr(self, "loss") else _sides(values, values), 0)
        message = "the program is being tried near its start, at least twice, to see which files it uses"
        (notice := threading.Timer(SLOW_CHECK_SECONDS, log.warning, [message])).start()
        try:
            Preflight(
                self.model_files, lambda folder: self._program.try_in(folder, question, self._time_limit())
            ).check()
        finally:
            notice.cancel()

    def initial(self, seed: int) -> Floats:
        return self._ranges.start

    def bounds(self) -> tuple[Floats, Floats]:
        return self._ranges.bounds

    def unordered(self) -> list[bool]:
        return self._ranges.unordered

    def grains(self) -> list[float]:
        return self._ranges.grains

    def by_name(self, params: Floats) -> dict[str, Value]:
        return self._ranges.values(params)

    def report(self, params: Floats) -> dict[str, float]:
        """The values, and any figures that the program prints for them. It is run only if it may have some."""
        values, figures = self.by_name(params), {}
        if hasattr(self, "loss") and self._has_figures is not False:
            with suppress(ProgramError):
                figures = self._ask(values, SAMPLE_RANGE - 1).figures
        numbers = {name: value for name, value in values.items() if not isinstance(value, str)}
        return numbers | {name: value for name, value in figures.items() if name not in (*values, "sample")}

    def _loss(self, params: Floats, sample: int) -> float:
        return self._ask(self.by_name(params), sample).loss

    def _compare(self, a: Floats, b: Floats, sample: int) -> float:
        return self._ask(_sides(self.by_name(a), self.by_name(b)), sample).loss

    def _ask(self, values: dict[str, Value], sample: int) -> Answer:
        began = time.monotonic()
        answer = self._program.ask(_question(values, sample), self._time_limit())
        self._longest = max(self._longest or 0.0, time.monotonic() - began)
        self._has_figures = self._has_figures or bool(answer.figures)
        return answer

    def _time_limit(self) -> float:
        usual = FIRST_TIMEOUT_SECONDS if self._longest is None else TIMEOUT_FACTOR * self._longest
        return self._timeout or min(max(usual, LEAST_TIMEOUT_SECONDS), MAX_TIMEOUT_SECONDS)

    def export(self, params: Floats, file: BinaryIO, suffix: str) -> None:
        file.write(json.dumps(self.by_name(params), indent=2).encode() + b"\n")

    def imported(self, path: Path) -> Floats:
        return self._ranges.places(json.loads(path.read_bytes()))

    def digests(self) -> dict[str, str]:
        return self.model_files.digests()

    def fingerprints(self) -> dict[str, dict[str, str]]:
        return self.model_files.fingerprints()


def _question(values: dict[str, Value], sample: int) -> str:
    return " ".join(f"{name}={spelled(value)}" for name, value in (values | {"sample": sample}).items())


def _sides(a: dict[str, Value], b: dict[str, Value]) -> dict[str, Value]:
    return {f"a.{name}": a[name] for name in a} | {f"b.{name}": b[name] for name in b}
