"""Serves the dashboard over HTTP. Only the routes for tabs change anything, and only the kit's needs an invite."""

from __future__ import annotations

import asyncio
import gzip
import importlib.util
import json
import sqlite3
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, closing, contextmanager, nullcontext, suppress
from functools import cache, partial
from pathlib import Path

from aiohttp import web
from aiohttp.typedefs import Handler

from seedswarm.core.limits import HANDSHAKE_SECONDS, MAX_GENERATIONS
from seedswarm.core.wire.invites import join_address, split_address
from seedswarm.network import listening
from seedswarm_coordinator.dashboard import metrics
from seedswarm_coordinator.dashboard.access import Access, InviteState
from seedswarm_coordinator.dashboard.audience import Audience
from seedswarm_coordinator.dashboard.files import TYPES, send_file
from seedswarm_coordinator.dashboard.hosting import Hosting
from seedswarm_coordinator.dashboard.reader import Reader
from seedswarm_coordinator.dashboard.tab_routes import TabRoutes
from seedswarm_coordinator.dashboard.view import Selection, View, whole
from seedswarm_coordinator.status import Summary

_STATIC = Path(__file__).parent / "static"
_FILES = {"/": _STATIC / "index.html"} | {
    f"/{file.name}": file for file in _STATIC.iterdir() if file.suffix in TYPES
}
# Plotly sets styles, but nothing runs that is not served here.
_POLICY = (
    "default-src 'self'; style-src 'self' 'unsafe-inline'; img-src 'self' data:; base-uri 'none'; form-action 'none'; "
    "frame-ancestors 'none'"
)
# A route may give its own.
_HEADERS = {
    "Content-Security-Policy": _POLICY,
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}


class Dashboard:
    """The HTTP routes for one run. If `private`, it answers only requests addressed to loopback."""

    def __init__(self, path: Path, reader: Reader, private: bool, hosting: Hosting) -> None:
        self._kit, self._tabs, self._access = hosting.kit, hosting.tabs, Access(path, private, hosting.url)
        self._reader, self._audience, self._shows_values = reader, Audience(), hosting.show_values

    def application(self) -> web.Application:
        app = web.Application(middlewares=[self._guard])
        routes: dict[str, Handler] = {
            "/status.json": self._status,
            "/answer.json": self._answer,
            "/zoom.json": self._zoom,
            "/end": self._listen,
            "/metrics": self._metrics,
            "/kit": self._send_kit,
            "/plotly.js": _chart_library,
            "/join": self._no_tabs,
            **{route: partial(send_file, file, _POLICY) for route, file in _FILES.items()},
            **(TabRoutes(self._tabs, self._access).handlers() if self._tabs else {}),
        }
        app.add_routes(web.get(path, handler) for path, handler in routes.items())
        app.on_shutdown.append(self._audience.dismiss)
        return app

    @asynccontextmanager
    async def hosting_run(self) -> AsyncIterator[None]:
        """Surrounds the coordinator's work, and tells the viewers how that ended, also by an error or a signal."""
        failed = False
        try:
            yield
        except Exception:
            failed = True
            raise
        finally:
            # The run's own error matters more than a database that it left unreadable.
            with suppress(sqlite3.Error):
                await self._reader.last_view(failed)
                await self._audience.tell()

    @web.middleware
    async def _guard(self, request: web.Request, handler: Handler) -> web.StreamResponse:
        self._access.check_host(request)
        response = await handler(request)
        for name, value in _HEADERS.items():
            response.headers.setdefault(name, value)
        return response

    async def _listen(self, request: web.Request) -> web.WebSocketResponse:
        self._access.own_origin(request)
        return await self._audience.listen(request, partial(self._last_status_for, request))

    async def _view_for(self, request: web.Request) -> tuple[View, bool, bool]:
        """The view that a request may have, whether it comes from this machine, and whether it sees the values."""
        view = await self._reader.view()
        is_local = self._access.is_local(request, view.proxied_port)
        sees_values = is_local or self._shows_values
        return view if sees_values else view.public, is_local, sees_values

    async def _status_for(self, request: web.Request, selection: Selection) -> Summary:
        view, is_local, sees_values = await self._view_for(request)
        edition = (
            (await self._reader.answer()).fields["edition"] if sees_values and selection.answer else None
        )
        return view.select(selection) | {
            "is_local": is_local,
            "sees_values": sees_values,
            "answer_edition": edition,
        }

    async def _last_status_for(self, request: web.Request, selection: Selection) -> Summary:
        """This one holds the answer itself, since nobody will be there to be asked for it."""
        status = await self._status_for(request, selection)
        return (
            status | {"answer": (await self._reader.answer()).fields} if status["answer_edition"] else status
        )

    async def _answer(self, request: web.Request) -> web.Response:
        _, _, sees_values = await self._view_for(request)
        if not sees_values:
            raise web.HTTPForbidden(text="Only the run's owner sees the values, with `seedswarm watch`.\n")
        body = (await self._reader.answer()).packed
        if "gzip" in request.headers.get("Accept-Encoding", ""):
            return web.json_response(body=body, headers={"Content-Encoding": "gzip"})
        return web.json_response(body=gzip.decompress(body))

    async def _no_tabs(self, request: web.Request) -> web.Response:
        state = (await self._reader.view()).run["state"]
        news = (
            f"has {state}" if state in ("finished", "failed") else "takes no volunteers in browsers just now"
        )
        raise web.HTTPNotFound(text=f"This run {news}.\n")

    async def _status(self, request: web.Request) -> web.Response:
        with _checking_query():
            selection = Selection.read(request.query)
        if "socket" not in request.query:
            self._audience.polled_without_socket()
        return _json(await self._status_for(request, selection))

    async def _zoom(self, request: web.Request) -> web.Response:
        with _checking_query():
            first = whole(request.query, "from", 0, MAX_GENERATIONS)
            last = whole(request.query, "to", MAX_GENERATIONS, MAX_GENERATIONS)
        _, _, sees_values = await self._view_for(request)
        return _json(await self._reader.zoom(first, last, request.query.get("figure", ""), sees_values))

    async def _send_kit(self, request: web.Request) -> web.FileResponse:
        if not self._kit:
            raise web.HTTPNotFound(text="This run's owner serves no kit.\n")
        if await self._access.invite_of(request) is not InviteState.VALID:
            raise web.HTTPForbidden(
                text="The kit is for `seedswarm join`, with an invite that is still valid.\n"
            )
        return web.FileResponse(self._kit)

    async def _metrics(self, request: web.Request) -> web.Response:
        view, _, _ = await self._view_for(request)
        body = metrics.render(view.run)
        return web.Response(body=body, headers={"Content-Type": "text/plain; version=0.0.4; charset=utf-8"})


