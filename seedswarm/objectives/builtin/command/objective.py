"""Any program as the objective: it reads named values from a line, and prints their loss or residuals."""

from __future__ import annotations

import hashlib
import logging
import math
import re
import threading
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import Annotated, Any, ClassVar

import numpy as np
from pydantic import Field, InstanceOf

from seedswarm.core.arithmetic.space import Space
from seedswarm.core.arrays import Floats
from seedswarm.core.errors import UserError
from seedswarm.core.limits import MAX_METRICS, MAX_NAME_BYTES, REPORT_SAMPLE
from seedswarm.core.settings import checked
from seedswarm.objectives.choices import Value, spelled
from seedswarm.objectives.compare import MODEL_FILES, PORTABLE
from seedswarm.objectives.local import Named
from seedswarm.objectives.programs.command_line import CommandLine
from seedswarm.objectives.programs.model_files import ModelFiles
from seedswarm.objectives.programs.output import Answer
from seedswarm.objectives.programs.preflight import Preflight
from seedswarm.objectives.programs.private_folder import PrivateFolder
from seedswarm.objectives.programs.process import ProgramError
from seedswarm.objectives.programs.program import program_of
from seedswarm.objectives.ranges import Ranges
from seedswarm.objectives.residuals import ResidualsError, checked_residuals, count_by_trying
from seedswarm.util.tab import IN_TAB

log = logging.getLogger("seedswarm")

# The owner is told of a check of the program that takes this long.
SLOW_CHECK_SECONDS = 10.0
# The check of its files is made so far from the start, as a share of each range.
TRIAL_OFFSET = 0.01
# Settings from a coordinator must not hold a worker for ever.
MAX_TIMEOUT_SECONDS = 86_400
# Without a time-out of the owner's, the first answer may take this long.
FIRST_TIMEOUT_SECONDS = 21_600.0
# A later one may take this many times as long as the slowest so far,
TIMEOUT_FACTOR = 30.0
# and at least this long.
LEAST_TIMEOUT_SECONDS = 60.0
# A portable program's mark among the digests. It names the rules that the program runs by.
PORTABLE_DIGEST = hashlib.sha256(b"wasi_snapshot_preview1").hexdigest()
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
        self._line = CommandLine.read(program)
        self.model_files = ModelFiles(self._line, files, source)
        self._program = program_of(self.model_files, keep_running)
        self._has_figures: bool | None = None
        """Whether the program prints figures for the report. None until it has answered here."""
        self._timeout = timeout
        self._longest: float | None = None
        """The seconds of the slowest evaluation that has succeeded here."""
        self._tried: Answer | None = None
        """Its first answer in the check of its files."""
        self._reported: tuple[dict[str, Value], Answer] | None = None
        """The last report's values and answer. Its residuals are asked for next, and need no second run."""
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

        def evaluate(folder: PrivateFolder) -> float | None:
            answer = self._program.try_in(folder, question, self._time_limit())
            if not (answer and math.isfinite(answer.loss)):
                return None
            self._tried = self._tried or answer
            return answer.loss

        with _saying_if_slow("near its start, at least twice, to see which files it uses"):
            Preflight(self.model_files, evaluate).check()

    def count_residuals(self, space: Space) -> int:
        """How many residuals the program prints. That is none if it prints a loss, or fails wherever it is tried."""
        if not hasattr(self, "loss"):
            return 0
        if self._tried:
            return _count(self._tried)
        with suppress(ResidualsError), _saying_if_slow("at its start, to see whether it prints residuals"):
            return count_by_trying(lambda params: _count(self._ask(self.by_name(params), 0)), space)
        return 0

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
                self._reported = values, self._ask(values, REPORT_SAMPLE)
                figures = self._reported[1].figures
        numbers = {name: value for name, value in values.items() if not isinstance(value, str)}
        return numbers | {name: value for name, value in figures.items() if name not in (*values, "sample")}

    def _loss(self, params: Floats, sample: int) -> float:
        return _loss_in(self._ask(self.by_name(params), sample))

    def residuals(self, params: Floats, sample: int) -> Floats:
        values, reported, self._reported = self.by_name(params), self._reported, None
        if reported and (values, sample) == (reported[0], REPORT_SAMPLE):
            answer = reported[1]
        else:
            answer = self._ask(values, sample)
        if (residuals := answer.residuals) is None:
            raise ProgramError("the program printed a loss, but printed residuals when the run began")
        return residuals

    def _compare(self, a: Floats, b: Floats, sample: int) -> float:
        return _loss_in(self._ask(_sides(self.by_name(a), self.by_name(b)), sample))

    def _ask(self, values: dict[str, Value], sample: int) -> Answer:
        began = time.monotonic()
        answer = self._program.ask(_question(values, sample), self._time_limit())
        self._longest = max(self._longest or 0.0, time.monotonic() - began)
        self._has_figures = self._has_figures or bool(answer.figures)
        return answer

    def _time_limit(self) -> float:
        usual = FIRST_TIMEOUT_SECONDS if self._longest is None else TIMEOUT_FACTOR * self._longest
        return self._timeout or min(max(usual, LEAST_TIMEOUT_SECONDS), MAX_TIMEOUT_SECONDS)

    def digests(self) -> dict[str, str]:
        digests = self.model_files.digests() | self._line.digests()
        if self._program.is_portable:
            digests[PORTABLE] = PORTABLE_DIGEST
        return digests

    def fingerprints(self) -> dict[str, dict[str, str]]:
        return self.model_files.fingerprints()


@contextmanager
def _saying_if_slow(where_and_why: str) -> Iterator[None]:
    notice = threading.Timer(SLOW_CHECK_SECONDS, log.warning, [f"the program is being tried {where_and_why}"])
    # A tab has no thread for it.
    if not IN_TAB:
        notice.start()
    try:
        yield
    finally:
        notice.cancel()


def _count(answer: Answer) -> int:
    """How many residuals an answer has. A model that has broken down may not have printed all of them."""
    return 0 if answer.residuals is None else len(checked_residuals(answer.residuals, 0))


def _loss_in(answer: Answer) -> float:
    if answer.residuals is not None:
        raise ProgramError(
            "the program printed residuals, but did not when it was first tried; begin a new run, from a `start` "
            "at which it works, and without `compare`"
        )
    return answer.loss


def _question(values: dict[str, Value], sample: int) -> str:
    return " ".join(f"{name}={spelled(value)}" for name, value in (values | {"sample": sample}).items())


def _sides(a: dict[str, Value], b: dict[str, Value]) -> dict[str, Value]:
    return {f"a.{name}": a[name] for name in a} | {f"b.{name}": b[name] for name in b}
