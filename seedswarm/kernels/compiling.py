"""Compiles a kernel once, and afterwards loads it from disk without numba's compiler."""

from __future__ import annotations

import hashlib
import os
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
from numba.core.caching import FunctionCache, IndexDataCacheFile
from numba.core.runtime import rtsys

_KERNEL_SOURCES = "kernels/*.py", "core/arithmetic/**/*.py", "core/arrays.py", "core/limits.py"
# It names a folder of another process's kernels, which this one loads and does not add to. A sandbox sets it: the
# node runs what is in that folder, so a kit must not write there.
BORROWED_CACHE = "SEEDSWARM_KERNELS"

_F = TypeVar("_F", bound=Callable[..., Any])


class _LoadingContext:
    """Wraps numba's context so that loading a cached kernel does not import the compiler.

    Before it loads machine code, numba refreshes its context, which imports all that it could compile. That
    takes tens of megabytes in a node and in each worker. Loading needs only the runtime, and a compilation
    refreshes the context for itself.
    """

    def __init__(self, context: Any) -> None:
        self._context = context

    def refresh(self) -> None:
        rtsys.initialize(self._context)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._context, name)


@cache
def _stamp() -> bytes:
    """Digest all the source that a kernel may use. An import contract in pyproject.toml keeps the list whole."""
    package = Path(__file__).parent.parent
    files = [path for pattern in _KERNEL_SOURCES for path in sorted(package.glob(pattern))]
    return hashlib.sha256(b"".join(path.read_bytes() for path in files)).digest()


class _Cache(FunctionCache):  # type: ignore[misc]
    _cache_file: Any

    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        # numba stamps machine code with the kernel's own file, but compiles constants and callees into it too.
        stamp, folder = (
            (self._cache_file._source_stamp, _stamp()),
            os.environ.get(BORROWED_CACHE, self.cache_path),
        )
        self._cache_file = IndexDataCacheFile(folder, self._impl.filename_base, stamp)

    def load_overload(self, signature: Any, context: Any) -> Any:
        return super().load_overload(signature, _LoadingContext(context))

    def save_overload(self, signature: Any, compiled: Any) -> None:
        if BORROWED_CACHE in os.environ:
            return
        # The kernel works all the same, as it must on a full disk.
        with suppress(OSError):
            super().save_overload(signature, compiled)


def cache_folder() -> Path | None:
    """Where this process keeps its kernels. None if it can write nowhere."""
    with suppress(RuntimeError):
        return Path(_Cache(cache_folder).cache_path)
    return None


def kernel(function: _F, **options: object) -> _F:
    compiled = numba.njit(nogil=True, error_model="numpy", **options)(function)
    # numba raises this where it finds no folder to write to. Each process then compiles for itself.
    with suppress(RuntimeError):
        compiled._cache = _Cache(function)
    return cast(_F, compiled)


def inlined(function: _F) -> _F:
    """Compile a kernel that is inlined into others, because it is too brief to be worth a call."""
    return kernel(function, inline="always")
