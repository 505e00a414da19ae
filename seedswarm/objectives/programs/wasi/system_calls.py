"""WASI as a guest gets it: wasmtime's own, with a few calls replaced so that every machine answers them alike."""

from __future__ import annotations

import time
from collections.abc import Callable

from wasmtime import Caller, Engine, FuncType, Linker, Memory, ValType

from seedswarm.objectives.programs.wasi.rules import RANDOM_BYTES, RandomBytes

MODULE = "wasi_snapshot_preview1"
# WASI's numbers for errors,
_SUCCESS = 0
_FAULT = 21
_INVALID = 28
_NOT_SUPPORTED = 58
# and for clocks. The others count from the guest's start.
_WALL_CLOCK = 0
_CLOCKS = range(4)


class Exit(Exception):
    """A guest has called `exit`."""

    def __init__(self, status: int) -> None:
        self.status = status


class SystemCalls:
    """Links guests, one after another.

    A guest's random bytes, and the date at which it starts, depend on its sample alone. So a program that seeds
    itself from either gives the same answer everywhere.
    """

    def __init__(self, engine: Engine) -> None:
        self.linker = Linker(engine)
        self.linker.define_wasi()
        self.linker.allow_shadowing = True
        small, large = ValType.i32(), ValType.i64()
        self._replace("proc_exit", [small], [], self._exit)
        self._replace("random_get", [small] * 2, [small], self._random)
        self._replace("clock_time_get", [small, large, small], [small], self._clock)
        # Windows lets few users make links, and nothing that tidies up after a guest should meet one.
        self._replace("path_symlink", [small] * 5, [small], lambda *_: _NOT_SUPPORTED)
        self.begin(0)

    def begin(self, sample: int) -> None:
        """Get ready for a new guest."""
        self._sample, self._bytes, self._began = sample, RandomBytes(sample), time.perf_counter_ns()

    def _replace(
        self, name: str, takes: list[ValType], gives: list[ValType], call: Callable[..., object]
    ) -> None:
        self.linker.define_func(MODULE, name, FuncType(takes, gives), call, access_caller=True)

    def _exit(self, caller: Caller, status: int) -> None:
        """Unlike wasmtime's, this takes any status, such as C's usual -1."""
        raise Exit(status)

    def _random(self, caller: Caller, address: int, count: int) -> int:
        if (buffer := _buffer(caller, address, count)) is None:
            return _FAULT
        for start in range(0, len(buffer), RANDOM_BYTES):
            buffer[start : start + RANDOM_BYTES] = self._bytes.draw(len(buffer) - start)
        return _SUCCESS

    def _clock(self, caller: Caller, clock: int, precision: int, address: int) -> int:
        if clock not in _CLOCKS:
            return _INVALID
        if (buffer := _buffer(caller, address, 8)) is None:
            return _FAULT
        start = self._sample * 10**9 if clock == _WALL_CLOCK else 0
        buffer[:] = (start + time.perf_counter_ns() - self._began).to_bytes(8, "little")
        return _SUCCESS


def _buffer(caller: Caller, address: int, count: int) -> memoryview | None:
    """A part of a guest's memory, or None if it has no such part. Both numbers arrive as if they had a sign."""
    memory, address, count = caller.get("memory"), address % 2**32, count % 2**32
    if not isinstance(memory, Memory) or address + count > memory.data_len(caller):
        return None
    return memoryview(memory.get_buffer_ptr(caller, count, address) if count else bytearray()).cast("B")
