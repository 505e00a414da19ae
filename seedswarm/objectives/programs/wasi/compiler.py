"""A child process that checks and compiles the module on its input, into the file that its argument names.

Its one note is a JSON object, with either a `fault` or the names of the `calls` that the module imports.
"""

from __future__ import annotations

import json
import os
import sys
import threading
import time
from contextlib import suppress
from pathlib import Path

import psutil
from wasmtime import Engine, FuncType, MemoryType, Module, WasmtimeError

from seedswarm.core.errors import printable
from seedswarm.objectives.programs.wasi import messages, runtime
from seedswarm.objectives.programs.wasi.system_calls import MODULE, SystemCalls
from seedswarm.util import units

# The compiler looks this often at its own memory, which may be as large as a guest's.
WATCH_SECONDS = 0.1
_MAGIC = b"\0asm"
# The bytes after those, in a component.
_COMPONENT_LAYER = b"\1\0"
_PAGE_BYTES = 1 << 16
_BUILD = "build it for WASI preview 1, as with `zig cc -target wasm32-wasi` or Rust's wasm32-wasip1"


class _UnfitError(Exception):
    """Why a module cannot run, in words that go on from its name."""


def compiled(engine: Engine, code: bytes) -> Module:
    # Anything else would be read as WebAssembly's text format.
    if not code.startswith(_MAGIC):
        raise _UnfitError(f"is no WebAssembly module; {_BUILD}")
    if code[6:8] == _COMPONENT_LAYER:
        raise _UnfitError(f"is a component, for WASI preview 2 or later; {_BUILD}")
    try:
        module = Module(engine, code)
    except WasmtimeError as error:
        cause = runtime.cause_of(error)
        raise _UnfitError(f"is damaged, or needs a feature such as threads ({cause}); {_BUILD}") from None
    _check_imports(engine, module)
    _check_exports(module)
    return module


def _check_imports(engine: Engine, module: Module) -> None:
    foreign = [f"{each.module}.{each.name}" for each in module.imports if each.module != MODULE]
    # An optimised build of Emscripten's shortens its names.
    if any("emscripten" in name or name.startswith(("env.__syscall_", "a.")) for name in foreign):
        raise _UnfitError(f"was built by Emscripten, and needs its JavaScript; {_BUILD}")
    if foreign:
        names = printable(", ".join(foreign[:3]), runtime.SHOWN_BYTES)
        raise _UnfitError(f"imports {names}, which WASI lacks; {_BUILD}")
    try:
        SystemCalls(engine).linker.instantiate_pre(module)
    except WasmtimeError as error:
        raise _UnfitError(f"imports what WASI lacks ({runtime.cause_of(error)}); {_BUILD}") from None


def _check_exports(module: Module) -> None:
    exports = {each.name: each.type for each in module.exports}
    start, memory = exports.get("_start"), exports.get("memory")
    if not isinstance(start, FuncType) or start.params:
        raise _UnfitError(
            "has no `_start` function, so it is a library; build it as a program, with a `main`"
        )
    if not isinstance(memory, MemoryType):
        raise _UnfitError(f"does not export its `memory`; {_BUILD}")
    if (least := memory.limits.min * _PAGE_BYTES) > runtime.MEMORY_BYTES:
        raise _UnfitError(
            f"starts with {units.size(least)} of memory, and the limit is {units.size(runtime.MEMORY_BYTES)}"
        )


def _watch_memory(mark: str) -> None:
    """End this process if it grows too large, as a small module can make it. A sandbox may hide its size."""
    with suppress(psutil.Error, OSError):
        while psutil.Process().memory_info().rss <= runtime.MEMORY_BYTES:
            time.sleep(WATCH_SECONDS)
        fault = f"takes over {units.size(runtime.MEMORY_BYTES)} of memory to compile; build it with -O2"
        messages.note(1, mark, json.dumps({"fault": fault}))
        os._exit(1)


def main() -> None:
    mark = messages.receive().decode()
    threading.Thread(target=_watch_memory, args=(mark,), daemon=True).start()
    code = messages.receive()
    result: dict[str, object]
    try:
        module = compiled(runtime.new_engine(), code)
        Path(sys.argv[1]).write_bytes(module.serialize())
        result = {"calls": sorted({each.name or "" for each in module.imports})}
    except _UnfitError as error:
        result = {"fault": str(error)}
    except OSError as error:
        result = {
            "fault": f"cannot be compiled into a temporary folder: {error.strerror}; TMPDIR chooses its place"
        }
    messages.note(1, mark, json.dumps(result))


if __name__ == "__main__":
    main()
