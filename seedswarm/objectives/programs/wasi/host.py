"""A child process that holds a compiled module, and runs a new guest for each `Job` on its input.

A guest prints to the host's own streams. The host's notes on them take turns: an empty one on standard output when it
is ready, then one on each stream when the guest has ended, which says what went wrong, if anything.
"""

from __future__ import annotations

import os
import sys
from pathlib import Path

from wasmtime import Func, Module, Trap, WasiConfig, WasmtimeError

from seedswarm.core.errors import printable
from seedswarm.objectives.programs.wasi import messages, rules, runtime, size_watch
from seedswarm.objectives.programs.wasi.messages import Job
from seedswarm.objectives.programs.wasi.system_calls import Exit, SystemCalls

# A trap's error names so many of the functions that were running.
SHOWN_FUNCTIONS = 4


class Host:
    def __init__(self, compiled: Path, output_mark: str, errors_mark: str) -> None:
        """`compiled` is machine code, so it must be the `compiler`'s own, and out of every guest's reach."""
        self._engine, self._marks = runtime.new_engine(), {1: output_mark, 2: errors_mark}
        self._module = Module.deserialize(self._engine, compiled.read_bytes())
        self._calls = SystemCalls(self._engine)
        self._question = compiled.with_name("question")

    def serve(self) -> None:
        while True:
            messages.note(1, self._marks[1], "")
            job = Job.receive()
            with size_watch.watching(Path(job.root), job.most_bytes, self._abort):
                fault = self._run(job)
            if job.question is None:
                self._abort(fault or "exited with status 0")
            self._report(fault)

    def _run(self, job: Job) -> str:
        """Run a guest to its end, and close its files. Returns what went wrong, if anything."""
        with runtime.new_store(self._engine) as store:
            try:
                store.set_wasi(self._world(job))
                self._calls.begin(rules.sample_of(job.question))
                start = self._calls.linker.instantiate(store, self._module).exports(store)["_start"]
                assert isinstance(start, Func)
                start(store)
            except Exit as end:
                return f"exited with status {end.status}" if end.status else ""
            except Trap as trap:
                return f"trapped: {runtime.cause_of(trap)}{_where(trap)}"
            except WasmtimeError as error:
                return f"was stopped: {runtime.cause_of(error)}"
        return ""

    def _world(self, job: Job) -> WasiConfig:
        """All that a guest can reach. It has no environment, and WASI preview 1 cannot open a socket."""
        wasi = WasiConfig()
        wasi.argv = job.words
        wasi.inherit_stdout()
        wasi.inherit_stderr()
        if job.question is None:
            wasi.inherit_stdin()
        else:
            # ext4 would send a file that is overwritten to the disk at once.
            self._question.unlink(missing_ok=True)
            self._question.write_bytes(job.question.encode() + b"\n")
            wasi.stdin_file = self._question
        wasi.preopen_dir(job.folder, "/")
        # The guest starts in `/`, so this would hide the model's own `tmp`, which then serves in its place.
        if not Path(job.folder, "tmp").exists():
            wasi.preopen_dir(job.temporary, "/tmp")
        return wasi

    def _report(self, fault: str) -> None:
        for descriptor, mark in self._marks.items():
            messages.note(descriptor, mark, fault)

    def _abort(self, fault: str) -> None:
        self._report(fault)
        os._exit(1)


def _where(trap: Trap) -> str:
    names = [name for frame in trap.frames[:SHOWN_FUNCTIONS] if (name := frame.func_name)]
    return printable(f", in {' < '.join(names)}", rules.SHOWN_BYTES) if names else ""


def main() -> None:
    size_watch.limit_open_files()
    Host(Path(sys.argv[1]), *messages.receive().decode().split()).serve()


if __name__ == "__main__":
    main()
