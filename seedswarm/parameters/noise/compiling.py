"""Compiles a kernel once, and afterwards loads it from disk without numba's compiler."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeVar, cast

import numba
from numba.core.caching import FunctionCache
from numba.core.runtime import rtsys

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


class _Cache(FunctionCache):  # type: ignore[misc]
    def load_overload(self, signature: Any, context: Any) -> Any:
        return super().load_overload(signature, _LoadingContext(context))

    def save_overload(self, signature: Any, compiled: Any) -> None:
        # The kernel works all the same, as it must on a full disk.
        with suppress(OSError):
            super().save_overload(signature, compiled)


def kernel(function: _F, **options: object) -> _F:
    compiled = numba.njit(nogil=True, error_model="numpy", **options)(function)
    # numba raises this where it finds no folder to write to. Each process then compiles for itself.
    with suppress(RuntimeError):
        compiled._cache = _Cache(function)
    return cast(_F, compiled)


def inlined(function: _F) -> _F:
    """Compile a kernel that is inlined into others, because it is too brief to be worth a call."""
    return kernel(function, inline="always")
