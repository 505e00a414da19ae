"""Tunes the garbage collector of a process that is ours."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def importing() -> Iterator[None]:
    """Modules last as long as the process, so looking for garbage among them, then or later, is wasted."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()


def expect_crowds() -> None:
    """A round of thousands of nodes holds tens of thousands of objects for a second, and leaves no cycles.

    With its usual thresholds, the collector takes them for long-lived, and searches the whole heap again and again.
    """
    gc.set_threshold(50_000, 2, 2)
