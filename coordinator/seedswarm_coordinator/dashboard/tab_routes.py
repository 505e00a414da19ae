"""The routes that make browsers nodes, for `serve --browser`: the volunteer's page, its files, and its socket."""

from __future__ import annotations

from functools import partial
from pathlib import Path

from aiohttp import web
from aiohttp.typedefs import Handler

from seedswarm_coordinator.dashboard.access import Access, InviteState
from seedswarm_coordinator.dashboard.files import send_file
from seedswarm_coordinator.dashboard.hosting import Tabs
from seedswarm_coordinator.hub import websocket

LISTED_FILES = 20


class TabRoutes:
    def __init__(self, tabs: Tabs, access: Access) -> None:
        self._tabs, self._access = tabs, access

    def handlers(self) -> dict[str, Handler]:
        routes: dict[str, Handler] = {"/offer.json": self._offer, "/swarm": self._socket}
        for name, (path, policy) in self._tabs.site.pages.items():
            routes[f"/{name}"] = partial(send_file, path, policy)
        for download in self._tabs.site.downloads.values():
            routes[f"/runtime/{download.digest}"] = partial(_send_download, download.path)
        return routes

    async def _offer(self, request: web.Request) -> web.Response:
        """Say what the run is for, and what Start would download. Only the invited are told the kit's files."""
        tabs, state = self._tabs, await self._access.invite_of(request)
        downloads = {**tabs.site.downloads, "kit": tabs.kit}
        files = tabs.kit_files if state is InviteState.VALID else []
        return web.json_response(
            {
                "run": tabs.run.hex(),
                "title": tabs.title,
                "description": tabs.description,
                "invite": state,
                "downloads": {
                    name: {"digest": each.digest, "size": each.size} for name, each in downloads.items()
                },
                "files": files[:LISTED_FILES],
                "file_count": len(files),
            }
        )

    async def _socket(self, request: web.Request) -> web.WebSocketResponse:
        if not (origin := self._access.own_origin(request)):
            raise web.HTTPForbidden(text="This socket is for a browser's tab; other nodes use gRPC.\n")
        return await websocket.accept(request, origin, self._tabs.join)


async def _send_download(path: Path, request: web.Request) -> web.FileResponse:
    """A tab keeps these itself, so only a proxy's cache should."""
    headers = {"Content-Type": "application/octet-stream", "Cache-Control": "max-age=0, s-maxage=31536000"}
    return web.FileResponse(path, headers=headers)
