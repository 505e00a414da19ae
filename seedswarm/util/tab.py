"""What JavaScript gives to Python that runs in a browser's tab, which has no threads, processes or sockets."""

from __future__ import annotations

import importlib
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

IN_TAB = sys.platform == "emscripten"


def host() -> Any:
    """The object that the Web Worker has given to `startPython`, in seedswarm_node/browser/static/python.js."""
    return importlib.import_module("seedswarm_host")


def converted(value: object) -> Any:
    """A copy of some bytes, or of lists and dictionaries, as JavaScript's own values."""
    return importlib.import_module("pyodide.ffi").to_js(value, create_pyproxies=False)


def callback(function: Callable[..., object]) -> Any:
    """A function that JavaScript may keep, and call later."""
    return importlib.import_module("pyodide.ffi").create_proxy(function)


def call(name: str, *arguments: object) -> Any:
    """Call a function of the `host` with copies of some values."""
    return getattr(host(), name)(*map(converted, arguments))


@contextmanager
def time_limit(seconds: float, cause: str) -> Iterator[None]:
    """Have this worker ended, with a `cause` for its node, if the block takes longer. Nothing can interrupt it."""
    alarm = host().setAlarm(seconds, cause)
    try:
        yield
    finally:
        host().clearAlarm(alarm)
