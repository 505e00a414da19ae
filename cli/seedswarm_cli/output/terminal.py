"""Running a long command: live progress on a terminal, plain lines in a log, and a clean stop on a signal."""

from __future__ import annotations

import asyncio
import logging
import os
import shlex
import signal
import sys
import threading
from collections.abc import Callable, Coroutine, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import TypeVar

from seedswarm.util.tasks import in_daemon_thread
from seedswarm_cli.output import logs, shells

log = logging.getLogger("seedswarm")

REFRESH_SECONDS, LOG_SECONDS = 0.2, 5.0

_T = TypeVar("_T")


@dataclass(frozen=True)
class Reading:
    """A command's progress at one moment, for `showing`."""

    label: str
    done: float
    total: float | None
    detail: str
    facts: dict[str, float | None] = field(default_factory=dict, compare=False)
    """The detail's numbers, for a JSON log."""
    lines: tuple[str, ...] = ()
    """Further lines. They take the place of the bar's own estimate of the time left."""


def command(*words: object) -> str:
    """A command line for the user to paste: on Windows, into PowerShell."""
    texts = [str(word) for word in words]
    return shells.powershell(texts) if os.name == "nt" else shlex.join(texts)


def run(work: Coroutine[None, None, _T], farewell: str) -> _T:
    """Run a command's work. On Ctrl-C or SIGTERM, let it clean up, then exit as shells expect."""
    logs.begin()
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
        say(farewell)
        sys.exit(128 + received[0])


def say(text: str) -> None:
    log.info("%s", text)


def warn(text: str) -> None:
    log.warning("warning: %s", text)


async def confirm(question: str) -> bool:
    """Ask a yes-or-no question."""
    print(f"{question} [y/N] ", end="", file=sys.stderr, flush=True)
    try:
        line = await in_daemon_thread(os.read, 0, 4096)
    except OSError:  # As under nohup.
        line = b""
    if not (line and sys.stdin.isatty()):
        print(file=sys.stderr)
    return line.lower().split()[:1] in ([b"y"], [b"yes"])


@contextmanager
def showing(read: Callable[[], Reading | None]) -> Iterator[None]:
    """Show progress while the block runs: as a live bar on a terminal, or as lines in a log."""
    live = sys.stderr.isatty() and not logs.LINES.as_json
    closed = threading.Event()
    thread = threading.Thread(target=_draw if live else _write, args=(read, closed), daemon=True)
    thread.start()
    try:
        yield
    finally:
        closed.set()
        thread.join()


def _write(read: Callable[[], Reading | None], closed: threading.Event) -> None:
    shown = None
    while not closed.wait(LOG_SECONDS):
        if (reading := read()) and reading != shown:
            text = "; ".join([reading.detail, *reading.lines])
            log.info("%s: %s", reading.label, text, extra={"facts": reading.facts})
            shown = reading


def _draw(read: Callable[[], Reading | None], closed: threading.Event) -> None:
    # Draw nothing before the first reading, so that the terminal is free for a question.
    while not read():
        if closed.wait(REFRESH_SECONDS):
            return
    from rich.console import Console, Group
    from rich.live import Live
    from rich.progress import BarColumn, Progress, TextColumn, TimeRemainingColumn
    from rich.text import Text

    console = Console(stderr=True, soft_wrap=True)
    with Live(
        console=console, transient=True, auto_refresh=False, redirect_stdout=sys.stdout.isatty()
    ) as live:
        shape = None
        while not closed.wait(REFRESH_SECONDS):
            if not (reading := read()):
                continue
            if shape != (shape := (reading.label, reading.total is None)):
                bar = Progress(
                    TextColumn("{task.description}", style="bold", markup=False),
                    BarColumn(bar_width=16),
                    TextColumn("{task.fields[detail]}", markup=False),
                    *([] if reading.lines else [TimeRemainingColumn(compact=True)]),
                    console=console,
                )
                task = bar.add_task(reading.label, total=reading.total, detail="")
            bar.update(task, completed=reading.done, total=reading.total, detail=reading.detail)
            lines = (Text(f"  {line}", no_wrap=False, overflow="fold") for line in reading.lines)
            live.update(Group(bar, *lines), refresh=True)
