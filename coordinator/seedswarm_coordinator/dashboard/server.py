"""Serves the dashboard over HTTP. It has no route that changes anything, and none that holds a secret."""

from __future__ import annotations

import asyncio
import gzip
import importlib.util
import ipaddress
import json
import math
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from functools import cache
from pathlib import Path

from aiohttp import web
from aiohttp.typedefs import Handler

from seedswarm.hub.store import HubStore
from seedswarm.util import folders
from seedswarm.wire import listening
from seedswarm.wire.invites import join_address, split_address
from seedswarm_coordinator.dashboard import metrics
from seedswarm_coordinator.dashboard.view import View, Viewer

# However many watch, the database is read at most this often, and for at most this share of the time.
FRESH_SECONDS, READING_SHARE = 0.5, 0.05
# A browser that asked within this time is still watching, and gets as long again to fetch the run's end.
WATCHING_SECONDS = 2.5
ROWS, MAX_ROWS = 25, 20_000

_FILES = {
    "/": ("index.html", "text/html"),
    "/page.css": ("page.css", "text/css"),
    "/page.js": ("page.js", "text/javascript"),
}
_HEADERS = {
    # Plotly sets styles, but nothing runs that is not served here.
    "Content-Security-Policy": "default-src 'self'; style-src 'self' 'unsafe-inline'; img-src 'self' data:",
    "X-Content-Type-Options": "nosniff",
}


class Dashboard:
    """The HTTP routes for one run. If `private`, it answers only requests addressed to loopback."""

    def __init__(self, path: Path, store: HubStore, private: bool) -> None:
        self._path, self._viewer, self._private = path, Viewer(store), private
        self._now = asyncio.get_running_loop().time
        self._reading = asyncio.Lock()
        self._stale_at = self._asked_at = -math.inf
        self._fetched = asyncio.Event()

    def application(self) -> web.Application:
        app = web.Application(middlewares=[self._guard])
        routes = {"/status.json": self._status, "/metrics": self._metrics, "/plotly.js": _chart_library}
        app.add_routes(
            web.get(path, handler) for path, handler in (routes | dict.fromkeys(_FILES, _file)).items()
        )
        return app

    async def wait_for_last_fetch(self) -> None:
        """Give anyone who is still watching a moment to fetch the run's final state."""
        async with self._reading:
            self._stale_at = -math.inf
            self._fetched.clear()
        if self._now() < self._asked_at + WATCHING_SECONDS:
            with suppress(TimeoutError):
                await asyncio.wait_for(self._fetched.wait(), WATCHING_SECONDS)

    @web.middleware
    async def _guard(self, request: web.Request, handler: Handler) -> web.StreamResponse:
        # Otherwise any web site could read a private dashboard, by pointing its own name at 127.0.0.1.
        if self._private and not _is_loopback(request.url.host or ""):
            raise web.HTTPForbidden(text="This page is on loopback, and answers only to localhost.\n")
        response = await handler(request)
        response.headers.update(_HEADERS)
        response.headers.setdefault("Cache-Control", "no-store")
        return response

    async def _current(self) -> View:
        async with self._reading:
            if (start := self._now()) >= self._stale_at:
                self._view = await asyncio.to_thread(self._viewer.view, folders.in_use(self._path))
                self._stale_at = start + max(FRESH_SECONDS, (self._now() - start) / READING_SHARE)
            return self._view

    async def _status(self, request: web.Request) -> web.Response:
        query, self._asked_at = request.query, self._now()
        try:
            rows = min(max(int(query.get("rows", ROWS)), 0), MAX_ROWS)
        except ValueError:
            raise web.HTTPBadRequest(text="rows should be a whole number.\n") from None
        found = (await self._current()).select(query.get("find", ""), rows, query.get("figure", ""))
        self._fetched.set()
        response = web.json_response(text=json.dumps(found, separators=(",", ":")))
        response.enable_compression()
        return response

    async def _metrics(self, request: web.Request) -> web.Response:
        body = metrics.render((await self._current()).run)
        return web.Response(body=body, headers={"Content-Type": "text/plain; version=0.0.4; charset=utf-8"})


async def _file(request: web.Request) -> web.Response:
    name, kind = _FILES[request.path]
    return web.Response(
        body=(Path(__file__).parent / "static" / name).read_bytes(), content_type=kind, charset="utf-8"
    )


async def _chart_library(request: web.Request) -> web.Response:
    packed = "gzip" in request.headers.get("Accept-Encoding", "")
    headers = {"Cache-Control": "max-age=86400", "Vary": "Accept-Encoding"} | (
        {"Content-Encoding": "gzip"} if packed else {}
    )
    body = await asyncio.to_thread(_plotly, packed)
    return web.Response(body=body, headers=headers, content_type="text/javascript", charset="utf-8")


@cache
def _plotly(packed: bool) -> bytes:
    """Read Plotly's script from its Python package, without importing that."""
    spec = importlib.util.find_spec("plotly")
    assert spec is not None and spec.origin is not None
    script = (Path(spec.origin).parent / "package_data/plotly.min.js").read_bytes()
    return gzip.compress(script, 3) if packed else script


def _is_loopback(host: str) -> bool:
    try:
        return host == "localhost" or ipaddress.ip_address(host).is_loopback
    except ValueError:
        return False


@asynccontextmanager
async def showing(path: Path, address: str) -> AsyncIterator[str]:
    """Serve the dashboard of the run in a folder, and yield its URL."""
    listening.check_free(address)
    host, port = split_address(address)
    with HubStore.existing(path) as store:
        dashboard = Dashboard(path, store, _is_loopback(host))
        runner = web.AppRunner(
            dashboard.application(), access_log=None, shutdown_timeout=1, keepalive_timeout=30
        )
        await runner.setup()
        try:
            await web.TCPSite(runner, host, port).start()
            port = runner.addresses[0][1]
            yield f"http://{listening.addresses(join_address(host, port), port)[0]}/"
            await dashboard.wait_for_last_fetch()
        finally:
            await runner.cleanup()
