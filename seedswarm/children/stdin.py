"""Moves a child process's pipe from its parent out of the reach of other code."""

from __future__ import annotations

import os


def take() -> int:
    """Return a descriptor of standard input, and leave the null device in its place.

    On Windows, a library that looks at standard input as it loads, as SciPy's OpenBLAS does, would otherwise wait
    for as long as a thread is reading from it.
    """
    pipe = os.dup(0)
    os.dup2(nothing := os.open(os.devnull, os.O_RDONLY), 0)
    os.close(nothing)
    return pipe
