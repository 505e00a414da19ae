"""Running a long command: live progress on a terminal, plain lines in a log, and a clean stop on a signal."""

from __future__ import annotations

import asyncio
import logging
import os
import shlex
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Coroutine, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TypeVar

from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn, TimeRemainingColumn

log = logging.getLogger("seedswarm")

REFRESH_SECONDS, LOG_SECONDS = 0.2, 5.0

_T = TypeVar("_T")


@dataclass(frozen=True)
class Reading:
    label: str
    done: float
    total: float | None
    detail: str


def command(*words: object) -> str:
    """A command line for the user to paste."""
    texts = [str(word) for word in words]
    return subprocess.list2cmdline(texts) if os.name == "nt" else shlex.join(texts)


def run(work: Coroutine[None, None, _T], farewell: str) -> _T:
    """On Ctrl-C or SIGTERM, let the work clean up, then exit as shells expect."""
    received: list[int] = []

    async def interruptible() -> _T:
        loop, task = asyncio.get_running_loop(), asyncio.current_task()
        assert task is not None

        def stop(number: int, _: object) -> None:
            if not received and not loop.is_closed():
                loop.call_soon_threadsafe(task.cancel)
            received.append(number)

        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, stop)
        return await work

    try:
        return asyncio.run(interruptible())
    except asyncio.CancelledError:
        print(farewell, file=sys.stderr)
        sys.exit(128 + received[0])


class _Lines(logging.Handler):
    """Looks standard error up each time, because a live display replaces it."""

    def emit(self, record: logging.LogRecord) -> None:
        print(
            time.strftime("%H:%M:%S" if sys.stderr.isatty() else "%Y-%m-%d %H:%M:%S"),
            record.getMessage(),
            file=sys.stderr,
        )


class Display:
    """Set `read` once there is something to show."""

    def __init__(self) -> None:
        self.read: Callable[[], Reading | None] = lambda: None
        self._closed = threading.Event()

    @contextmanager
    def showing(self) -> Iterator[Display]:
        handler = _Lines()
        log.addHandler(handler)
        log.setLevel(logging.INFO)
        thread = threading.Thread(target=self._draw if sys.stderr.isatty() else self._write, daemon=True)
        thread.start()
        try:
            yield self
        finally:
            self._closed.set()
            thread.join()
            log.removeHandler(handler)

    def _write(self) -> None:
        shown = None
        while not self._closed.wait(LOG_SECONDS):
            if (reading := self.read()) and reading != shown:
                log.info("%s: %s", reading.label, reading.detail)
                shown = reading

    def _draw(self) -> None:
        columns = (
            TextColumn("{task.description}", style="bold", markup=False),
            BarColumn(bar_width=16),
            TextColumn("{task.fields[detail]}", markup=False),
            TimeRemainingColumn(compact=True),
        )
        console = Console(stderr=True, soft_wrap=True)
        with Progress(
            *columns, console=console, transient=True, auto_refresh=False, redirect_stdout=sys.stdout.isatty()
        ) as bar:
            task, label = None, None
            while not self._closed.wait(REFRESH_SECONDS):
                if reading := self.read():
                    if task is None or reading.label != label:
                        if task is not None:
                            bar.remove_task(task)
                        task, label = (
                            bar.add_task(reading.label, total=reading.total, detail=""),
                            reading.label,
                        )
                    bar.update(
                        task, completed=reading.done, total=reading.total, detail=reading.detail, refresh=True
                    )
