"""A worker's side of running WebAssembly: it has the module compiled, keeps a host running, and starts guests in it."""

from __future__ import annotations

import hashlib
import json
import sys
import weakref
from collections.abc import Callable
from contextlib import closing
from functools import partial
from pathlib import Path

from seedswarm.core.errors import UserError
from seedswarm.objectives.programs.model_files import ModelFile, ModelFiles
from seedswarm.objectives.programs.private_folder import PrivateFolder
from seedswarm.objectives.programs.process import GRACE_SECONDS, Process, ProgramError
from seedswarm.objectives.programs.wasi import reach, rules
from seedswarm.objectives.programs.wasi.messages import Job, framed
from seedswarm.util import scratch
from seedswarm.util.disk_quota import BLOCK_BYTES, DEFAULT_BYTES
from seedswarm.util.files import reading

# Compiling a module may take this long,
COMPILE_SECONDS = 600.0
# and loading the result this long. Neither counts towards an evaluation's time-out.
LOAD_SECONDS = 120.0
# An error shows so much of what a child that failed has printed.
SHOWN_BYTES = 300


class Guests:
    """Starts one guest after another. Raises UserError at once for a module or files that cannot work."""

    def __init__(self, model: ModelFiles) -> None:
        self._words = reach.guest_words(model)
        self._given = given_bytes(model)
        self._scratch = scratch.Folder()
        self._compiled = self._scratch.path / "compiled"
        self.is_portable = rules.is_portable(_compile(model.module, self._compiled))
        self._host: Process | None = None
        self._close_host: Callable[[], object] = lambda: None

    def start(self, folder: PrivateFolder) -> Guest:
        paths = str(folder.root), str(folder.path), str(folder.temporary)
        job = partial(Job, self._words, *paths, DEFAULT_BYTES + self._given)
        return Guest(self._words[0], self._ready_host(), job)

    def _ready_host(self) -> Process:
        """The last guest's host, or a new one if that has ended."""
        if self._host and self._host.output.next_note(LOAD_SECONDS) is not None and not self._host.has_ended:
            return self._host
        self._close_host()
        host = self._host = _child("host", self._compiled)
        self._close_host = weakref.finalize(self, host.close)
        host.write(framed(f"{host.output.mark} {host.errors.mark}".encode()))
        if host.output.next_note(LOAD_SECONDS) is None:
            raise ProgramError(
                f"{self._words[0]} could not be started: wasmtime {_failure(host, LOAD_SECONDS)}"
            )
        return host


class Guest:
    """One instance of the module, as a conversation's `Running` program. To kill it is to kill its host."""

    def __init__(self, name: str, host: Process, job: Callable[[str | None], Job]) -> None:
        self.name, self.output, self.errors = name, host.output, host.errors
        self._host, self._job = host, job
        self._has_begun = self._has_left_host = False

    def run(self, question: str) -> str:
        self._host.write(self._job(question).pack())
        if (fault := self.output.next_note()) is None:
            return self._host.ending()
        self._has_left_host = self.errors.next_note(GRACE_SECONDS) is not None
        return fault

    def send(self, question: str) -> None:
        if not self._has_begun:
            self._has_begun = True
            self._host.write(self._job(None).pack())
        self._host.send(question)

    def ending(self) -> str:
        return self.output.next_note() or self._host.ending()

    def kill(self) -> None:
        self._host.kill()

    def close(self) -> None:
        if not self._has_left_host:
            self._host.close()


def given_bytes(model: ModelFiles) -> int:
    """What the copies of a model's files take up."""
    files = sum(max(file.stat.st_size, BLOCK_BYTES) for file in model.copied.values())
    return BLOCK_BYTES * len(model.folders) + files


def code_of(module: ModelFile) -> bytes:
    """A module's bytes, which are those that were digested."""
    with reading(module.path):
        code = module.path.read_bytes()
    if not module.is_script and hashlib.sha256(code).hexdigest() != module.digest:
        raise UserError(f"{module.path} changed while it was read; try again once it is built")
    return code


def _compile(module: ModelFile, target: Path) -> list[str]:
    """Compile a module into a file. Returns the names of the system calls that it imports."""
    code = code_of(module)
    with closing(_child("compiler", target)) as compiler:
        compiler.write(framed(compiler.output.mark.encode()) + framed(code))
        if (note := compiler.output.next_note(COMPILE_SECONDS)) is None:
            cause = _failure(compiler, COMPILE_SECONDS)
            raise UserError(f"objective.program: {module.path.name} could not be compiled: wasmtime {cause}")
    result = json.loads(note)
    if "fault" in result:
        raise UserError(f"objective.program: {module.path.name} {result['fault']}")
    return result["calls"]


def _child(name: str, compiled: Path) -> Process:
    return Process([sys.executable, "-P", "-m", f"{__package__}.{name}", str(compiled)])


def _failure(child: Process, seconds: float) -> str:
    """End a child that has given no note in so many seconds, and say why that was."""
    fault = child.ending() if child.has_ended else f"took over {seconds:g} s"
    child.close()
    said = child.errors.take().ending(SHOWN_BYTES, sys.prefix)
    return f"{fault}; its errors ended: {said}" if said else fault
