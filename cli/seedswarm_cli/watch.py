"""Starts the dashboard, for `serve`, `simulate` and `seedswarm watch`."""

from __future__ import annotations

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from pathlib import Path
from urllib.parse import urlsplit

from seedswarm.core.errors import UserError
from seedswarm.core.wire.invites import join_address, split_address
from seedswarm.network import listening
from seedswarm_cli.output import terminal
from seedswarm_coordinator.dashboard.hosting import HOST, PORT, Hosting, proxied_port
from seedswarm_coordinator.hub.store import HubStore


def choose(address: str | None) -> str:
    """Choose the dashboard's address: the named one, which must be free, or the default port, or any port."""
    try:
        listening.check_free(address or f"{HOST}:{PORT}")
    except UserError:
        if address:
            raise
        return f"{HOST}:0"
    return address or f"{HOST}:{PORT}"


def checked_url(text: str) -> str:
    """The page's public URL as a browser would spell it, with a slash at its end."""
    from yarl import URL

    with suppress(ValueError):
        url = URL(text)
        if (
            url.scheme in ("http", "https")
            and url.host
            and not (url.user or url.query_string or url.fragment)
        ):
            return f"{str(url).rstrip('/')}/"
    raise UserError(
        f"--page-url {text!r:.200} is not the address of a page, such as https://example.org/swarm/"
    )


@asynccontextmanager
async def dashboard(
    path: Path, address: str | None, hosts_run: bool = True, hosting: Hosting | None = None
) -> AsyncIterator[str]:
    """Serve the dashboard while the block runs, which with `hosts_run` is the run. Without an address, do nothing.

    Yields its HOST:PORT, with 0.0.0.0 for any host.
    """
    if address is None:
        yield ""
        return
    from seedswarm_coordinator.dashboard.server import showing

    async with showing(path, address, hosts_run, hosting) as url:
        terminal.say(f"watch the run at {url}")
        host, port = split_address(address)[0], urlsplit(url).port or 0
        _say_who_sees_values(path, host, port, hosting or Hosting())
        yield join_address("0.0.0.0" if host == "::" else host, port)


def _say_who_sees_values(path: Path, host: str, port: int, hosting: Hosting) -> None:
    """Tell the owner where the values are, unless the page that was just named shows them to the owner alone."""
    with HubStore.existing(path) as store:
        is_proxied = bool(hosting.url) or port == proxied_port(store)
    command = terminal.command("seedswarm", "watch", path)
    if hosting.show_values:
        terminal.say("whoever can open that page sees the parameters' values")
    elif is_proxied:
        terminal.say(
            f"a proxy shows that page to others, so it hides the parameters' values; `{command}` shows them"
        )
    elif host == "0.0.0.0":
        terminal.say(f"the parameters' values show only on this machine, at http://{HOST}:{port}/")
    elif not listening.is_loopback(host):
        terminal.say(f"that page hides the parameters' values; `{command}` shows them")


def watch(path: Path, address: str | None, show_values: bool) -> None:
    with HubStore.existing(path) as store:
        if not address and proxied_port(store) == PORT:
            # A proxy would show this port to others.
            address = f"{HOST}:0"

    async def until_stopped() -> None:
        async with dashboard(path, choose(address), False, Hosting(show_values=show_values)):
            await asyncio.Future()

    terminal.run(until_stopped(), "stopped")
