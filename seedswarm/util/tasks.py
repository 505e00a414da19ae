"""Ending asyncio tasks, and work in threads that need not be waited for."""

from __future__ import annotations

import asyncio
import threading
from collections.abc import Callable
from concurrent.futures import Future
from typing import Any, TypeVar

_T = TypeVar("_T")


async def in_daemon_thread(function: Callable[..., _T], *arguments: object) -> _T:
    """Call a function that may block for long. Unlike `asyncio.to_thread`, it does not hold up a stopped command."""
    result = Future[_T]()
    result.set_running_or_notify_cancel()

    def run() -> None:
        try:
            result.set_result(function(*arguments))
        except Exception as error:
            result.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    return await asyncio.wrap_future(result)


async def stop(*tasks: asyncio.Task[Any]) -> None:
    """Cancel tasks and wait for their clean-up, ignoring how they ended."""
    for task in tasks:
        task.cancel()
    await asyncio.gather(*tasks, return_exceptions=True)
