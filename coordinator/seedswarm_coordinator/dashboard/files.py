"""Sends the documents, styles and scripts of the run's pages."""

from __future__ import annotations

from pathlib import Path

from aiohttp import web

# Windows takes these from its registry, where a script is often plain text.
TYPES = {".html": "text/html", ".css": "text/css", ".js": "text/javascript"}


async def send_file(path: Path, policy: str, request: web.Request) -> web.FileResponse:
    """A browser may keep the file, but asks each time whether it has changed."""
    headers = {"Content-Type": f"{TYPES[path.suffix]}; charset=utf-8", "Cache-Control": "no-cache"}
    return web.FileResponse(path, headers=headers | {"Content-Security-Policy": policy})
