"""Sets up `wasmtime`, so that a guest is confined and computes the same bits on every machine."""

from __future__ import annotations

import re

from wasmtime import Config, Engine, Store

from seedswarm.core.errors import printable
from seedswarm.objectives.programs.wasi.rules import MEMORY_BYTES as MEMORY_BYTES
from seedswarm.objectives.programs.wasi.rules import SHOWN_BYTES as SHOWN_BYTES
from seedswarm.objectives.programs.wasi.rules import TABLE_ELEMENTS

# Compilers make a table or two.
TABLES = 16


def new_engine() -> Engine:
    """NaNs are left as the processor makes them: only their sign and payload differ, and any NaN loss is a failure."""
    config = Config()
    config.wasm_relaxed_simd_deterministic = True
    # C++'s exceptions and some languages need these, and wasmtime's releases differ in their defaults.
    config.wasm_exceptions = config.wasm_function_references = config.wasm_gc = True
    # A store's limits do not cover shared memories.
    config.wasm_threads = False
    # A worker has one core.
    config.parallel_compilation = False
    # Linux would need a file in memory for it, which a sandbox may deny.
    config.memory_init_cow = False
    return Engine(config)


def new_store(engine: Engine) -> Store:
    store = Store(engine)
    store.set_limits(MEMORY_BYTES, TABLE_ELEMENTS, instances=1, tables=TABLES, memories=1)
    return store


def cause_of(error: Exception) -> str:
    """The innermost cause in one of wasmtime's errors, as one line."""
    causes = str(error).rpartition("Caused by:")[2].strip()
    return printable(re.split(r"(?m)^\s*\d+: ", causes)[-1].removeprefix("wasm trap: "), SHOWN_BYTES)
