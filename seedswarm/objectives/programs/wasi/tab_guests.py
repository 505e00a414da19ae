"""Runs WebAssembly in a browser's tab, through seedswarm_node/browser/static/wasi.js, in place of `guests.py`."""

from __future__ import annotations

import enum
import importlib
from pathlib import Path
from typing import Any

from seedswarm.core.errors import UserError, printable
from seedswarm.objectives.programs.conversation import Conversation, lateness
from seedswarm.objectives.programs.model_files import ModelFile, ModelFiles
from seedswarm.objectives.programs.output import Answer
from seedswarm.objectives.programs.private_folder import PrivateFolder
from seedswarm.objectives.programs.stream import Lines
from seedswarm.objectives.programs.wasi import reach, rules
from seedswarm.objectives.programs.wasi.guests import code_of, given_bytes
from seedswarm.util import tab, units
from seedswarm.util.disk_quota import BLOCK_BYTES
from seedswarm.util.files import reading

# What a guest may write. Its files are in memory, where a disk's quota would bring the whole tab down.
WRITTEN_BYTES = 2 * 10**9
# A file passes to JavaScript in parts of this size, since Python's memory never shrinks here.
PART_BYTES = 1 << 20
_INSTEAD = "join with `seedswarm join` instead"


class _Ending(enum.Enum):
    """How a guest has ended, as in wasi_errors.js."""

    EXIT = "exit"
    TRAP = "trap"
    STOP = "stop"
    WAITING = "waiting"
    ASLEEP = "asleep"
    QUOTA = "quota"


class TabProgram:
    """A `Program` in a tab. Raises UserError at once for one that cannot work there.

    Nothing can suspend a guest. So one that would keep running is started for each question like any other, and
    stopped when it waits for the next.
    """

    def __init__(self, model: ModelFiles, keep_running: bool) -> None:
        if not model.line.is_wasi:
            raise UserError(f"objective.program: a browser can run only WebAssembly; {_INSTEAD}")
        self._words, self._keep_running = reach.guest_words(model), keep_running
        # Here the guest's two folders count too.
        self._most_bytes = WRITTEN_BYTES + given_bytes(model) + 2 * BLOCK_BYTES
        self._compiled = _compile(model.module)
        self.is_portable = rules.is_portable(self._compiled.calls.to_py())
        for name in sorted(model.folders):
            self._compiled.addFolder(name)
        for name, file in model.copied.items():
            _add_file(self._compiled, name, file)

    def ask(self, question: str, timeout: float) -> Answer:
        guest = TabGuest(self._compiled, self._words, self._most_bytes, timeout)
        return Conversation(guest, None, self._keep_running).ask(question, timeout)

    def try_in(self, folder: PrivateFolder, question: str, timeout: float) -> Answer | None:
        raise UserError(
            "a browser cannot check which files a program uses; begin the run with `seedswarm serve`"
        )


class TabGuest:
    """One instance of the module, as a conversation's `Running` program. It has ended when its question returns."""

    def __init__(self, compiled: Any, words: list[str], most_bytes: int, timeout: float) -> None:
        self.name, self.output, self.errors = words[0], Lines(), Lines()
        self._compiled, self._words, self._most_bytes, self._timeout = compiled, words, most_bytes, timeout
        self._fault = ""

    def run(self, question: str) -> str:
        self._start(question, rules.sample_of(question), stays_open=False)
        return self._fault

    def send(self, question: str) -> None:
        self._start(question, rules.sample_of(None), stays_open=True)

    def ending(self) -> str:
        return self._fault or "exited with status 0"

    def kill(self) -> None:
        pass

    def close(self) -> None:
        pass

    def _start(self, question: str, sample: int, stays_open: bool) -> None:
        random = rules.RandomBytes(sample)
        # Pyodide makes one object of these, and frees its two functions when the call returns.
        ending = self._compiled.run(
            words=tab.converted(self._words),
            input=f"{question}\n",
            staysOpen=stays_open,
            date=sample,
            seconds=self._timeout,
            mostBytes=self._most_bytes,
            random=lambda count: tab.converted(random.draw(count)),
            print=self._print,
        )
        kind = _Ending(ending.kind)
        if kind is not _Ending.WAITING:
            self.output.end_line()
        self.errors.end_line()
        self._fault = self._fault_in(kind, ending.detail)

    def _print(self, stream: int, data: Any) -> bool:
        (self.output if stream == 1 else self.errors).add(data.to_bytes())
        return not self.output.printed.is_overlong

    def _fault_in(self, kind: _Ending, detail: int | str) -> str:
        match kind:
            case _Ending.EXIT:
                return f"exited with status {detail}" if detail else ""
            case _Ending.TRAP:
                return f"trapped: {printable(str(detail), rules.SHOWN_BYTES)}"
            case _Ending.STOP:
                return f"was stopped: {printable(str(detail), rules.SHOWN_BYTES)}"
            case _Ending.WAITING:
                return "waited for another line"
            case _Ending.ASLEEP:
                return lateness(self._timeout)
            case _Ending.QUOTA:
                return f"wrote over {units.size(self._most_bytes)}"


def _compile(module: ModelFile) -> Any:
    """Returns JavaScript's `Program`. The run's owner has had the same bytes checked by `compiler.py`."""
    wasi, code, name = tab.host().wasi, tab.converted(code_of(module)), module.path.name
    try:
        compiled = wasi.Program.new(code, rules.MEMORY_BYTES, rules.TABLE_ELEMENTS)
    except importlib.import_module("pyodide.ffi").JsException as error:
        cause = printable(error.message, rules.SHOWN_BYTES)
        raise UserError(
            f"objective.program: this browser cannot compile {name} ({cause}); {_INSTEAD}"
        ) from None
    if wasi.usesRelaxedSimd(code):
        raise UserError(
            f"objective.program: {name} uses relaxed SIMD, whose results differ in a browser; {_INSTEAD}"
        )
    return compiled


def _add_file(compiled: Any, name: str, file: ModelFile) -> None:
    if file.content is not None:
        compiled.addFile(name, len(file.content), file.stat.st_mtime_ns).set(tab.converted(file.content))
    else:
        _copy(file.path, compiled.addFile(name, file.stat.st_size, file.stat.st_mtime_ns))


def _copy(path: Path, target: Any) -> None:
    with reading(path), path.open("rb") as file:
        for start in range(0, target.length, PART_BYTES):
            target.set(tab.converted(file.read(PART_BYTES)), start)