@contextmanager
def _checking_query() -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        raise web.HTTPBadRequest(text=f"{error}.\n") from None


def _json(value: object) -> web.Response:
    response = web.json_response(text=json.dumps(value, separators=(",", ":")))
    response.enable_compression()
    return response


async def _chart_library(request: web.Request) -> web.Response:
    packed = "gzip" in request.headers.get("Accept-Encoding", "")
    headers = {"Cache-Control": "max-age=86400", "Vary": "Accept-Encoding"}
    if packed:
        headers["Content-Encoding"] = "gzip"
    body = await asyncio.to_thread(_plotly, packed)
    return web.Response(body=body, headers=headers, content_type="text/javascript", charset="utf-8")


@cache
def _plotly(packed: bool) -> bytes:
    """Read Plotly's script from its Python package, without importing that."""
    spec = importlib.util.find_spec("plotly")
    assert spec is not None and spec.origin is not None
    script = (Path(spec.origin).parent / "package_data/plotly.min.js").read_bytes()
    return gzip.compress(script, 3) if packed else script


@asynccontextmanager
async def showing(
    path: Path, address: str, hosts_run: bool = True, hosting: Hosting | None = None
) -> AsyncIterator[str]:
    """Serve the dashboard of the run in a folder, and yield its URL. With `hosts_run`, the run ends with the block."""
    listening.check_free(address)
    host, port = split_address(address)
    hosting = hosting or Hosting()
    with closing(Reader(path, hosts_run, bool(hosting.tabs))) as reader:
        dashboard = Dashboard(path, reader, listening.is_loopback(host), hosting)
        runner = web.AppRunner(
            dashboard.application(), access_log=None, shutdown_timeout=1, keepalive_timeout=HANDSHAKE_SECONDS
        )
        await runner.setup()
        try:
            await web.TCPSite(runner, host, port).start()
            port = runner.addresses[0][1]
            async with dashboard.hosting_run() if hosts_run else nullcontext():
                yield f"http://{listening.addresses(join_address(host, port), port)[0]}/"
        finally:
            await runner.cleanup()
