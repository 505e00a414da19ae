"""Tunes the garbage collector of a process that is ours."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def importing() -> Iterator[None]:
    """Turn the collector off during imports, and freeze what they made.

    Modules last as long as the process, so looking for garbage among them, then or later, is wasted.
    """
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()


def expect_crowds() -> None:
    """Raise the collector's thresholds, for a hub with thousands of nodes.

    Such a round holds tens of thousands of objects for a second, and leaves no cycles. With its usual
    thresholds, the collector takes them for long-lived, and searches the whole heap again and again.
    """
    gc.set_threshold(50_000, 2, 2)
