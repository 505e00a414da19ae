"""Starts the dashboard, for `serve`, `simulate` and `seedswarm watch`."""

from __future__ import annotations

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path

from seedswarm.errors import UserError
from seedswarm.wire import listening
from seedswarm_cli.output import terminal

HOST, PORT = "127.0.0.1", 7448


def choose(address: str | None) -> str:
    """Choose the dashboard's address: the named one, which must be free, or the default port, or any port."""
    try:
        listening.check_free(address or f"{HOST}:{PORT}")
    except UserError:
        if address:
            raise
        return f"{HOST}:0"
    return address or f"{HOST}:{PORT}"


@asynccontextmanager
async def dashboard(path: Path, address: str | None) -> AsyncIterator[None]:
    """Serve the dashboard while the block runs. Without an address, do nothing."""
    if address is None:
        yield
        return
    from seedswarm_coordinator.dashboard.server import showing

    async with showing(path, address) as url:
        terminal.say(f"watch the run at {url}")
        yield


def watch(path: Path, address: str | None) -> None:
    async def until_stopped() -> None:
        async with dashboard(path, choose(address)):
            await asyncio.Future()

    terminal.run(until_stopped(), "stopped")
